"""A zip file of images, read in place as a folder is. `zip_members` describes the format."""

import hashlib
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, Stored, in_files
from pixfeed.errors import BadSample, FileChanged, NoSuchSplit, printable
from pixfeed.sources.archives.member_evidence import annotation_among, doubt_about_classes
from pixfeed.sources.archives.member_folders import (
    class_folders,
    classes_of_folders,
    folders_of_split,
    labels_by_split,
    rows_by_split,
    rows_of_split,
    shared_folder,
    top_folders,
)
from pixfeed.sources.archives.shard_splits import classes_of_all_splits
from pixfeed.sources.archives.zip_members import READ_ERRORS, content_start, member_table, read_member, visible_members
from pixfeed.sources.base import Source
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS, is_image_name
from pixfeed.sources.labels import label_column
from pixfeed.sources.split_names import is_in_split, split_of
from pixfeed.sources.watching import ListedFile
from pixfeed.support.parallel import map_tasks

_INFLATING_THREADS = 4
_MEMBERS_PER_TASK = 32
_BYTES_READ = 1 << 18  # of a member that may hold annotations


class Zip(Source):
    """The images in a zip file, such as Kaggle's downloads. They are read in place, and in any order.

    As in an `ImageFolder`, its folders are the classes, and the order is torchvision's. Folders that only wrap all the
    images are skipped, and folders such as `train` and `val` are splits. A file that holds annotations or masks is
    refused, since they would be lost: unzip it. Members must be stored or deflated, and not encrypted.

    Args:
        path: the file.
        classes: the names of the class folders, in the order of their numbers; they are then taken for classes whatever
            else the file holds. With `()`, the images have no labels.
        split: which folder to take, where there are several splits; "all" joins them.

    >>> train = pf.Zip("archive.zip", split="train")  # doctest: +SKIP
    >>> train.classes  # doctest: +SKIP
    ['cat', 'dog']
    """

    def __init__(
        self, path: str | os.PathLike[str], classes: Iterable[str] | None = None, split: str | None = None
    ) -> None:
        file = Path(path).expanduser().absolute()
        self._file = ListedFile(file)
        self._path = in_files([file])
        given = None if classes is None else list(classes)
        with _opened(file) as archive:
            members = visible_members(archive)
            self._directory_digest = _digest(archive)
            names, labels, all_classes = _samples_of_split(file, list(members), split, given)
            if given is None:
                _refuse_annotated(file, names, labels is not None, archive, members)
        self._members = member_table(file, [members[name] for name in names])
        # The slash keeps `in_files` from putting the current folder before the names.
        self._names = in_files(f"/{name}" for name in names)
        super().__init__(len(names), *label_column(labels, all_classes))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        try:
            with self._file.path.open("rb", buffering=0) as stream:
                self._file.check(self._still_matches)  # after opening, so that no replacement slips by
                members = self._members_with_starts(stream.fileno(), indices)
                if members["method"].any():
                    return InBytes(_read_members(stream.fileno(), members))
        except (FileChanged, OSError) as error:
            raise BadSample(0, str(error)) from error
        modified = np.full(len(indices), self._file.modified)
        path_starts = np.zeros(len(indices), np.int64)
        return InFiles(self._path.paths, path_starts, members["start"].copy(), members["size"].copy(), modified)

    def _members_with_starts(self, descriptor: int, indices: NDArray[np.int64]) -> NDArray[np.void]:
        """A member's header is read when it is first needed, so that opening need not seek through the whole file."""
        members = self._members[indices]
        rows = np.flatnonzero(members["start"] == 0)
        starts = []
        for row, header in zip(rows.tolist(), members["header"][rows].tolist(), strict=True):
            try:
                starts.append(content_start(descriptor, header))
            except ValueError as error:
                raise BadSample(row, str(error)) from None
        members["start"][rows] = starts
        self._members["start"][indices[rows]] = starts
        return members

    def _still_matches(self) -> bool:
        try:
            with zipfile.ZipFile(self._file.path) as archive:
                return _digest(archive) == self._directory_digest
        except READ_ERRORS:
            return False

    def name(self, index: int) -> str:
        return f"{self._file.path}, member {os.fsdecode(self._names.path(index)[1:])}"

    def listing(self) -> Iterator[bytes]:
        yield self._names.paths
        yield from super().listing()


@contextmanager
def _opened(file: Path) -> Iterator[zipfile.ZipFile]:
    try:
        archive = zipfile.ZipFile(file)
    except READ_ERRORS as error:
        raise ValueError(printable(f"{file} cannot be read as a zip file: {error}")) from error
    with archive:
        yield archive


def _digest(archive: zipfile.ZipFile) -> bytes:
    """A few bytes by which to tell later whether the file still has the same members in the same places."""
    places = [(member.header_offset, member.compress_size, member.CRC) for member in archive.infolist()]
    return hashlib.sha256(np.array(places, np.int64).tobytes()).digest()


def _read_members(descriptor: int, members: NDArray[np.void]) -> list[bytes]:
    """The members' contents. Several threads inflate many. Raises BadSample."""
    rows = list(enumerate(members.tolist()))
    tasks = [rows[first : first + _MEMBERS_PER_TASK] for first in range(0, len(rows), _MEMBERS_PER_TASK)]
    if len(tasks) == 1:
        return _read_rows(descriptor, rows)
    parts = map_tasks("threads", _INFLATING_THREADS, _read_rows, descriptor, tasks)
    return [content for contents in parts for content in contents]


def _read_rows(descriptor: int, rows: list[tuple[int, tuple[int, ...]]]) -> list[bytes]:
    contents = []
    for row, member in rows:
        try:
            contents.append(read_member(descriptor, member))
        except ValueError as error:
            raise BadSample(row, str(error)) from None
    return contents


def _samples_of_split(
    file: Path, members: list[str], split: str | None, classes: list[str] | None
) -> tuple[list[str], list[str] | None, list[str]]:
    """The images in torchvision's order, the name of each one's class if they have classes, and all the classes."""
    images = _images_among(file, members)
    rows = rows_by_split(images)
    if classes and split is None and set(classes).issuperset(rows.keys() - {""}):
        rows = {}
    if rows:
        rows.pop("", None)  # pictures beside the splits, such as a preview, belong to none
        names, labels, found = _samples_in_split_folders(file, members, images, rows, split, classes)
    elif split in (None, "all") or is_in_split(f"{file.stem}/{shared_folder(images)}", split or ""):
        names = images if classes == [] else _without_loose_images(file, images)
        found = classes or []
        if classes is None and "/" in names[0]:
            own = _class_names(members, names)
            found = classes_of_all_splits([file], own, (".zip",), _classes_in)
        labels = class_folders(names, found)
    else:
        raise NoSuchSplit(printable(f"{file} has no split {split!r}; it has {split_of(file.stem) or 'none'}"))
    if classes and labels is None:
        raise ValueError(f"{printable(file)} has no class folders, so its images cannot be given classes")
    return names, None if classes == [] else labels, found if classes is None else classes


def _samples_in_split_folders(
    file: Path,
    members: list[str],
    images: list[str],
    rows: dict[str, list[int]],
    split: str | None,
    classes: list[str] | None,
) -> tuple[list[str], list[str] | None, list[str]]:
    """As `_samples_of_split`. `rows` has the places among `images` of those in each split's folder."""
    chosen_folders = folders_of_split(rows, split, file)
    for folder, folder_rows in rows.items():
        if classes != []:
            kept = set(_without_loose_images(file, [images[row] for row in folder_rows], folder in chosen_folders))
            rows[folder] = [row for row in folder_rows if images[row] in kept]
    labels = labels_by_split(images, rows) if classes != [] else dict.fromkeys(rows)
    chosen, chosen_labels = rows_of_split(rows, labels, split, file)
    for folder, folder_rows in rows.items():  # so that an empty folder keeps its number
        labels[folder] = _class_names(members, [images[row] for row in folder_rows]) or labels[folder]
    return [images[row] for row in chosen], chosen_labels, classes_of_folders(labels)


def _images_among(file: Path, members: list[str]) -> list[str]:
    """The images, by their top folders, then their own folders, and then their names."""
    images = [name for name in members if is_image_name(name)]
    if not images:
        problem = f"{file} has no members ending in {', '.join(IMAGE_EXTENSIONS)}"
        raise ValueError(printable(f"{problem}. If it holds a data set of another kind, unzip it and open the folder"))
    # A preview beside the one folder that holds everything else would hide that folder's splits and classes.
    inner = [name for name in images if "/" in name]
    if 2 * len(inner) > len(images) and shared_folder(inner) and any(top_folders(inner)):
        images = inner
    places = {name: (top, *name.rpartition("/")) for name, top in zip(images, top_folders(images), strict=True)}
    return sorted(images, key=places.__getitem__)


def _without_loose_images(file: Path, images: list[str], is_reported: bool = True) -> list[str]:
    """Leave out images that lie beside class folders, with a warning. If they are half or more, refuse."""
    in_classes = [name for name, top in zip(images, top_folders(images), strict=True) if top]
    if len(in_classes) in (0, len(images)):
        return images
    if is_reported:
        loose = sorted(set(images).difference(in_classes))
        problem = f"{file} has {len(in_classes)} images in folders and {len(loose)} beside them, such as {loose[0]}"
        if len(loose) >= len(in_classes):
            raise ValueError(printable(f"{problem}. For all of them with no labels, give classes=()"))
        warnings.warn(printable(f"{problem}. Those have no class and are left out"), stacklevel=4)
    return in_classes


def _class_names(members: list[str], images: list[str]) -> list[str]:
    """The folders in the one that the images share, even those with no images; none if those are not classes."""
    if class_folders(images) is None:
        return []
    prefix = f"{shared_folder(images)}/".lstrip("/")
    inner_paths = (name.removeprefix(prefix) for name in members if name.startswith(prefix))
    return sorted({path.partition("/")[0] for path in inner_paths if "/" in path})


def _classes_in(files: list[Path]) -> list[str]:
    """The classes of another split's files."""
    classes: set[str] = set()
    for file in files:
        with _opened(file) as archive:
            members = list(visible_members(archive))
        if any(map(is_image_name, members)):
            images = _without_loose_images(file, _images_among(file, members), is_reported=False)
            classes.update(_class_names(members, images))
    return sorted(classes)


def _refuse_annotated(
    file: Path, images: list[str], has_classes: bool, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]
) -> None:
    """Raise ValueError if the images' folders seem not to be classes, or other members seem to describe the images."""
    others = [name for name in members if not is_image_name(name)]
    doubt = doubt_about_classes(images) if has_classes else None
    if not doubt and (name := annotation_among(images, others, has_classes, partial(_text_of, archive, members))):
        doubt = f"{name} seems to describe its images"
    if doubt:
        remedy = "Unzip it and open the folder. Or give classes= the folders' names, or () for the images alone"
        raise ValueError(printable(f"{file} is not just images in classes: {doubt}. {remedy}"))


def _text_of(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], name: str) -> str:
    """The start of a member; empty if it cannot be read."""
    try:
        with archive.open(members[name]) as stream:
            return stream.read(_BYTES_READ).decode(errors="replace")
    except (*READ_ERRORS, RuntimeError):
        return ""
