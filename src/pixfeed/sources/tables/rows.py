"""Read the rows of a CSV, TSV or JSON Lines file, a list or a DataFrame as text, without asking what they mean."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from pixfeed.sources.file_access import open_text, read_text
from pixfeed.sources.folders.scanning import is_image_name

Row: TypeAlias = tuple[int, list[str]]  # the line's number, for messages, and its cells

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
KNOWN_HEADER = 0  # the line number of a first row that is certainly the header
_IMAGE_AND_CLASS = re.compile(r"(.+\.[A-Za-z]{3,4})_(.+)")
_LONGEST_CELL = 2**31 - 1  # run lengths go beyond the csv module's own limit
_SEPARATORS = "\t;|,"  # where several fit equally well, the first wins: commas are the likeliest inside a cell
_CHARACTERS_SAMPLED = 1 << 16  # to choose the separator
_CHARACTERS_SHOWN = 40  # of a bad line


def read_rows(file: Path, only_first: bool = False) -> list[Row]:
    """The rows that are not empty, with their cells stripped. JSON Lines get a first row that names their keys."""
    with open_text(file) as stream:
        text = stream.read(_CHARACTERS_SAMPLED) + stream.readline() if only_first else stream.read()
    if file.suffix.lower() in JSON_LINES_SUFFIXES:
        return _json_rows(text)
    sample = text[:_CHARACTERS_SAMPLED]
    separator = max(_SEPARATORS, key=lambda candidate: _count_regular_rows(sample, candidate))
    old_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        return _with_classes_apart(list(_csv_rows(text, separator)))
    finally:
        csv.field_size_limit(old_limit)


def _with_classes_apart(rows: list[Row]) -> list[Row]:
    """Split a first column that joins an image and a class, as Kaggle's "ImageId_ClassId" has "a.jpg_3"."""
    if len(rows) < 2 or rows[0][1][0].count("_") != 1 or not _IMAGE_AND_CLASS.fullmatch(rows[1][1][0]):
        return rows
    matches = [_IMAGE_AND_CLASS.fullmatch(cells[0]) for _, cells in rows[1:]]
    parts = [match.groups() for match in matches if match and is_image_name(match[1]) and not is_image_name(match[0])]
    if len(parts) < len(matches):
        return rows
    parts.insert(0, tuple(rows[0][1][0].split("_")))
    return [(line, [*first, *cells[1:]]) for first, (line, cells) in zip(parts, rows, strict=True)]


def read_spaced_rows(file: Path) -> list[Row]:
    """The rows of a list whose cells have only spaces between them. An image's name at the start may have some too."""
    lines = enumerate(read_text(file).splitlines(), start=1)
    rows = [(number, line.split()) for number, line in lines if line.strip()]
    for _, cells in rows:
        name_end = next((position for position, cell in enumerate(cells) if is_image_name(cell)), 0) + 1
        if name_end > 1 and not cells[0].isdecimal() and not cells[0].startswith("#"):
            cells[:name_end] = [" ".join(cells[:name_end])]
    return rows


def read_cells(file: Path) -> list[list[str]]:
    """The cells of each row. If nothing else separates those of the first rows, spaces do."""
    is_spaced = all(len(cells) == 1 for _, cells in read_rows(file, only_first=True))
    return [cells for _, cells in (read_spaced_rows(file) if is_spaced else read_rows(file))]


def frame_rows(frame: Any) -> list[Row]:
    """The header and the rows of a DataFrame, pandas's or Polars's. The rows are numbered from 1."""
    if getattr(getattr(frame, "index", None), "name", None) not in (None, *frame.columns):
        frame = frame.reset_index()
    columns = [map(_cell_text, frame[name].to_list()) for name in frame.columns]
    rows = enumerate(map(list, zip(*columns, strict=True)), start=1)
    return [(KNOWN_HEADER, [str(name) for name in frame.columns]), *rows]


def _cell_text(value: Any) -> str:
    """A value as a CSV file would hold it. A missing one is an empty cell, and lists and dicts are JSON."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | dict) or getattr(value, "ndim", 0) > 0:
        return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())
    text = str(value)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text


def _csv_rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if any(cells):
            yield reader.line_num, cells


def _count_regular_rows(text: str, separator: str) -> int:
    """How well a separator fits: the most rows that it cuts into the same number of cells, if that is two or more."""
    rows = [cells for _, cells in _csv_rows(text, separator)]
    uncommented = [cells for cells in rows if not cells[0].startswith("#")]
    rows_by_width = Counter(len(cells) for cells in uncommented or rows)
    return max((count for width, count in rows_by_width.items() if width > 1), default=0)


def _json_rows(text: str) -> list[Row]:
    """A header with every key that occurs, and then a row for each line. A missing or null value is an empty cell."""
    lines = enumerate(text.split("\n"), start=1)
    records = [(number, _parse_record(number, line)) for number, line in lines if line.strip()]
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    rows = [(KNOWN_HEADER, keys)]
    for number, record in records:
        rows.append((number, [_cell_text(record.get(key)) for key in keys]))
    return rows


def _parse_record(number: int, line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line).items())  # only an object has items
    except (ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"line {number} is not one JSON object: {line[:_CHARACTERS_SHOWN]!r}") from error
