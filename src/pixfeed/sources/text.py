"""Read the small text files that come with data sets: lists of images, class names and labels."""

from collections.abc import Callable
from pathlib import Path

from pixfeed.sources.file_access import read_text

BLANKS = " \t,;"  # a spreadsheet saves an empty cell as a bare comma or semicolon


def read_lines(path: Path, is_entry: Callable[[str], bool] = lambda line: False) -> list[tuple[int, str]]:
    """The lines of a UTF-8 file that are neither empty nor comments, stripped, each after its number from 1.

    A line that starts with # is a comment, unless `is_entry` knows it, as it might a file named "#1.jpg".
    """
    lines = []
    for number, raw_line in enumerate(read_text(path).splitlines(), start=1):
        if not raw_line.strip(BLANKS):
            continue
        line = raw_line.strip()
        is_comment = line.lstrip(BLANKS).startswith("#") and not is_entry(line)
        if not is_comment:
            lines.append((number, line))
    return lines
