"""Work out how a table is laid out: which rows are samples, and which columns hold the images and the labels.

People's tables have titles, comments, unnamed columns, or no header at all. So the layout is not taken from the first
row. It is found from the first cell that names an image file that exists: that is the column of images, and its row is
the first sample. The header, if there is one, is above it.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pixfeed.sources.folders.scanning import images_under, is_image_name
from pixfeed.sources.folders.table_rows import Row

_USUAL_LABEL_NAMES = (
    *("label", "labels", "class", "class_name", "class_id"),
    *("target", "category", "diagnosis", "species", "breed"),
)
_ROWS_SEARCHED = 50  # for the first sample


class ImageFinder:
    """Finds the file that a cell names by its path under a folder, in any case, with or without the extension."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        prefix_length = len(str(folder)) + 1
        self._by_exact_name = {path[prefix_length:]: path for path in images_under(folder)}
        self._by_loose_name: dict[str, str | None] = {}  # None where a name fits several files
        for name, path in self._by_exact_name.items():
            for loose_name in (name.lower(), os.path.splitext(name)[0].lower()):
                self._by_loose_name[loose_name] = None if loose_name in self._by_loose_name else path

    def find(self, cell: str) -> str | None:
        """The file's path, or None if the cell names none, or several."""
        name = os.path.normpath(cell.replace("\\", "/"))
        if path := self._by_exact_name.get(name) or self._by_loose_name.get(name.lower()):
            return path
        # An absolute path, or one with "..", may lead out of the folder that was listed.
        if is_image_name(name) and os.path.isfile(self._folder / name):
            return str(self._folder / name)
        return None

    def finds_any(self, cells: list[str]) -> bool:
        return any(map(self.find, cells))


@dataclass(frozen=True)
class Layout:
    """Where a table's samples are."""

    header: list[str]  # empty if it has none
    rows: list[Row]  # from the first sample on, without comments
    width: int  # the number of cells in the first sample's row
    image_column: int
    finder: ImageFinder


def find_layout(all_rows: list[Row], folders: list[Path], image: str | None) -> Layout:
    """The layout, with the first of the `folders` in which a row's image is found. `image` may name their column."""
    for folder in folders:
        finder = ImageFinder(folder)
        rows = _without_comments(all_rows, finder)
        cells_above: list[str] = []
        for position, (_, cells) in enumerate(rows[:_ROWS_SEARCHED]):
            image_column = _find_image_column(cells, cells_above, finder, image)
            if image_column is not None:
                header = _find_header(rows[:position], cells, image_column)
                return Layout(header, rows[position:], len(cells), image_column, finder)
            cells_above = cells
    searched = ", ".join(map(str, folders))
    raise ValueError(f"none of its rows names an image in {searched}; give their folder with images=")


def _without_comments(rows: list[Row], finder: ImageFinder) -> list[Row]:
    """Drop the rows that start with #, except those that name an image, as "#1.jpg,cat" does."""
    kept = [(line, cells) for line, cells in rows if not cells[0].startswith("#") or finder.finds_any(cells)]
    with_hash = [(line, cells) for line, cells in kept if cells[0].startswith("#")]
    if not with_hash:
        return kept
    # A row such as "#7,a.jpg" has an id if all the samples start so. If only some do, it may have been commented out.
    if any(not cells[0].startswith("#") and finder.finds_any(cells) for _, cells in kept):
        for line, cells in with_hash:
            if not finder.find(cells[0]):
                raise ValueError(f"line {line} starts with #, so it may be a comment or a sample; delete it, or its #")
    return kept


def _find_image_column(cells: list[str], cells_above: list[str], finder: ImageFinder, image: str | None) -> int | None:
    """The column in which this row names an image, if any. With `image`, the cell above it must be that name."""
    columns = [column for column, cell in enumerate(cells) if finder.find(cell)]
    if image is not None:
        named = [column for column, name in enumerate(cells_above) if name.lower() == image.lower()]
        columns = [column for column in columns if column in named]
    # A label such as "1" may match a file by chance, so cells with an extension come first.
    columns = [column for column in columns if is_image_name(cells[column])] or columns
    if len(columns) > 1:
        raise ValueError("several of its columns name images; choose one with image=")
    return columns[0] if columns else None


def _find_header(rows_above: list[Row], first_sample: list[str], image_column: int) -> list[str]:
    """The header among the rows above the first sample whose image was found, or no cells if there is none.

    A row that has another width, or only one filled cell, is a title. Of the others, the first is the header, unless
    it looks like a sample. Any further one is a sample whose image is missing, which is an error.
    """
    width = len(first_sample)
    fewest_filled = min(width, 2)
    name_pattern = _with_numbers_alike(first_sample[image_column])
    header: list[str] = []
    for line, cells in rows_above:
        is_title = len(cells) != width or sum(map(bool, cells)) < fewest_filled
        if is_title:
            continue
        cell = cells[image_column]
        if header or is_image_name(cell) or _with_numbers_alike(cell) == name_pattern:
            raise ValueError(f"line {line} names the image {cell!r}, which is not there")
        header = cells
    return header


def _with_numbers_alike(name: str) -> str:
    """The name with each number made 0, so that "img_7" and "img_12" become equal."""
    return re.sub(r"\d+", "0", name)


def find_label_column(layout: Layout, label: str | bool | None) -> int | None:
    """The column of labels, if there is one. `label` is as for `Table`."""
    if label is False:
        return None
    header = layout.header
    if header:
        candidates = [column for column, name in enumerate(header) if name and column != layout.image_column]
        wanted_names = (label.lower(),) if isinstance(label, str) else _USUAL_LABEL_NAMES
        chosen = [column for column in candidates if header[column].lower() in wanted_names]
    else:
        candidates = [column for column in range(_used_width(layout)) if column != layout.image_column]
        chosen = []
    if label is None and not chosen:
        chosen = candidates
    if len(chosen) > 1 or (label and not chosen):
        found = ", ".join(header[column] for column in candidates) if header else f"{len(candidates)} with no names"
        raise ValueError(f"it has the further columns {found}; choose one with label=, or none with label=False")
    return chosen[0] if chosen else None


def _used_width(layout: Layout) -> int:
    """The number of columns, without those at the end that are empty in every row."""
    last_filled = max(column for _, cells in layout.rows for column, cell in enumerate(cells) if cell)
    return min(last_filled + 1, layout.width)
