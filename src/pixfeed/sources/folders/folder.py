"""A folder of images, with a folder per class or without."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from pixfeed.errors import printable
from pixfeed.sources.folders.files import Files

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
)
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def visible_entries(folder: str) -> tuple[list[str], list[str]]:
    """The sorted names of a folder's folders and of its files, without hidden ones."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_visible(entry.name):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def _images(folder: str, files: list[str]) -> list[str]:
    prefix = os.path.join(folder, "")
    return [prefix + name for name in files if name.lower().endswith(EXTENSIONS)]


def _walk(folder: str, above: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
    real = os.path.realpath(folder)
    if real not in above:  # a link back up would never end
        folders, files = visible_entries(folder)
        yield folder, files
        for name in folders:
            yield from _walk(os.path.join(folder, name), above | {real})


def images_under(folder: str | os.PathLike[str]) -> list[str]:
    """The images at any depth, in order."""
    return [path for part in sorted(_walk(os.path.abspath(folder), frozenset())) for path in _images(*part)]


class ImageFolder(Files):
    """The images under `root`, in torchvision's order. Its folders, sorted, are the classes; deeper ones add to them.

    A root that holds only images has no classes or labels. Hidden files and folders are ignored.
    Give a validation set `classes=train.classes`, so that its labels mean the same even if it lacks a class.
    """

    def __init__(self, root: str | os.PathLike[str], classes: Iterable[str] | None = None) -> None:
        self.root = os.path.abspath(os.path.expanduser(root))
        shown = printable(self.root)
        folders, files = visible_entries(self.root)
        above = frozenset([os.path.realpath(self.root)])
        listings = {name: sorted(_walk(os.path.join(self.root, name), above)) for name in folders}
        found = {name: [path for part in listing for path in _images(*part)] for name, listing in listings.items()}
        loose, in_folders = _images(self.root, files), sum(map(len, found.values()))
        if not loose and not in_folders:
            files += [name for listing in listings.values() for _, names in listing for name in names]
            kinds = Counter(os.path.splitext(name)[1].lower() or "with no extension" for name in files)
            seen = printable(", ".join(f"{count} {kind}" for kind, count in kinds.most_common(5))) or "no files"
            raise ValueError(f"{shown} has no images: found {seen}; expected {', '.join(EXTENSIONS)}")
        if not in_folders:
            if classes:
                raise ValueError(f"{shown} has no class folders, so its images cannot be given classes")
            super().__init__(loose)
            return
        if loose:
            outside = f"{len(loose)} outside them, such as {printable(loose[0])}"
            problem = f"{shown} has {in_folders} images in class folders and {outside}"
            if len(loose) >= in_folders:
                raise ValueError(f"{problem}. Move one group away, or list the files that you want with pf.Files")
            warnings.warn(f"{problem}. Those outside have no class and are left out", stacklevel=2)
        names = folders if classes is None else list(classes)
        numbers = {name: number for number, name in enumerate(names)}
        if isinstance(classes, str) or len(numbers) < len(names):
            raise ValueError("classes must be a list of different folder names")
        found = {name: paths for name, paths in found.items() if paths}
        if unknown := [name for name in found if name not in numbers]:
            raise ValueError(
                f"{shown} has folders that are not among the given classes: {printable(', '.join(unknown[:10]))}"
            )
        labels = np.repeat([numbers[name] for name in found], [len(paths) for paths in found.values()])
        super().__init__((path for paths in found.values() for path in paths), labels)
        self.classes = names
