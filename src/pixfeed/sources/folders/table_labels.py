"""Turn the cells of a table's label column into numbers or class names, and refuse those that look like mistakes."""

import re
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)  # with a decimal point or comma
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2},\d{3}")  # such as 1,234
_MISSING_VALUES = ("", "n/a", "#n/a", "nan", "null")


def parse_labels(cells: list[tuple[int, str]], has_classes: bool) -> list[str] | NDArray[Any]:
    """The labels: an int64 or float32 array if all cells are numbers, and otherwise a list of names.

    Each cell comes after its line's number. `has_classes` says that the user has listed the class names, so that a
    name among numbers is no mistake.
    """
    # The same letter can be encoded in several ways, as é can.
    cells = [(line, unicodedata.normalize("NFKC", text)) for line, text in cells]
    is_number = [_NUMBER.fullmatch(text) is not None for _, text in cells]
    _check_cells(cells, is_number)

    if all(is_number):
        values = np.array([float(text.replace(",", ".")) for _, text in cells])
        are_whole = (values == values.round()).all()
        return values.astype(np.int64) if are_whole else values.astype(np.float32)
    if sum(is_number) >= len(cells) / 2 and not has_classes:
        line, text = cells[is_number.index(False)]
        raise ValueError(f"line {line} has the label {text!r} among numbers; if all are names, list them in classes=")
    return [text for _, text in cells]


def _check_cells(cells: list[tuple[int, str]], is_number: list[bool]) -> None:
    """Raise ValueError for a missing label, a class that is spelt in two ways, or a number that reads in two ways."""
    first_spellings: dict[str, str] = {}
    for (line, text), numeric in zip(cells, is_number, strict=True):
        if text.lower() in _MISSING_VALUES:
            raise ValueError(f"line {line} has no label")
        if not numeric:
            earlier = first_spellings.setdefault(text.lower().rstrip("."), text)
            if earlier != text:
                raise ValueError(
                    f"line {line} has the label {text!r}, and an earlier one {earlier!r}; spell them alike"
                )
        if _AMBIGUOUS_NUMBER.fullmatch(text):
            raise ValueError(f"line {line} has the label {text!r}, whose comma could mark thousands or decimals")
