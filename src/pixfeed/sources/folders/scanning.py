"""List the image files in folders, without the hidden files that systems and editors leave there."""

import errno
import fnmatch
import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from pixfeed.errors import with_urls
from pixfeed.sources.archives.zip_directory import ZipDirectory, inside_zip
from pixfeed.sources.file_access import exists
from pixfeed.sources.folders.remembered import Entries, RememberedTree, list_folder
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import remote_tree
from pixfeed.support.fork_safety import cached_property

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
)
_ARRAY_EXTENSION = ".npy"  # such files are the images of a data set with no others, and otherwise features or labels
_extensions: ContextVar[tuple[str, ...]] = ContextVar("extensions", default=IMAGE_EXTENSIONS)
_MOST_FOLDERS_SEARCHED = 100
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


@dataclass(frozen=True)
class FolderContents:
    """What lies directly in a folder, without hidden entries. The names are sorted."""

    path: str
    folders: list[str]
    files: list[str]

    def image_names(self) -> list[str]:
        """Those of its files that have an image's extension."""
        others = set(self._others)
        return list(filterfalse(others.__contains__, self.files)) if others else self.files

    def other_names(self) -> list[str]:
        """Its other files."""
        return self._others

    @cached_property
    def _others(self) -> list[str]:
        # There may be millions of images, but nearly all have the same extension, which one search can count.
        names = self.files
        usual = os.path.splitext(names[len(names) // 2])[1] if names else ""
        if is_image_name(usual):
            if "\0".join(names).count(f"{usual}\0") + names[-1].endswith(usual) == len(names):
                return []
            names = [name for name in names if not name.endswith(usual)]
        return list(filterfalse(is_image_name, names))

    def image_paths(self) -> list[str]:
        prefix = os.path.join(self.path, "")
        return [prefix + name for name in self.image_names()]


def is_image_name(name: str) -> bool:
    """Whether a file's name or path has an image's extension, in any case."""
    return name.lower().endswith(_extensions.get())


def is_visible(name: str) -> bool:
    """Whether a file or folder may belong to a data set: it is neither hidden nor one that a system adds."""
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


# While a data set is opened: the folders that have been listed so far, and what earlier runs have left of its tree.
_opening: ContextVar[tuple[dict[str, FolderContents], RememberedTree] | None] = ContextVar("opening", default=None)


@contextmanager
def listing_once(root: str | os.PathLike[str]) -> Iterator[None]:
    """Inside this, no folder is listed twice. A large tree is remembered for the next time that `root` is opened."""
    if _opening.get() is not None:
        yield
        return
    remembered = RememberedTree(os.path.abspath(root))
    token = _opening.set(({}, remembered))
    try:
        with listing_arrays_if_alone(root):
            yield
    finally:
        _opening.reset(token)
    remembered.save()


@contextmanager
def listing_arrays_if_alone(root: str | os.PathLike[str]) -> Iterator[None]:
    """Inside this, .npy files count as images if the tree under `root` has no others."""
    token = _extensions.set((*IMAGE_EXTENSIONS, _ARRAY_EXTENSION) if _has_only_arrays(root) else IMAGE_EXTENSIONS)
    try:
        yield
    finally:
        _extensions.reset(token)


def _has_only_arrays(root: str | os.PathLike[str]) -> bool:
    """Whether a good part of a tree's files are .npy files, and it has no other images."""
    arrays = 0
    files = 0
    with suppress(OSError, ValueError):  # the source that is chosen reports it, if it matters
        for number, contents in enumerate(_walk(os.path.abspath(root), frozenset())):
            if any(name.lower().endswith(IMAGE_EXTENSIONS) for name in contents.files):
                return False
            arrays += sum(name.endswith(_ARRAY_EXTENSION) for name in contents.files)
            files += len(contents.files)
            if number == _MOST_FOLDERS_SEARCHED and not arrays:
                return False
    return 3 * arrays > files


def scan_folder(folder: str | os.PathLike[str]) -> FolderContents:
    """List one folder, which may be a zip file or lie in one. A link to a folder counts as a folder."""
    path = os.fspath(folder)
    listed, remembered = _opening.get() or ({}, None)
    if path not in listed:
        folders, files = _entries(path, remembered)
        first_hidden = bisect_left(files, ".")
        past_hidden = bisect_left(files, "/")  # which is the character after the dot
        if first_hidden < past_hidden:
            files = files[:first_hidden] + files[past_hidden:]
        listed[path] = FolderContents(path, list(filter(is_visible, folders)), files)
    return listed[path]


def _entries(folder: str, remembered: RememberedTree | None) -> Entries:
    if is_remote(folder):
        place = inside_zip(folder)
        return _entries_in_zip(folder, *place) if place else remote_tree().entries(folder)
    try:
        if remembered is None:
            return list_folder(folder)[0]
        return remembered.entries(folder if os.path.isabs(folder) else os.path.join(os.getcwd(), folder))
    except NotADirectoryError:
        place = inside_zip(folder)
        if place is None:
            raise
    return _entries_in_zip(folder, *place)


def _entries_in_zip(folder: str, directory: ZipDirectory, name: str) -> Entries:
    if name not in directory.folders:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), with_urls(folder))
    return directory.folders[name]


def contents_of(folder: str | os.PathLike[str]) -> FolderContents:
    """As `scan_folder`, but a folder that cannot be listed is empty."""
    with suppress(OSError, ValueError):
        return scan_folder(folder)
    return FolderContents(os.fspath(folder), [], [])


def names_in(folder: str | os.PathLike[str]) -> list[str]:
    """The names of a folder's folders and files; none if it cannot be listed."""
    contents = contents_of(folder)
    return contents.folders + contents.files


def glob(folder: Path, pattern: str) -> list[Path]:
    """The sorted paths below a folder that match a pattern with *, ? and [], but for hidden ones and images.

    A part of the pattern that has one of those marks matches in any case.
    """
    part, _, rest = pattern.partition("/")
    if set(part).isdisjoint("*?["):
        names = [part] if rest or exists(folder / part) else []
    else:
        matches = re.compile(fnmatch.translate(part), re.IGNORECASE).match
        contents = contents_of(folder)
        names = sorted(filter(matches, contents.folders if rest else contents.folders + contents.other_names()))
    if not rest:
        return [folder / name for name in names]
    return [match for name in names for match in glob(folder / name, rest)]


def files_under(folder: Path, suffix: str) -> Iterator[Path]:
    """The files at any depth under a folder, if it exists, that end with a lower-case suffix in any case."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for contents in _walk(str(folder), frozenset()):
            yield from (Path(contents.path, name) for name in contents.files if name.lower().endswith(suffix))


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


def images_under(folder: str | os.PathLike[str]) -> list[str]:
    """The absolute paths of the images at any depth under a folder, in torchvision's order."""
    paths = [path for contents in scan_tree(os.path.abspath(folder)) for path in contents.image_paths()]
    if paths or _opening.get():  # while a data set is opened, its whole tree has decided
        return paths
    return arrays_under(folder)


def arrays_under(folder: str | os.PathLike[str]) -> list[str]:
    """Likewise those of the .npy files."""
    tree = scan_tree(os.path.abspath(folder))
    return [os.path.join(one.path, name) for one in tree for name in one.files if name.endswith(_ARRAY_EXTENSION)]
