"""A table of image paths and labels, as Kaggle's data sets come. For `train.csv` beside a folder `train`:

    id,breed                    or, as JSON Lines:      {"file": "a1.jpg", "label": "beagle"}
    a1,beagle                                           {"file": "a2.jpg", "label": "pug"}
    a2,pug

`table_rows` reads the text, `table_layout` finds the columns, and `table_labels` makes labels of the cells.
"""

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.table_labels import parse_labels
from pixfeed.sources.folders.table_layout import Layout, find_label_column, find_layout
from pixfeed.sources.folders.table_rows import JSON_LINES_SUFFIXES, read_rows

TABLE_SUFFIXES = (".csv", ".tsv", *JSON_LINES_SUFFIXES)


class Table(Files):
    """The images and labels that a UTF-8 CSV, TSV or JSON Lines file lists.

    Labels are numbers, or class names. Commas, semicolons, tabs, bars, title rows, empty rows and decimal commas are
    understood. A row that starts with # is a comment, unless it names an image. A missing image or label, a word among
    numbers, or a class spelt in two ways is an error that gives the line.

    Args:
        path: the table's file.
        images: the folder from which its paths start; they may lack their extension. By default it is a folder named
            like the table (`train` or `train_images` for `train.csv`), or `images`, `train`, or the table's own.
        image: the name of the column of paths, where several columns name images.
        label: the name of the column of labels, or False to read none. By default it is the column with a usual name,
            such as "label", "class" or "target", or else the only other one.
        classes: the class names, in the order of their numbers. Without it, names are numbered in sorted order.

    >>> source = pf.Table("dogs/train.csv", images="dogs/photos", label="breed")  # doctest: +SKIP
    >>> source.classes  # doctest: +SKIP
    ['beagle', 'pug']
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        images: str | os.PathLike[str] | None = None,
        image: str | None = None,
        label: str | bool | None = None,
        classes: Iterable[str] | None = None,
    ) -> None:
        file = Path(os.path.abspath(os.path.expanduser(path)))
        folders = _likely_image_folders(file) if images is None else [Path(os.path.abspath(images))]
        try:
            rows = read_rows(file)
            if not rows:
                raise ValueError("it is empty")
            layout = find_layout(rows, folders, image)
            paths, label_cells = _read_samples(layout, find_label_column(layout, label))
            labels = parse_labels(label_cells, has_classes=classes is not None) if label_cells else None
            super().__init__(paths, labels, classes)
        except (ValueError, TypeError, AttributeError, csv.Error) as error:
            cause = "it is not UTF-8 text; save it as that" if isinstance(error, UnicodeError) else error
            raise ValueError(printable(f"{file}: {cause}")) from error


def _likely_image_folders(table: Path) -> list[Path]:
    """The folders in which a table's images may be, the likeliest first."""
    first_word = re.split("[-_]", table.stem)[0]  # "train", for train_labels.csv
    names = (table.stem, f"{table.stem}_images", first_word, f"{first_word}_images", "images", "train")
    folders = dict.fromkeys(table.parent / name for name in names)
    return [*filter(Path.is_dir, folders), table.parent]


def _read_samples(layout: Layout, label_column: int | None) -> tuple[list[str], list[tuple[int, str]]]:
    """The path of each sample's image; and, if there is a `label_column`, each one's line number and cell in it."""
    width = layout.width
    # A value under no name means that the row has slipped, as when a decimal comma cuts a number in two. The first
    # column is excepted: pandas writes its row numbers there, with no name.
    unnamed_columns = [
        column for column, name in enumerate(layout.header) if not name and column not in (0, layout.image_column)
    ]
    paths = []
    label_cells = []
    for line, cells in layout.rows:
        if len(cells) < width:
            cells = cells + [""] * (width - len(cells))
        if any(cells[width:]) or any(cells[column] for column in unnamed_columns):
            raise ValueError(f"line {line} has more cells than there are columns")
        if cells == layout.header:  # tables that were joined end to end repeat it
            continue
        name = cells[layout.image_column]
        path = layout.finder.find(name)
        if not path:
            raise ValueError(f"line {line} names the image {name!r}, which is not there, or not just once")
        paths.append(path)
        if label_column is not None:
            label_cells.append((line, cells[label_column]))
    return paths, label_cells
