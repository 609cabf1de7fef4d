"""Read a column of cells as numbers, in the spellings that people and spreadsheets use."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.tables.cells import Cells

_PLAIN_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_WITH_POINT = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_WITH_COMMA = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?|,\d+)(e[-+]?\d+)?", re.IGNORECASE)
_PADDED = re.compile(r"0\d+")


def is_number(text: str) -> bool:
    """Whether it is a number. "007" is not: it is a code, which would lose its zeros."""
    plain = _plain(text)
    return bool(_WITH_POINT.fullmatch(plain) or _WITH_COMMA.fullmatch(plain)) and not _PADDED.fullmatch(plain)


def parse_numbers(cells: Cells) -> NDArray[np.float64]:
    """The numbers, with NaN for missing ones. The whole column decides what the mark in 1,234 or 1.234 means."""
    readings = {text: _readings(text) for text in cells.distinct()}
    has_points = any(with_comma is None for _, with_comma in readings.values())
    has_commas = any(with_point is None for with_point, _ in readings.values())
    values = {}
    for text, (with_point, with_comma) in readings.items():
        if with_point is None and with_comma is None:
            cells.refuse(text, f"has {text!r} where a number should be")
        is_ambiguous = None not in (with_point, with_comma) and with_point != with_comma
        if is_ambiguous and "," in text and has_points == has_commas:
            cells.refuse(text, f"has {text!r}, whose comma could mark thousands or decimals")
        takes_comma = with_point is None or (has_commas and not has_points)
        values[text] = with_comma if takes_comma else with_point
    return np.array([values.get(text, np.nan) for text in cells.texts], np.float64)


def narrowed(values: NDArray[np.float64]) -> NDArray[np.int64] | NDArray[np.float32]:
    """The numbers as int64 if all are whole, and otherwise as float32."""
    are_whole = (values == values.round()).all()
    return values.astype(np.int64) if are_whole else values.astype(np.float32)


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)


def _readings(text: str) -> tuple[float | None, float | None]:
    """The value where decimals follow a point, and where they follow a comma; None if it cannot be read so."""
    plain = _plain(text)
    digits = plain.replace(" ", "").replace("'", "")
    with_point = float(digits.replace(",", "")) if _WITH_POINT.fullmatch(plain) else None
    with_comma = float(digits.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(plain) else None
    return with_point, with_comma
