"""Data sets that keep each split in a folder of its own, such as `train` and `val`."""

from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.folders.scanning import scan_folder

_TRAINING_NAMES = {"train", "training"}
_EVALUATION_NAMES = {"val", "valid", "validation", "test", "testing"}
_SPLIT_NAMES = _TRAINING_NAMES | _EVALUATION_NAMES


def split_folders(root: Path) -> list[str]:
    """The names of the root's folders, if there are several and all are named as splits are; otherwise none."""
    folders = scan_folder(root).folders
    if len(folders) > 1 and all(name.lower() in _SPLIT_NAMES for name in folders):
        return folders
    return []


def refuse_splits(root: Path, consequence: str) -> None:
    """Raise ValueError if the root holds splits. `consequence` ends the message, with what would go wrong."""
    if splits := split_folders(root):
        raise ValueError(f"{printable(root)} holds the splits {', '.join(splits)}, which {consequence}")
