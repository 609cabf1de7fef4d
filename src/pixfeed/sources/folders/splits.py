"""Data sets that hold several splits."""

import contextlib
import os
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.folders.folder import ImageFolder, visible_entries

TRAINING = ("train", "training")
SPLITS = (*TRAINING, "val", "valid", "validation", "test", "testing")


def split_folders(place: Path) -> list[str]:
    """Its folders, if there are several and all are named as splits are."""
    folders = visible_entries(str(place))[0]
    return folders if len(folders) > 1 and {name.lower() for name in folders} <= {*SPLITS} else []


def refuse_splits(place: Path, consequence: str) -> None:
    if folders := split_folders(place):
        raise ValueError(f"{printable(place)} holds the splits {', '.join(folders)}, which {consequence}")


def folder_in_step(place: Path) -> ImageFolder:
    """A validation or test folder gets the class numbers of the training folder beside it."""
    source, place, beside = ImageFolder(place), Path(os.path.abspath(place)), list[str]()
    if place.name.lower() in SPLITS[len(TRAINING) :]:
        with contextlib.suppress(PermissionError):
            beside = [name for name in visible_entries(str(place.parent))[0] if name.lower() in TRAINING]
    theirs = visible_entries(str(place.parent / beside[0]))[0] if beside else []
    if source.classes == theirs or {*source.classes}.isdisjoint(theirs):
        return source
    if others := [name for name in source.classes if name not in theirs]:
        problem = (
            f"{place} has the class {others[0]!r}, which {beside[0]} beside it lacks, so their labels would differ"
        )
        raise ValueError(printable(f"{problem}. Give both the same classes=, or use pf.ImageFolder to number it alone"))
    return ImageFolder(place, theirs)
