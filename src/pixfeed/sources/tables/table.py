"""A table of image paths and labels, as Kaggle's data sets come. For `train.csv` beside a folder `train`:

    id,breed                    or, as JSON Lines:      {"file": "a1.jpg", "label": "beagle"}
    a1,beagle                                           {"file": "a2.jpg", "label": "pug"}
    a2,pug

`rows.py` reads the text, `samples.py` finds each row's image, and `fields.py` makes fields of the other cells.
"""

import csv
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.sizes import check_sizes, scale_boxes
from pixfeed.sources.archives.pictures import is_mask_name
from pixfeed.sources.masks.label_maps import fit_label_map, label_maps_near
from pixfeed.sources.masks.mask_folder import MaskedFiles
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.sources.tables.boxes import BOX_FORMATS
from pixfeed.sources.tables.columns import LabelChoice
from pixfeed.sources.tables.fields import Choices, TableFields
from pixfeed.sources.tables.masks import RUN_ORDERS, draw_mask
from pixfeed.sources.tables.rows import JSON_LINES_SUFFIXES, frame_rows, read_rows
from pixfeed.sources.tables.samples import read_samples
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Lazy, Ragged

TABLE_SUFFIXES = (".csv", ".tsv", *JSON_LINES_SUFFIXES)


class Table(MaskedFiles):
    """The images that a DataFrame, or a UTF-8 CSV, TSV, JSON Lines or text file lists, with their annotations.

    Labels are numbers, class names or tags. Rows of boxes are grouped by image, and give `boxes` and `box_labels`. Run
    lengths, or a column of masks' paths, give a `mask`. Captions and folds are never taken for labels. A name has the
    same number in the tables of all splits, such as `train.csv` and `val.csv`.

    Commas, semicolons, tabs, bars, spaces, title rows, empty rows, decimal commas and thousands marks are understood. A
    row that starts with # is a comment, unless it names an image. A missing image or label, a word among numbers, or a
    class spelt in two ways is an error that gives the line.

    Args:
        path: the table's file, or a DataFrame.
        images: the folder from which its paths start; they may lack their extension. By default it is a folder named
            like the table (`train` or `train_images` for `train.csv`), or `images`, `train`, or the table's own. For a
            DataFrame it is the current folder.
        image: the name of the column of paths, where several columns name images.
        label: the column of labels, by its name or its position from 0; a list of columns, for a vector of their
            numbers; or False to read none. By default it is the column with a usual name, such as "label", "class" or
            "target", or else the only one that could be, or all of them if they hold only 0, 1 and -1.
        classes: the class names, in the order of their numbers. Without it, names are numbered in sorted order.
        separator: what splits a cell into tags, for multi-hot labels; "" never splits. By default cells are split
            where they plainly hold tags.
        keep: columns to deliver as fields. By default those of a table with no labels are, and those of Hugging Face's
            `metadata` files. One that names pictures is decoded, and follows the image as in `Paired`.
        split: the rows to take, where a column or the images' folders put them in several splits; "all" takes all.
        box_format: "xyxy", "xywh" or "cxcywh", where the columns' names do not tell.
        run_order: whether run lengths go down "columns" or along "rows", where the masks do not show it.
        masks_drawn: "upright" or "stored": how mask files lie on photos that an EXIF tag turns, as for `MaskFolder`.
        values: how the pixels of mask files become class numbers, as for `MaskFolder`.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.Table("dogs/train.csv", images="dogs/photos", label="breed", keep=["fold"])  # doctest: +SKIP
    >>> source.classes  # doctest: +SKIP
    ['beagle', 'pug']
    """

    @takes_urls
    def __init__(
        self,
        path: Any,
        images: str | os.PathLike[str] | None = None,
        image: str | None = None,
        label: LabelChoice = None,
        classes: Iterable[str] | None = None,
        *,
        separator: str | None = None,
        keep: Iterable[str] = (),
        split: str | None = None,
        box_format: str | None = None,
        run_order: str | None = None,
        masks_drawn: str | None = None,
        values: str | Mapping[Any, int] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        file = _absolute(path) if isinstance(path, str | os.PathLike) else None
        if file is None and not hasattr(path, "columns"):
            raise TypeError(f"Table takes a file's path or a DataFrame, not a {type(path).__name__}")
        one_of("box_format", box_format, (None, *BOX_FORMATS))
        one_of("run_order", run_order, (None, *RUN_ORDERS))
        folder = None if images is None else _absolute(images)
        class_names = None if classes is None else list(classes)
        kept = [keep] if isinstance(keep, str) else list(keep)
        choices = Choices(label, class_names, separator, kept, box_format, run_order)
        try:
            samples = read_samples(read_rows(file) if file else frame_rows(path), file, folder, image, split)
            found = TableFields(samples, file, choices)
        except (ValueError, TypeError, AttributeError, csv.Error) as error:
            cause = "it is not UTF-8 text; save it as that" if isinstance(error, UnicodeError) else error
            error_type = NoSuchSplit if isinstance(error, NoSuchSplit) else ValueError
            raise error_type(printable(f"{file or 'the DataFrame'}: {cause}")) from error
        if values is not None and not (found.mask_paths or found.picture_paths):
            raise ValueError(printable(f"{file or 'the DataFrame'} names no mask files, which values= is for"))
        mask_classes: list[str] = []
        if found.mask_paths and values is None:
            label_maps = label_maps_near(Path(found.mask_paths[0]).parent)
            mask_classes, values = fit_label_map(label_maps, found.mask_paths, class_names or ())
        super().__init__(found.paths, found.mask_paths, masks_drawn, values)
        self.classes = found.classes or mask_classes
        self._columns = found.columns
        for name, paths in found.picture_paths.items():
            self._add_file_field(name, paths, "mask" if is_mask_name(name) else None, values, masks_drawn)
        self._boxes_are_shares = found.boxes_are_shares
        self._declared_sizes = found.declared_sizes
        self._run_order = found.run_order
        self._origin = (file, folder, image, split)

    def _written_columns(self) -> list[list[str]]:
        """The cells of each column but the images', read again from the file. A DataFrame's are not kept."""
        file, folder, image, split = self._origin
        if file is None:
            return []
        samples = read_samples(read_rows(file), file, folder, image, split)
        return [cells.texts for cells in samples.columns.values()]

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields(names, indices, images)
        if not images:
            return columns
        boxes = columns.get("boxes")
        if boxes is not None and self._declared_sizes is not None:
            check_sizes(self._declared_sizes[indices], images, "the table")
        if isinstance(boxes, Ragged) and self._boxes_are_shares:  # the column is a copy
            scale_boxes(boxes, images)
        objects = columns.get("mask")
        if isinstance(objects, list):
            masks = zip(objects, images.height.tolist(), images.width.tolist(), strict=True)
            columns["mask"] = Lazy([(*mask, self._run_order) for mask in masks], draw_mask)
        return columns


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(expanded(path)))
