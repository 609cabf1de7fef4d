"""Choose the source for a path."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pixfeed.errors import printable
from pixfeed.sources.base import Source
from pixfeed.sources.cifar import Cifar, find_cifar, is_archive
from pixfeed.sources.files import Files
from pixfeed.sources.folder import EXTENSIONS, ImageFolder, visible_entries
from pixfeed.sources.lmdb import Lmdb, find_databases

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def open(path: str | os.PathLike[str], **options: Any) -> Source:
    """The source for a folder of images, CIFAR, an LMDB database, or one image file. `options` go to that source."""
    place = Path(path).expanduser()
    if options.get("download") or is_archive(place) or find_cifar(place):
        return _made(Cifar, place, options)
    if not place.exists():
        raise FileNotFoundError(f"{printable(place)} does not exist")
    if find_databases(place):
        return _made(Lmdb, place, options)
    if place.is_dir():
        folders = visible_entries(str(place))[0]
        if len(folders) > 1 and {name.lower() for name in folders} <= _SPLITS and "classes" not in options:
            raise ValueError(
                f"{printable(place)} holds the splits {', '.join(folders)}, which would become its classes. "
                "Open one of them, or use pf.ImageFolder if they really are classes"
            )
        return _made(ImageFolder, place, options)
    if place.name.lower().endswith(EXTENSIONS):
        return _made(Files, [place], options)
    found = f"a {place.suffix} file" if place.suffix else "a file with no extension"
    expected = "a folder of images, an image, an LMDB folder, or CIFAR's folder or .tar.gz"
    raise ValueError(printable(f"{place} is {found}; expected {expected}"))


def _made(kind: Callable[..., Source], place: object, options: dict[str, Any]) -> Source:
    if unknown := [name for name in options if name not in inspect.signature(kind).parameters]:
        raise ValueError(f"{printable(place)} opens as {kind.__name__}, which has no option {', '.join(unknown)}")
    return kind(place, **options)


def as_source(source: Source | str | os.PathLike[str]) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str | os.PathLike):
        return open(source)
    remedy = "Wrap arrays in pf.Arrays, and a list of paths in pf.Files"
    raise TypeError(f"source must be a path or a pixfeed source, not a {type(source).__name__}. {remedy}")
