"""Work out how a table is laid out: which rows are samples, and which column holds the images.

People's tables have titles, comments, unnamed columns, or no header at all. So the layout is not taken from the first
row. It is found from the first cell that names an image file that exists: that is the column of images, and its row is
the first sample. The header, if there is one, is above it.
"""

import re
from dataclasses import dataclass

from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.tables.cells import Cells, Columns
from pixfeed.sources.tables.images import ImageFinder
from pixfeed.sources.tables.numbers import is_number
from pixfeed.sources.tables.pictures import names_masks
from pixfeed.sources.tables.rows import KNOWN_HEADER, Row

_ROWS_SEARCHED = 50  # for the first sample
_IMAGE_NAME = re.compile(r"id$|im(age|g)|file|name|path|photo|pic", re.IGNORECASE)
_CLASS_NAME = re.compile(r"class|label|category", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where a table's samples are."""

    header: list[str]  # empty if it has none
    rows: list[Row]  # from the first sample on, without comments
    width: int  # the number of cells in the first sample's row
    image_column: int
    finder: ImageFinder


def find_layout(all_rows: list[Row], finder: ImageFinder, image: str | None) -> Layout | None:
    """The layout, or None if none of the first rows names an image. `image` may name their column."""
    has_known_header = all_rows[0][0] == KNOWN_HEADER
    rows = all_rows if has_known_header else _without_comments(all_rows, finder)
    cells_above: list[str] = []
    for position, (line, cells) in enumerate(rows[:_ROWS_SEARCHED]):
        image_column = None if line == KNOWN_HEADER else _find_image_column(cells, cells_above, finder, image)
        if image_column is not None and has_known_header:
            return Layout(rows[0][1], rows[1:], len(cells), image_column, finder)
        if image_column is not None:
            header = _find_header(rows[:position], cells, image_column)
            return Layout(header, rows[position:], len(cells), image_column, finder)
        cells_above = cells
    return None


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
    if len(columns) > 1 and len(cells_above) == len(cells):  # and then numbers only under a fitting name
        plain = [column for column in columns if not is_number(cells[column]) or names_images(cells_above[column])]
        columns = plain or columns
    if len(columns) > 1:
        names = cells_above if len(cells_above) == len(cells) else [""] * len(cells)
        columns = [column for column in columns if not names_masks(names[column], cells[column])] or columns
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
    # CelebA's lists and R's tables have no name above their first column.
    last_above = rows_above[-1][1] if rows_above else []
    lacks_first_name = image_column == 0 and len(last_above) == width - 1 > 1 and all(last_above)
    if not header and lacks_first_name and not is_image_name(last_above[0]) and all(map(is_number, first_sample[1:])):
        return ["", *last_above]
    return header


def names_images(name: str) -> bool:
    """Whether a column is named as those of images are."""
    return _IMAGE_NAME.search(name) is not None and _CLASS_NAME.search(name) is None


def _with_numbers_alike(name: str) -> str:
    """The name with each number made 0, so that "img_7" and "img_12" become equal."""
    return re.sub(r"\d+", "0", name)


def read_columns(layout: Layout) -> tuple[Cells, Columns]:
    """The column of images, and the others that have a name or, with no header, a value."""
    header = layout.header
    width = layout.width
    # A value under no name means that the row has slipped, as when a decimal comma cuts a number in two. The first
    # column is excepted: pandas writes its row numbers there, with no name.
    unnamed = [
        position for position, name in enumerate(header) if not name and position not in (0, layout.image_column)
    ]
    lines = []
    rows = []
    for line, cells in layout.rows:
        if len(cells) < width:
            cells = cells + [""] * (width - len(cells))
        if any(cells[width:]) or (unnamed and any(cells[position] for position in unnamed)):
            raise ValueError(f"line {line} has more cells than there are columns")
        if cells != header:  # tables that were joined end to end repeat it
            lines.append(line)
            rows.append(cells)
    names = header or [""] * width
    columns = {position: Cells(name, lines, [cells[position] for cells in rows]) for position, name in enumerate(names)}
    images = columns.pop(layout.image_column)
    return images, {
        position: cells for position, cells in columns.items() if cells.name or (not header and any(cells.texts))
    }
