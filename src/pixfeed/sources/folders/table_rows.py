"""Read the rows of a CSV, TSV or JSON Lines file as text, without asking what they mean."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

Row: TypeAlias = tuple[int, list[str]]  # the line's number, for messages, and its cells

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SEPARATORS = "\t;|,"  # where several fit equally well, the first wins: commas are the likeliest inside a cell
_CHARACTERS_SAMPLED = 1 << 16  # to choose the separator
_CHARACTERS_SHOWN = 40  # of a bad line


def read_rows(file: Path) -> list[Row]:
    """The rows that are not empty, with their cells stripped. JSON Lines get a first row that names their keys."""
    text = file.read_text("utf-8-sig")
    if file.suffix.lower() in JSON_LINES_SUFFIXES:
        return _json_rows(text)
    sample = text[:_CHARACTERS_SAMPLED]
    separator = max(_SEPARATORS, key=lambda candidate: _count_regular_rows(sample, candidate))
    return list(_csv_rows(text, separator))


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
    rows = [(0, keys)]
    for number, record in records:
        values = map(record.get, keys)
        rows.append((number, ["" if value is None else str(value).strip() for value in values]))
    return rows


def _parse_record(number: int, line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line).items())  # only an object has items
    except (ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"line {number} is not one JSON object: {line[:_CHARACTERS_SHOWN]!r}") from error
