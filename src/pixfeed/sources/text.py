"""Small text files that come with data sets."""

from collections.abc import Callable
from pathlib import Path

from pixfeed.errors import printable


def read_lines(path: Path, is_entry: Callable[[str], bool] = lambda line: False) -> list[tuple[int, str]]:
    """The lines that are neither empty nor comments, each with its number.

    A line that starts with # is a comment, unless `is_entry` knows it as a name.
    """
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise ValueError(f"{printable(path)} is not UTF-8 text; save it as that") from error
    filled = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    return [(number, line) for number, line in filled if not line.lstrip(" \t,;").startswith("#") or is_entry(line)]
