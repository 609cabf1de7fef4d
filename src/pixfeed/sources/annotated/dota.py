"""Data sets in DOTA's format, which has a text file for each image, wherever `sidecars` finds it:

imagesource:GoogleEarth                             these two lines may be missing
gsd:0.146
x1 y1 x2 y2 x3 y3 x4 y4 small-vehicle 0             an object's corners in pixels, its class, and if it is difficult
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.other_splits import default_split, in_every_split
from pixfeed.sources.annotated.outlines import Outlines
from pixfeed.sources.annotated.sidecars import Sidecars
from pixfeed.sources.file_access import is_folder
from pixfeed.sources.folders.files import Files
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.sources.split_names import in_split
from pixfeed.sources.text import read_lines
from pixfeed.support.columns import Column, Ragged, starts_of

_HEADERS = ("imagesource", "gsd", "acquisition")
_ROW = re.compile(r"((?:[-+]?[\d.]+(?:[eE][-+]?\d+)?\s+){8})(?![-+]?[\d.]+(?:[eE][-+]?\d+)?(?:\s|$))(.+?)(?:\s+(\d))?")


class DotaObject(NamedTuple):
    corners: list[float]
    name: str  # of its class
    is_difficult: bool


class Dota(Files):
    """A DOTA data set's images, with `boxes`, `box_labels`, `difficult`, `oriented_boxes` and `polygons`.

    `polygons` are the corners, and `boxes` the upright ones round them. A loader's `fields` can ask for
    `instance_masks` too. An image with no text file has no objects.

    Args:
        path: the data set's folder.
        split: the split whose folders are read. By default it is "train", if there are splits.
        classes: the class names, in the order of their numbers. By default they are those of all splits, sorted.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> pf.open("DOTA", split="val").classes[0]  # doctest: +SKIP
    'baseball-diamond'
    """

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        classes: Iterable[str] | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        root = Path(os.path.abspath(expanded(path)))
        files = Sidecars(root, ".txt").annotated_images()
        folder_of = {image: os.path.relpath(os.path.dirname(image), root) for image in files}
        images = in_split(files, split or default_split(set(folder_of.values())), root, folder_of.__getitem__)
        super().__init__(images)

        by_image: list[list[DotaObject]] = []
        faults = {}
        for index, image in enumerate(images):
            try:
                by_image.append(_read_objects(files[image]))
            except (ValueError, OSError) as error:
                by_image.append([])
                faults[index] = str(error)
        self._set_broken(faults)

        objects = [entry for entries in by_image for entry in entries]
        names = {entry.name for entry in objects}
        if classes is None:
            classes = sorted(names | _names_in_other_files(root, {files[image] for image in images}))
        self.classes = list(classes)
        if unknown := names.difference(self.classes):
            raise ValueError(printable(f"{root} has the class {min(unknown)!r}, which is not among the given classes"))
        self._add_objects(objects, starts_of([len(entries) for entries in by_image]))

    def _add_objects(self, objects: list[DotaObject], starts: NDArray[np.int64]) -> None:
        number_of = {name: number for number, name in enumerate(self.classes)}
        self._outlines = Outlines()
        for entry in objects:
            self._outlines.add([entry.corners])
        corners = np.reshape([entry.corners for entry in objects], (-1, 4, 2))
        self._columns["boxes"] = Ragged(np.hstack([corners.min(axis=1), corners.max(axis=1)]), starts)
        self._columns["box_labels"] = Ragged(np.array([number_of[entry.name] for entry in objects], np.int64), starts)
        self._columns["difficult"] = Ragged(np.array([entry.is_difficult for entry in objects], bool), starts)
        self._columns["oriented_boxes"] = self._columns["polygons"] = Ragged(np.arange(len(objects)), starts)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields(names, indices, images)
        return self._outlines.filled_in(columns, images) if images else columns


def is_dota_file(file: Path) -> bool:
    """Whether a text file has objects in DOTA's format."""
    try:
        return any(_ROW.fullmatch(line) for _, line in read_lines(file))
    except (ValueError, OSError):
        return False


def _read_objects(file: Path | None) -> list[DotaObject]:
    objects = []
    for number, line in read_lines(file) if file else ():
        if line.lower().startswith(_HEADERS):
            continue
        try:
            objects.append(_parse_object(line))
        except ValueError as error:
            raise ValueError(f"{file}, line {number}: {error}") from None
    return objects


def _parse_object(line: str) -> DotaObject:
    match = _ROW.fullmatch(line)
    if not match:
        raise ValueError("expected eight coordinates, a class's name and a difficulty")
    return DotaObject([float(word) for word in match[1].split()], match[2], match[3] not in (None, "0"))


def _names_in_other_files(root: Path, already_read: set[Path | None]) -> set[str]:
    """The class names of the other splits, with those of the splits beside `root` if it is one itself."""
    names = set()
    for folder in filter(is_folder, in_every_split(root)):
        for file in set(Sidecars(folder, ".txt").annotated_images().values()) - already_read:
            with suppress(ValueError, OSError):  # it is reported when its own split is opened
                names |= {entry.name for entry in _read_objects(file)}
    return names
