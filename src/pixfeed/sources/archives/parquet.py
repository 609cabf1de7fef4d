"""Parquet files of images, as Hugging Face keeps them.

    data/train-00000-of-00002.parquet
    data/train-00001-of-00002.parquet
    data/test-00000-of-00001.parquet

A file is a table with a row for each sample. Its rows are cut into "row groups", and each column of a group is
compressed as a whole, so reading one image means reading all those of its group. A footer says where the groups are.
`parquet_schema` describes the columns.
"""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import Stored, in_files
from pixfeed.decoders.pillow import header_of, opened
from pixfeed.errors import BadSample, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.column_cache import ColumnCache
from pixfeed.sources.archives.parquet_files import (
    SUFFIXES,
    classes_in,
    classes_of_boxes,
    classes_of_files,
    count_classes,
    list_files,
)
from pixfeed.sources.archives.parquet_labels import are_tags, class_numbers, flattened, multi_hot
from pixfeed.sources.archives.parquet_objects import BOX_FORMATS, ObjectsColumn, corners_of
from pixfeed.sources.archives.parquet_schema import import_arrow
from pixfeed.sources.archives.parquet_shapes import (
    KEYPOINTS_KEY,
    OUTLINE_KEY,
    instance_masks,
    keypoint_count,
    keypoints,
)
from pixfeed.sources.archives.patterns import Paths
from pixfeed.sources.archives.pictures import MaskOptions, PictureField, picture_field
from pixfeed.sources.archives.shard_splits import classes_of_all_splits, shards_of_split
from pixfeed.sources.base import Source
from pixfeed.sources.labels import label_column
from pixfeed.support.arguments import one_of, whole
from pixfeed.support.columns import Column, Ragged, group_by_part, merge_parts, part_numbers, starts_of
from pixfeed.support.parallel import map_tasks

_READER_THREADS = 4
_SAMPLES_CONSULTED = 100  # to learn the format of boxes


class Parquet(Source):
    """The images in Parquet files, such as Hugging Face's data sets. It needs the `arrow` extra.

    Class names come from the files' metadata, and other columns become fields. One of masks, such as `annotation`,
    follows the image. A column such as `objects` gives `boxes` and `box_labels`, and `instance_masks` (with the
    `coco` extra) and `keypoints` if it has those. Lists of classes give a `label` with 1 for each.

    A row group is read whole, so a data set that is larger than `cache_bytes` is slow to shuffle until it is packed.

    Args:
        path: a file, a folder, a glob, a pattern such as "train-{0..3}.parquet", or a list of those.
        split: which files to take, by their names or their folders', where there are several splits; "all" joins them.
        image: the name of the column of images, where there is a choice.
        label: the name of the column of labels, where there is a choice.
        cache_bytes: how many bytes of the row groups that were read last are kept in memory, from 0 up.
        classes: the class names, in the order of their numbers. By default they are the training split's.
        values: how the pixels of masks become class numbers, as for `MaskFolder`.
        box_format: what the four numbers of the files' boxes are, if they do not show it: "xyxy", "xywh", "cxcywh" or
            "cxcywhn".
        masks_drawn: "upright" or "stored": how masks lie on photos that an EXIF tag turns, as for `MaskFolder`.

    >>> source = pf.Parquet("food101/data", split="train")  # doctest: +SKIP
    >>> source.classes[:2]  # doctest: +SKIP
    ['apple_pie', 'baby_back_ribs']
    """

    def __init__(
        self,
        path: Paths,
        split: str | None = None,
        image: str | None = None,
        label: str | None = None,
        cache_bytes: int = 1 << 30,
        classes: Iterable[str] | None = None,
        values: str | Mapping[Any, int] | None = None,
        box_format: str | None = None,
        masks_drawn: str | None = None,
    ) -> None:
        self._cache = ColumnCache(whole("cache_bytes", cache_bytes, 0, 2**62))
        paths = shards_of_split(path, SUFFIXES, split)
        files, labels = list_files(paths, image, label)
        self._roles = files[0].roles
        # The row groups of all files, in order: each one's file, and its number in that file.
        self._groups = [(file, number) for file in files for number in range(len(file.group_sizes))]
        group_sizes = [size for file in files for size in file.group_sizes]
        sample_count = sum(group_sizes)
        if sample_count == 0:
            raise ValueError(f"{printable(paths[0])} has no rows")
        self._group_starts = starts_of(group_sizes)

        self._has_tags = bool(labels) and are_tags(labels, self._roles.classes)
        own_classes = classes_of_files(files, labels)
        if classes is None and own_classes:
            classes = classes_of_all_splits(paths, own_classes, SUFFIXES, partial(classes_in, image, label))
        class_names = list(classes or ())
        columns = {"label": self._label_column(labels, class_names, paths, image)} if labels else {}
        super().__init__(sample_count, columns, class_names)
        self._pictures = self._picture_fields(MaskOptions.checked(values, masks_drawn))
        self._box_format = one_of("box_format", box_format, (None, *BOX_FORMATS))
        self._box_classes = class_names
        self._shape_keys: dict[str, str] = {}  # the objects' keys that give further fields, by those fields
        self._keypoint_count = 0
        if objects := self._roles.objects:
            self._box_format = self._box_format or self._shown_box_format(objects)
            if self._box_format != "cxcywhn":  # then their units would be in doubt
                self._find_shapes(objects)
            if labels:  # then the classes are the label's
                self._box_classes = classes_of_boxes(files)

    def _label_column(self, labels: list[Any], classes: list[str], paths: list[Path], image: str | None) -> Column:
        declared = self._roles.classes
        if self._has_tags:
            class_count = len(classes) or count_classes(paths, labels, image, self._roles.label)
            return multi_hot(labels, declared, classes, class_count)
        if declared or isinstance(labels[0], str):
            return class_numbers(labels, declared, classes)
        columns, _ = label_column(labels)
        return columns["label"]

    def _picture_fields(self, options: MaskOptions) -> dict[str, PictureField]:
        """Those of the further columns of files that hold masks or pictures, going by the first row."""
        pictures = {}
        for name in self._roles.files:
            with suppress(BadSample):  # it is reported when its turn comes
                read = partial(self._read_file, self._roles.others[name])
                if picture := picture_field(name, len(self), read, self._read_file(self._roles.image, 0), options):
                    pictures[name] = picture
        return pictures

    def _read_file(self, column: str, index: int) -> bytes:
        return self._read_files(column, np.array([index]))[0]

    def _find_shapes(self, objects: ObjectsColumn) -> None:
        """Note whether objects have outlines, and keypoints in a form that the first samples make plain."""
        if objects.has_outlines and "instance_masks" not in self._roles.others:
            self._shape_keys["instance_masks"] = OUTLINE_KEY
        if KEYPOINTS_KEY in objects.nested_keys and "keypoints" not in self._roles.others:
            cells = self._read_values(objects.name, np.arange(min(len(self), _SAMPLES_CONSULTED)))
            self._keypoint_count = keypoint_count([objects.values(KEYPOINTS_KEY, cell) for cell in cells])
            if self._keypoint_count:
                self._shape_keys["keypoints"] = KEYPOINTS_KEY

    def _shown_box_format(self, objects: ObjectsColumn) -> str:
        """The format in which the first samples' boxes fit their images."""
        indices = np.arange(min(len(self), _SAMPLES_CONSULTED))
        cells = []
        sizes = []
        for cell, file in zip(
            self._read_values(objects.name, indices), self._read_files(self._roles.image, indices), strict=True
        ):
            with suppress(BadSample, ValueError, OSError), opened(io.BytesIO(file)) as image:
                objects.boxes([cell])
                header = header_of(image)
                sizes.append((header.width, header.height))
                cells.append(cell)
        box_format = objects.format_shown_by(cells, np.array(sizes).reshape(-1, 2))
        if box_format is None:
            problem = f"the boxes in {objects.name} do not show what their four numbers are"
            remedy = f"Give the source box_format=, one of {', '.join(BOX_FORMATS)}"
            raise ValueError(printable(f"in {self._groups[0][0].path}, {problem}. {remedy}"))
        return box_format

    @property
    def field_names(self) -> tuple[str, ...]:
        names = [*super().field_names, *self._roles.others]
        if objects := self._roles.objects:
            names += ["boxes", "box_labels"] if objects.category_key else ["boxes"]
        return tuple(dict.fromkeys([*names, *self._shape_keys]))

    @property
    def field_kinds(self) -> Mapping[str, str]:
        kinds = {name: picture.kind for name, picture in self._pictures.items()}
        objects = self._roles.objects
        can_follow = objects and objects.nested_keys == {"bbox", *self._shape_keys.values()}
        if objects and can_follow and self._box_format in ("xywh", "xyxy"):
            kinds[objects.name] = f"{self._box_format}_objects"
        return {**super().field_kinds, **kinds}

    def labels(self) -> NDArray[Any] | None:
        return super().labels() if "label" in self._columns else None

    def listing(self) -> Iterator[bytes]:
        if not self._has_tags:  # states of version 1 took lists of classes for a plain field
            yield from super().listing()

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return located(self._files_or_paths(self._roles.image, indices))

    def _files_or_paths(self, column: str, indices: NDArray[np.int64]) -> list[Any]:
        """The files in a column: each one's bytes, or its path if it is kept outside."""
        files = []
        for index, cell in zip(indices.tolist(), self._read_values(column, indices), strict=True):
            if not isinstance(cell, dict):
                files.append(cell or b"")  # a null cell is reported as an empty file
            elif cell["bytes"] or not cell.get("path"):
                files.append(cell["bytes"] or b"")
            else:
                file, _ = self._groups[part_numbers(self._group_starts, index)]
                files.append(os.path.join(file.path.parent, cell["path"]))
        return files

    def _read_files(self, column: str, indices: NDArray[np.int64]) -> list[bytes]:
        """The bytes of the files in a column. Raises BadSample."""
        files = []
        for row, file in enumerate(self._files_or_paths(column, indices)):
            try:
                files.append(in_files([file]).content(0) if isinstance(file, str) else file)
            except (ValueError, OSError) as error:
                raise BadSample(row, f"its {column}, {file}, cannot be read: {error}") from error
        return files

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name in self._columns], indices, images)
        for name in names:
            if name in self._pictures:
                columns[name] = self._pictures[name].column(self._read_files(self._roles.others[name], indices), images)
            elif name in self._roles.others:
                columns[name] = self._read_values(self._roles.others[name], indices)
        objects = self._roles.objects
        if objects and (missing := [name for name in names if name not in columns]):
            object_fields = self._object_fields(objects, missing, indices, images)
            columns |= {name: object_fields[name] for name in missing}
        return columns

    def _object_fields(
        self, objects: ObjectsColumn, names: list[str], indices: NDArray[np.int64], images: Images | None
    ) -> dict[str, Column]:
        cells = self._read_values(objects.name, indices)
        boxes = objects.boxes(cells)
        categories = [objects.categories(cell) for cell in cells]
        for row, count in enumerate(boxes.counts.tolist() if objects.category_key else ()):
            if len(categories[row]) != count or None in categories[row]:
                raise BadSample(row, f"its {objects.name} do not have a {objects.category_key} for each box")
        numbers = class_numbers(flattened(categories), objects.classes, self._box_classes)
        sizes = np.stack([images.width, images.height], axis=1) if images else np.ones((len(indices), 2))
        columns: dict[str, Column] = {
            "boxes": corners_of(boxes, self._box_format, sizes),
            "box_labels": Ragged(numbers, boxes.starts),
        }
        if "keypoints" in names:
            values = objects.values_of_each(KEYPOINTS_KEY, cells, boxes.counts)
            columns["keypoints"] = keypoints(values, boxes.starts, self._keypoint_count)
        if "instance_masks" in names and images:
            outlines = objects.values_of_each(OUTLINE_KEY, cells, boxes.counts)
            columns["instance_masks"] = instance_masks(outlines, boxes.starts, images)
        return columns

    def _read_values(self, name: str, indices: NDArray[np.int64]) -> Any:
        """These samples' values in one column: an array of plain numbers, or else a list. Raises BadSample."""
        parts = group_by_part(self._group_starts, indices)
        uncached_count = sum((group, name) not in self._cache for group, _, _ in parts)
        if uncached_count >= 2:  # Arrow reads without the GIL
            return merge_parts(list(map_tasks("threads", _READER_THREADS, self._read_part, name, parts)))
        return merge_parts([self._read_part(name, part) for part in parts])

    def _read_part(
        self, name: str, part: tuple[int, NDArray[np.int64], NDArray[np.int64]]
    ) -> tuple[NDArray[np.int64], Any]:
        """The values that one row group has for a part that `group_by_part` gave, after the rows that they are for."""
        arrow = import_arrow()
        group, rows, rows_in_group = part
        try:
            column = self._cache.get((group, name))
            if column is None:
                file, number = self._groups[group]
                column = file.read_column(number, name)
                self._cache.put((group, name), column)
            if arrow.types.is_primitive(column.type) and column.null_count == 0:
                return rows, column.to_numpy()[rows_in_group]
            return rows, [column[row].as_py() for row in rows_in_group.tolist()]
        except (arrow.ArrowException, OSError, IndexError) as error:
            raise BadSample(int(rows[0]), f"its row group cannot be read: {error}") from error

    def name(self, index: int) -> str:
        group = int(part_numbers(self._group_starts, index))
        file, number = self._groups[group]
        file_start = self._group_starts[group - number]
        return f"{file.path}, row {index - file_start}"
