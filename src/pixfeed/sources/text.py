"""Small text files that come with data sets."""

from pathlib import Path

from pixfeed.errors import printable


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither empty nor comments, each with its number."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise ValueError(f"{printable(path)} is not UTF-8 text; save it as that") from error
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip(" \t,;")[:1] not in ("", "#")]
