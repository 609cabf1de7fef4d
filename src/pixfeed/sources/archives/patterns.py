"""The files that a path, a glob or a brace pattern names."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from pixfeed.errors import printable

Places: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")
_MOST_FILES = 1 << 20


def _expanded(pattern: str) -> list[str]:
    if not (found := _BRACES.search(pattern)):
        return [pattern]
    choices, endings = found[1].split(","), _expanded(pattern[found.end() :])
    ends = re.fullmatch(r"(\d+)\.\.(\d+)", found[1])
    numbers = range(int(ends[1]), int(ends[2]) + 1) if ends else range(len(choices))
    if (numbers.stop - numbers.start) * len(endings) > _MOST_FILES:
        raise ValueError(f"{printable(pattern)} names over {_MOST_FILES:,} files")
    choices = [str(number).zfill(len(ends[1])) for number in numbers] if ends else choices
    return [pattern[: found.start()] + choice + ending for choice in choices for ending in endings]


def files_named(places: Places, suffixes: tuple[str, ...]) -> list[Path]:
    """In the given order, and sorted within a glob or a folder. Every name of a brace pattern must exist."""
    files = []
    for place in map(os.path.expanduser, [places] if isinstance(places, str | os.PathLike) else places):
        for name in [place] if os.path.exists(place) else _expanded(place):
            matches = (
                [name]
                if os.path.isfile(name)
                else glob.glob(f"{glob.escape(name)}/**" if os.path.isdir(name) else name, recursive=True)
            )
            if not (found := sorted(path for path in matches if path == name or path.lower().endswith(suffixes))):
                raise FileNotFoundError(f"found no {suffixes[0]} file at {printable(name)}")
            files += [Path(path).absolute() for path in found]
    if not files:
        raise ValueError(f"the list of {suffixes[0]} files is empty")
    return files
