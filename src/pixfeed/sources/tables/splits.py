"""The splits of a table: those among its rows, and those in the tables beside it."""

import os
from pathlib import Path

from pixfeed.sources.annotated.other_splits import in_every_split, split_in_path
from pixfeed.sources.file_access import is_file
from pixfeed.sources.split_names import split_of, words_of
from pixfeed.sources.tables.cells import Cells, Columns, is_missing
from pixfeed.sources.tables.columns import key_of, usual_label_columns
from pixfeed.sources.tables.rows import read_cells

_ORDER = ("train", "trainval", "val", "test", None)
_FLAG_COLUMNS = {"isval": ("train", "val"), "istest": ("train", "test"), "istrain": ("test", "train")}
_FLAGS = {"0": 0, "false": 0, "1": 1, "true": 1}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")


def find_split_column(columns: Columns) -> tuple[int, list[str]] | None:
    """The position of the column that puts rows in splits, if there is one, and each row's split."""
    labels = usual_label_columns(columns)  # a train may be a vehicle
    for position, cells in columns.items():
        key = key_of(cells.name)
        if key in _FLAG_COLUMNS and all(text.lower() in _FLAGS for text in set(cells.texts)):
            return position, [_FLAG_COLUMNS[key][_FLAGS[text.lower()]] for text in cells.texts]
        if key in _SPLIT_COLUMNS and any(map(_is_split_name, cells.distinct())):
            return position, cells.texts
        if position not in labels and _is_split_name(cells.texts[0]) and all(map(_is_split_name, cells.distinct())):
            return position, cells.texts
    return None


def splits_of_paths(paths: list[str], root: Path) -> list[str] | None:
    """Each image's folder below the root, if every one of those belongs to a split."""
    prefix = os.path.join(root, "")
    if not all(path.startswith(prefix) for path in paths) or not split_of(os.path.dirname(paths[0][len(prefix) :])):
        return None
    folders = [path[len(prefix) :].rpartition("/")[0] for path in paths]
    return folders if all(map(split_of, set(folders))) else None


def split_name(table: Path) -> str:
    """The part of a table's path that can say its split: its name, after its folder's if that is a split's word."""
    return f"{table.parent.name}/{table.name}" if len(words_of(table.parent.name)) == 1 else table.name


def texts_in_splits(table: Path | None, position: int, cells: Cells) -> list[list[str]]:
    """The distinct texts of a column in a table and in the other splits' tables, the training split's first."""
    if table is None:
        return [cells.distinct()]
    tables = [path for path in in_every_split(table) if path == table or is_file(path)]
    tables.sort(key=lambda path: _ORDER.index(split_in_path(path)))
    return [cells.distinct() if path == table else _read_column(path, position, cells.name) for path in tables]


def _is_split_name(text: str) -> bool:
    return split_of(text) is not None and len(words_of(text)) <= 2 and "." not in text


def _read_column(table: Path, position: int, name: str) -> list[str]:
    """The distinct texts in another split's column: the one with this name, or with no header at this position."""
    try:
        rows = read_cells(table)
    except ValueError:  # it cannot be opened either, so it has no numbers to agree with
        return []
    rows = [cells for cells in rows if not cells[0].startswith("# ")]
    if name:
        headers = (cells for cells in rows if name.lower() in map(str.lower, cells))
        header = next(headers, None)
        if header is None:
            return []
        position = [cell.lower() for cell in header].index(name.lower())
        rows = [cells for cells in rows[rows.index(header) :] if cells != header]
    texts = dict.fromkeys(cells[position] for cells in rows if position < len(cells))
    return [text for text in texts if not is_missing(text)]
