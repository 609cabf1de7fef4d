"""A zip file of images, read in place as a folder is. `zip_members` describes the format."""

import os
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import Stored
from pixfeed.errors import NoSuchSplit, printable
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
from pixfeed.sources.archives.member_names import MemberNames
from pixfeed.sources.archives.shard_splits import classes_of_all_splits
from pixfeed.sources.archives.tar_members import is_visible_member
from pixfeed.sources.archives.zip_directory import ZipDirectory, directory_of
from pixfeed.sources.archives.zip_reader import ZipReader
from pixfeed.sources.base import Source
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS, is_image_name
from pixfeed.sources.labels import label_column
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.sources.split_names import is_in_split, split_of

_BYTES_READ = 1 << 18  # of a member that may hold annotations


class NotJustClasses(ValueError):
    """A zip file holds annotations or masks, which `Zip` would lose."""


class Zip(Source):
    """The images in a zip file, such as Kaggle's downloads. They are read in place, and in any order.

    As in an `ImageFolder`, its folders are the classes, and the order is torchvision's. Folders that only wrap all the
    images are skipped, and folders such as `train` and `val` are splits. A file that holds annotations or masks is
    refused, since they would be lost: `pf.open` reads it. Members must be stored or deflated, and not encrypted.

    Args:
        path: the file.
        classes: the names of the class folders, in the order of their numbers; they are then taken for classes whatever
            else the file holds. With `()`, the images have no labels.
        split: which folder to take, where there are several splits; "all" joins them.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> train = pf.Zip("archive.zip", split="train")  # doctest: +SKIP
    >>> train.classes  # doctest: +SKIP
    ['cat', 'dog']
    """

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        classes: Iterable[str] | None = None,
        *,
        split: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        file = Path(expanded(path)).absolute()
        self._file = file
        given = None if classes is None else list(classes)

        directory = directory_of(str(file))
        members = _visible_members(directory)
        names, labels, all_classes = _samples_of_split(file, members, split, given)
        if given is None:
            _refuse_annotated(directory, names, labels is not None, members)
        self._reader = ZipReader(directory, names)
        self.is_remote = self._reader.is_remote
        self.samples_per_job = self._reader.samples_per_job(self.samples_per_job)
        self._names = MemberNames(names)
        super().__init__(len(names), *label_column(labels, all_classes))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self._reader.locate(indices)

    def name(self, index: int) -> str:
        return self._names.in_archive(self._file, index)

    def listing(self) -> Iterator[bytes]:
        yield self._names.joined
        yield from super().listing()


def _visible_members(directory: ZipDirectory) -> list[str]:
    return list(filter(is_visible_member, directory.rows))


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
        warnings.warn(printable(f"{problem}. Those have no class and are left out"), stacklevel=5)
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
        members = _visible_members(ZipDirectory(file))
        if any(map(is_image_name, members)):
            images = _without_loose_images(file, _images_among(file, members), is_reported=False)
            classes.update(_class_names(members, images))
    return sorted(classes)


def _refuse_annotated(directory: ZipDirectory, images: list[str], has_classes: bool, members: list[str]) -> None:
    """Raise NotJustClasses if the images' folders seem not to be classes, or other members describe the images."""
    others = [name for name in members if not is_image_name(name)]
    doubt = doubt_about_classes(images) if has_classes else None
    if not doubt and (name := annotation_among(images, others, has_classes, partial(_text_of, directory))):
        doubt = f"{name} seems to describe its images"
    if doubt:
        remedy = "Open it with pf.open. Or give classes= the folders' names, or () for the images alone"
        raise NotJustClasses(printable(f"{directory.file.path} is not just images in classes: {doubt}. {remedy}"))


def _text_of(directory: ZipDirectory, name: str) -> str:
    """The start of a member; empty if it cannot be read."""
    try:
        return directory.read(name)[:_BYTES_READ].decode(errors="replace")
    except (ValueError, OSError):
        return ""
