"""Masks in a table as run lengths, which is how Kaggle gives them.

A cell such as "3 2 10 4" has pairs of a run's first pixel, counted from 1, and its length. Most data sets count down
each column in turn, and some along each row.
"""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.limits import check_decoded_size
from pixfeed.decoders.protocol import FIRST_SIDEWAYS
from pixfeed.sources.folders.file_fields import header_at
from pixfeed.sources.split_names import words_of
from pixfeed.sources.tables.cells import Cells, Columns, is_missing
from pixfeed.sources.tables.columns import key_of
from pixfeed.storage.errors import StorageError

RUN_ORDERS = ("columns", "rows")

_RUNS = re.compile(r"\[?\d[\d\s,]*\]?")
_OTHER_NAMES = ("mask", "segmentation", "annotation", "encoding")
_MASKS_CONSULTED = 16


def has_runs(text: str) -> bool:
    """Whether a cell has any runs. Some data sets write -1 for none."""
    return not is_missing(text) and text not in ("-1", "[]")


def find_run_column(columns: Columns) -> int | None:
    """The position of the column of run lengths, if there is one."""
    for position, cells in columns.items():
        if _has_kaggles_name(cells) or key_of(cells.name) in _OTHER_NAMES:
            first = next(filter(has_runs, cells.texts), "")
            if (_RUNS.fullmatch(first) and len(first.split()) > 1) or (not first and _has_kaggles_name(cells)):
                return position
    return None


def find_run_order(cells: Cells, paths: list[str]) -> str:
    """Whether the runs go along "columns" or "rows". `paths` has each row's image.

    An object's runs repeat from one line of pixels to the next, so their period is either the image's height or its
    width. Where that shows nothing, as with square images, only a column that is named as Kaggle's are is plain.
    """
    column_edges = 0
    row_edges = 0
    filled = ((text, path) for text, path in zip(cells.texts, paths, strict=True) if has_runs(text))
    for text, path in islice(filled, _MASKS_CONSULTED):
        try:
            height, width, orientation, *_ = header_at(path)
            check_decoded_size(height, width, 1)
            pixels = _paint([(text, 1)], height * width)
        except StorageError:
            raise
        except Exception:  # a bad file is reported when its turn comes
            continue
        if orientation >= FIRST_SIDEWAYS:  # its rows are its file's columns, so either order would fit
            continue
        column_edges += int(np.count_nonzero(pixels[height:] != pixels[:-height]))
        row_edges += int(np.count_nonzero(pixels[width:] != pixels[:-width]))
    if 2 * row_edges < column_edges:
        return "rows"
    if 2 * column_edges < row_edges or _has_kaggles_name(cells):
        return "columns"
    remedy = "give run_order='columns' or 'rows'"
    raise ValueError(f"nothing shows which way the run lengths in its column {cells.name} go; {remedy}")


def draw_mask(objects: list[tuple[str, int]], height: int, width: int, run_order: str) -> NDArray[np.uint8]:
    """The (H, W) mask of some objects, each given by its runs and its value. A later one covers an earlier one."""
    pixels = _paint(objects, height * width)
    return pixels.reshape(height, width) if run_order == "rows" else pixels.reshape(width, height).T


def _has_kaggles_name(cells: Cells) -> bool:
    return key_of(cells.name) == "encodedpixels" or "rle" in words_of(cells.name)


def _paint(objects: Iterable[tuple[str, int]], area: int) -> NDArray[np.uint8]:
    pixels = np.zeros(area, np.uint8)
    for text, value in objects:
        words = text.strip("[]").replace(",", " ").split()
        if not _RUNS.fullmatch(text) or len(words) % 2:
            raise ValueError(f"its run lengths are not pairs of a start and a length: {text[:40]!r}")
        numbers = np.array(words, np.float64)
        starts = numbers[0::2] - 1
        ends = starts + numbers[1::2]
        if starts[0] < 0 or (starts[1:] < ends[:-1]).any():
            raise ValueError(f"its runs do not start from pixel 1 or later, each after the last: {text[:40]!r}")
        if ends[-1] > area:
            raise ValueError(f"its run lengths reach pixel {ends[-1]:.0f}, and the image has {area}")
        bounds = np.stack([starts, ends], axis=1).astype(np.int64).ravel()
        is_inside = (np.arange(len(bounds) - 1) % 2 == 0).repeat(np.diff(bounds))
        pixels[bounds[0] : bounds[-1]][is_inside] = value
    return pixels
