"""Find what stands for a file or a folder in a data set's other splits, so that all can share class numbers."""

from collections.abc import Iterable
from pathlib import Path

from pixfeed.sources.file_access import exists
from pixfeed.sources.folders.scanning import contents_of
from pixfeed.sources.split_names import split_of, words_of

_LEVELS = 3  # how many of a path's last parts may name its split, as in train/annotations/instances.json


def in_every_split(path: Path) -> list[Path]:
    """An absolute path, and those that differ from it only in their split's word. The training split's comes first."""
    parts = path.parts[1:][-_LEVELS:]
    found = [path.parents[len(parts) - 1]] if parts else []
    for part in parts:
        found = [folder / name for folder in found for name in _namesakes(folder, part)]
    others = [other for other in found if other != path and exists(other)]
    return sorted([path, *others], key=lambda match: (split_in_path(match) != "train", match))


def split_in_path(path: Path) -> str | None:
    """The split that the last parts of an absolute path name."""
    return split_of("/".join(path.parts[-_LEVELS:]))


def _namesakes(folder: Path, name: str) -> set[str]:
    """A name, and those in a folder that differ from it only in their split's word."""
    if split_of(name) is None:
        return {name}
    contents = contents_of(folder)
    pattern = _without_split(name)
    suffix = Path(name).suffix.lower()  # a quick test first, since there may be a file for each image
    files = [other for other in contents.other_names() if suffix and other.lower().endswith(suffix)]
    return {name, *(other for other in contents.folders + files if _without_split(other) == pattern)}


def _without_split(name: str) -> list[str]:
    return ["" if split_of(word) else word for word in words_of(name)]


def default_split(names: Iterable[str]) -> str | None:
    """The split that is opened when none is named: "train", if one of these relative paths belongs to it."""
    return "train" if "train" in map(split_of, names) else None
