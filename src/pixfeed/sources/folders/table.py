"""A table of image paths and labels, as Kaggle's sets come."""

import csv
import io
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import printable
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS, images_under

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_LABEL_NAMES = (
    "label",
    "labels",
    "class",
    "class_name",
    "class_id",
    "target",
    "category",
    "diagnosis",
    "species",
    "breed",
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MISSING = ("", "n/a", "#n/a", "nan", "null")
_LOOKED_AT = 50  # rows, to find the layout

Rows = list[tuple[int, list[str]]]  # with their line numbers
Finder = Callable[[str], str | None]


def _csv_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _record(number: int, line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line).items())
    except (ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"line {number} is not one JSON object: {line[:40]!r}") from error


def _read_rows(file: Path) -> Rows:
    text = file.read_text("utf-8-sig")
    if file.suffix.lower() in (".jsonl", ".ndjson"):
        records = [(number, _record(number, line)) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        names = list(dict.fromkeys(name for _, record in records for name in record))
        return [
            (0, names),
            *((n, ["" if r.get(name) is None else str(r[name]).strip() for name in names]) for n, r in records),
        ]

    def regularity(separator: str) -> int:
        rows = [row for _, row in _csv_rows(text[: 1 << 16], separator)]
        widths = Counter(map(len, [row for row in rows if not row[0].startswith("#")] or rows))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return list(_csv_rows(text, max("\t;|,", key=regularity)))


def _finder(folder: Path) -> Finder:
    """From a cell to its file: by its path under the folder, in any case, with or without the extension."""
    paths = images_under(folder)
    exact = {path[len(str(folder)) + 1 :]: path for path in paths}
    loose: dict[str, str | None] = {}
    for name, path in exact.items():
        for key in (name.lower(), os.path.splitext(name)[0].lower()):
            loose[key] = None if key in loose else path

    def find(cell: str) -> str | None:
        name = os.path.normpath(cell.replace("\\", "/"))
        if found := exact.get(name) or loose.get(name.lower()):
            return found
        return str(folder / name) if name.lower().endswith(IMAGE_EXTENSIONS) and os.path.isfile(folder / name) else None

    return find


def _without_comments(rows: Rows, find: Finder) -> Rows:
    """A row that starts with # is a comment, unless it names an image, as #1.jpg does."""
    kept = [(line, row) for line, row in rows if not row[0].startswith("#") or any(map(find, row))]
    starts = {row[0].startswith("#") for _, row in kept if any(map(find, row))} if _has_hashes(kept) else set()
    for line, row in kept if len(starts) > 1 else ():
        if row[0].startswith("#") and not find(row[0]):
            raise ValueError(f"line {line} starts with #, so it may be a comment or a sample; delete it, or its #")
    return kept


def _has_hashes(rows: Rows) -> bool:
    return any(row[0].startswith("#") for _, row in rows)


def _layout(every_row: Rows, folders: list[Path], image: str | None) -> tuple[Rows, int, int, Finder]:
    """The rows that are not comments, the first with data, the column of images, and how to find them."""
    for find in map(_finder, folders):
        rows = _without_comments(every_row, find)
        for start, (_, row) in enumerate(rows[:_LOOKED_AT]):
            header = [name.lower() for name in rows[start - 1][1]] if start else []
            columns = [
                n
                for n, cell in enumerate(row)
                if find(cell) and (image is None or header[n : n + 1] == [image.lower()])
            ]
            if columns:
                whole = [n for n in columns if row[n].lower().endswith(IMAGE_EXTENSIONS)] or columns
                if len(whole) > 1:
                    raise ValueError("several of its columns name images; choose one with image=")
                return rows, start, whole[0], find
    raise ValueError(
        f"none of its rows names an image in {', '.join(map(str, folders))}; give their folder with images="
    )


def _label_column(header: list[str], width: int, images: int, label: str | bool | None) -> int | None:
    names, others = (
        [name.lower() for name in header],
        [n for n in range(width) if n != images and (not header or header[n])],
    )
    chosen = [n for n in others if names and names[n] in ((label.lower(),) if isinstance(label, str) else _LABEL_NAMES)]
    chosen = chosen or (others if label is None else [])
    if label is not False and (len(chosen) > 1 or (label and not chosen)):
        found = ", ".join(header[n] for n in others) if header else f"{len(others)} with no names"
        raise ValueError(f"it has the further columns {found}; choose one with label=, or none with label=False")
    return chosen[0] if chosen and label is not False else None


def _labels(cells: list[tuple[int, str]], has_classes: bool) -> Any:
    cells = [(line, unicodedata.normalize("NFKC", cell)) for line, cell in cells]
    numeric, spellings = [bool(_NUMBER.fullmatch(cell)) for _, cell in cells], dict[str, str]()
    for (line, cell), is_number in zip(cells, numeric, strict=True):
        if cell.lower() in _MISSING:
            raise ValueError(f"line {line} has no label")
        if not is_number and (first := spellings.setdefault(cell.lower().rstrip("."), cell)) != cell:
            raise ValueError(f"line {line} has the label {cell!r}, and an earlier one {first!r}; spell them alike")
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(f"line {line} has the label {cell!r}, whose comma could mark thousands or decimals")
    if len(cells) / 2 <= sum(numeric) < len(cells) and not has_classes:
        line, cell = cells[numeric.index(False)]
        raise ValueError(f"line {line} has the label {cell!r} among numbers; if all are names, list them in classes=")
    if not all(numeric):
        return [cell for _, cell in cells]
    values = np.array([float(cell.replace(",", ".")) for _, cell in cells])
    return values.astype(np.int64) if (values == values.round()).all() else values.astype(np.float32)


class Table(Files):
    """The images and labels in a CSV, TSV or JSON Lines file. Labels are numbers, or names, which are numbered sorted.

    Paths may lack their extension, and start from `images`: by default a folder named like the table, or its own.
    `image` and `label` name the columns where they are not plain; `label=False` reads none.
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
        first_word = re.split("[-_]", file.stem)[0]
        named = [
            file.parent / name
            for name in (file.stem, f"{file.stem}_images", first_word, f"{first_word}_images", "images", "train")
        ]
        folders = (
            [*dict.fromkeys(filter(Path.is_dir, named)), file.parent]
            if images is None
            else [Path(os.path.abspath(images))]
        )
        try:
            if not (rows := _read_rows(file)):
                raise ValueError("it is empty")
            rows, start, column, find = _layout(rows, folders, image)
            paths, cells = self._read(rows, start, column, find, label)
            super().__init__(paths, cells and _labels(cells, classes is not None), classes)
        except (ValueError, TypeError, AttributeError, csv.Error) as error:
            cause = "it is not UTF-8 text; save it as that" if isinstance(error, UnicodeError) else error
            raise ValueError(printable(f"{file}: {cause}")) from error

    @staticmethod
    def _read(
        rows: Rows, start: int, column: int, find: Finder, label: str | bool | None
    ) -> tuple[list[str], list[tuple[int, str]] | None]:
        # Rows above the first image that was found are a header and titles, unless they are missing images.
        width, looks = len(rows[start][1]), re.sub(r"\d+", "0", rows[start][1][column])
        filled = [row for row in rows[:start] if len(row[1]) == width and sum(map(bool, row[1])) > (width > 1)]
        for line, row in filled:
            cell = row[column]
            if line != filled[0][0] or cell.lower().endswith(IMAGE_EXTENSIONS) or re.sub(r"\d+", "0", cell) == looks:
                raise ValueError(f"line {line} names the image {cell!r}, which is not there")
        header = filled[0][1] if filled else []
        header += [""] * (width - len(header)) * bool(header)
        used = (
            max(n for _, row in rows[start:] for n, cell in enumerate(row) if cell or (header[n : n + 1] and header[n]))
            + 1
        )
        labels, paths, cells = _label_column(header, min(used, width), column, label), [], []
        for line, row in rows[start:]:
            if any(row[width:]) or (
                header
                and any(
                    cell and not name and n != column and n
                    for n, (cell, name) in enumerate(zip(row, header, strict=False))
                )
            ):
                raise ValueError(f"line {line} has more cells than there are columns")
            row = row + [""] * (width - len(row))
            if row != header:
                if not (found := find(row[column])):
                    raise ValueError(
                        f"line {line} names the image {row[column]!r}, which is not there, or not just once"
                    )
                paths.append(found)
                cells += [] if labels is None else [(line, row[labels])]
        return paths, cells or None
