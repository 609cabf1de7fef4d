"""The files that a path, a folder, a glob or a brace pattern names.

Braces are the shell's: "train-{000..146}.tar" counts through a range, and "{train,val}.tar" through a list.
"""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from pixfeed.errors import printable
from pixfeed.sources.file_access import is_file
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import expanded, remote_tree

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]  # one, or a list

_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")  # only those with a comma or two dots inside
_RANGE = re.compile(r"(\d+)\.\.(\d+)")
_MOST_FILES = 1 << 20


def each_path(paths: Paths) -> Iterable[str | os.PathLike[str]]:
    """The paths in a list, or the one that was given alone."""
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def files_by_name(paths: Paths, suffixes: tuple[str, ...]) -> list[list[Path]]:
    """The absolute paths of the files: a sorted list for each file, glob or folder, in the given order.

    Of what a glob or a folder holds, only files with one of the `suffixes` count. Every name of a brace pattern must
    exist, so that a missing shard is noticed.
    """
    files = []
    for path in each_path(paths):
        pattern = expanded(path)
        names = [pattern] if os.path.exists(pattern) else expand_braces(pattern)
        if is_remote(pattern):
            remote_tree().describe_all(names)
        for name in names:
            matches = matching_files(name, suffixes)
            if not matches:
                raise FileNotFoundError(f"found no {suffixes[0]} file at {printable(name)}")
            files.append([Path(match).absolute() for match in matches])
    if not files:
        raise ValueError(f"the list of {suffixes[0]} files is empty")
    return files


def matching_files(name: str, suffixes: tuple[str, ...]) -> list[str]:
    """A file itself, whatever its suffix; or else those with the suffixes that a folder holds or a glob matches."""
    if is_file(name):
        return [name]
    if is_remote(name):
        matches = remote_tree().files_matching(name)
    else:
        matches = glob.glob(f"{glob.escape(name)}/**" if os.path.isdir(name) else name, recursive=True)
    return sorted(match for match in matches if match == name or match.lower().endswith(suffixes))


def expand_braces(pattern: str) -> list[str]:
    """Every name that a pattern's braces stand for, in order. A range's numbers have the width of its lowest."""
    braces = _BRACES.search(pattern)
    if not braces:
        return [pattern]
    beginning = pattern[: braces.start()]
    endings = expand_braces(pattern[braces.end() :])

    choices: Iterable[str]
    if ends := _RANGE.fullmatch(braces[1]):
        first, last = map(int, ends.groups())
        step = 1 if first <= last else -1
        width = len(min(ends.groups(), key=int))
        choice_count = abs(last - first) + 1
        choices = (str(number).zfill(width) for number in range(first, last + step, step))  # made once they are counted
    else:
        choices = braces[1].split(",")
        choice_count = len(choices)
    if choice_count * len(endings) > _MOST_FILES:
        raise ValueError(f"{printable(pattern)} names over {_MOST_FILES:,} files")
    return [beginning + choice + ending for choice in choices for ending in endings]
