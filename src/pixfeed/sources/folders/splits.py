"""Data sets that keep each split in a folder of its own, such as `train` and `val`."""

import os
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.folders.folder import ImageFolder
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


def open_with_training_classes(folder: Path) -> ImageFolder:
    """Open an image folder. A validation or test folder gets the class numbers of the training folder beside it.

    Otherwise a class that it lacks would shift the labels of those after it.
    """
    source = ImageFolder(folder)
    folder = Path(os.path.abspath(folder))
    training_folder = _training_folder_beside(folder)
    if training_folder is None:
        return source
    training_classes = scan_folder(training_folder).folders
    if source.classes == training_classes or set(source.classes).isdisjoint(training_classes):
        return source
    extra_classes = [name for name in source.classes if name not in training_classes]
    if extra_classes:
        problem = f"{folder} has the class {extra_classes[0]!r}, which {training_folder.name} beside it lacks"
        remedy = "Give both the same classes=, or use pf.ImageFolder to number it alone"
        raise ValueError(printable(f"{problem}, so their labels would differ. {remedy}"))
    return ImageFolder(folder, training_classes)


def _training_folder_beside(folder: Path) -> Path | None:
    """The training folder with the same parent, if this is a validation or test folder and there is one."""
    if folder.name.lower() not in _EVALUATION_NAMES:
        return None
    try:
        siblings = scan_folder(folder.parent).folders
    except PermissionError:
        return None
    return next((folder.parent / name for name in siblings if name.lower() in _TRAINING_NAMES), None)
