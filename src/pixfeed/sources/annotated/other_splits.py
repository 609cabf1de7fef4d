"""Find what stands for a file or a folder in a data set's other splits, so that all can share class numbers."""

from collections.abc import Iterable
from pathlib import Path

from pixfeed.sources.file_access import exists
from pixfeed.sources.folders.scanning import names_in
from pixfeed.sources.split_names import split_of, words_of

_LEVELS = 3  # how many of a path's last parts may name its split, as in train/annotations/instances.json


def in_every_split(path: Path) -> list[Path]:
    """An absolute path, and those that differ from it only in their split's word. The training split's comes first."""
    parts = path.parts[1:][-_LEVELS:]
    found = [path.parents[len(parts) - 1]] if parts else [path]
    for part in parts:
        found = [match for folder in found for match in _namesakes(folder, part)]
    return sorted(found, key=lambda match: (split_of("/".join(match.parts[-_LEVELS:])) != "train", match)) or [path]


def _namesakes(folder: Path, name: str) -> list[Path]:
    """A folder's entries that have this name, but for the split's word."""
    if split_of(name) is None:
        return [folder / name] if exists(folder / name) else []
    names = names_in(folder) or [name]
    pattern = _without_split(name)
    return [folder / other for other in names if _without_split(other) == pattern]


def _without_split(name: str) -> list[str]:
    return ["" if split_of(word) else word for word in words_of(name)]


def default_split(names: Iterable[str]) -> str | None:
    """The split that is opened when none is named: "train", if one of these relative paths belongs to it."""
    return "train" if "train" in map(split_of, names) else None
