"""List the image files in folders, without the hidden files that systems and editors leave there."""

import os
from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
)
_LONGEST_EXTENSION = max(map(len, IMAGE_EXTENSIONS))
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


class FolderContents(NamedTuple):
    """What lies directly in a folder, without hidden entries. The names are sorted."""

    path: str
    folders: list[str]
    files: list[str]

    def image_names(self) -> list[str]:
        """Those of its files that have an image's extension."""
        return list(filter(is_image_name, self.files)) if self.other_names() else self.files

    def other_names(self) -> list[str]:
        """Its other files. There may be millions of images, but they have few different endings."""
        endings = {name[-_LONGEST_EXTENSION:] for name in self.files}
        others = set(filterfalse(is_image_name, endings))
        return [name for name in self.files if name[-_LONGEST_EXTENSION:] in others] if others else []

    def image_paths(self) -> list[str]:
        prefix = os.path.join(self.path, "")
        return [prefix + name for name in self.image_names()]


def is_image_name(name: str) -> bool:
    """Whether a file's name or path has an image's extension, in any case."""
    return name.lower().endswith(IMAGE_EXTENSIONS)


def is_visible(name: str) -> bool:
    """Whether a file or folder may belong to a data set: it is neither hidden nor one that a system adds."""
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def scan_folder(folder: str | os.PathLike[str]) -> FolderContents:
    """List one folder. A link to a folder counts as a folder."""
    folders = []
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.name[0] != ".":
                files.append(entry.name)
    return FolderContents(os.fspath(folder), sorted(filter(is_visible, folders)), sorted(files))


def scan_tree(folder: str, ancestors: frozenset[str] = frozenset()) -> list[FolderContents]:
    """List a folder and all the folders under it, sorted by their paths, which is torchvision's order.

    Links are followed, except those that lead back up. `ancestors` has the real paths of the folders above this one.
    """
    return sorted(_walk(folder, ancestors), key=lambda contents: contents.path)


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[FolderContents]:
    real_path = os.path.realpath(folder)
    if real_path in ancestors:  # a link back up would never end
        return
    contents = scan_folder(folder)
    yield contents
    for name in contents.folders:
        yield from _walk(os.path.join(folder, name), ancestors | {real_path})


def images_in(tree: list[FolderContents]) -> list[str]:
    """The paths of the images in folders that have been listed, in order."""
    return [path for contents in tree for path in contents.image_paths()]


def images_under(folder: str | os.PathLike[str]) -> list[str]:
    """The absolute paths of the images at any depth under a folder, in torchvision's order."""
    return images_in(scan_tree(os.path.abspath(folder)))
