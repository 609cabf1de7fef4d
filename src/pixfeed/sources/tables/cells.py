"""A table's columns, as the text of their cells."""

from collections.abc import Iterable
from typing import NamedTuple, NoReturn, TypeAlias

_MISSING_VALUES = ("", "n/a", "#n/a", "nan", "null")


class Cells(NamedTuple):
    """One column of a table."""

    name: str  # empty if the table has no header
    lines: list[int]  # for messages
    texts: list[str]

    def take(self, rows: Iterable[int]) -> "Cells":
        rows = list(rows)
        return Cells(self.name, [self.lines[row] for row in rows], [self.texts[row] for row in rows])

    def distinct(self) -> list[str]:
        """Each text that is not a missing value, once, in the order of the rows."""
        return [text for text in dict.fromkeys(self.texts) if not is_missing(text)]

    def refuse(self, text: str, problem: str) -> NoReturn:
        """Raise ValueError for the first cell with this text."""
        raise ValueError(f"line {self.lines[self.texts.index(text)]} {problem}")


Columns: TypeAlias = dict[int, Cells]  # by their positions in the table, from 0


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING_VALUES
