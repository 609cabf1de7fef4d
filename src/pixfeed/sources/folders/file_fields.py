"""Fields whose values are picture files: masks, second photos, depth maps and flow."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import AS_MASK, DEFAULT, Decoding, PixelType
from pixfeed.decoders.in_python import first_to_accept
from pixfeed.decoders.locations import InFiles
from pixfeed.decoders.mask_values import ColourTable, Numbering, ValueTable, as_stored, numbering_for
from pixfeed.decoders.masks import DRAWN, drawn_by_sizes, read_mask
from pixfeed.decoders.protocol import Header
from pixfeed.errors import BadSample, with_urls
from pixfeed.fields.picture_files import PictureFiles
from pixfeed.plan.primitives import Images
from pixfeed.sources.base import Source
from pixfeed.sources.file_access import is_file, open_file, read_bytes
from pixfeed.sources.file_lists import FileLocator, files_at
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.mask_sets import fitted_numbering
from pixfeed.sources.remote.mounts import mount_of, path_for
from pixfeed.storage.credentials import service_of
from pixfeed.storage.errors import StorageError
from pixfeed.storage.urls import is_url, shown
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Lazy
from pixfeed.support.fork_safety import cached_property

FILE_KINDS = ("photo", "mask", "binary_mask", "depth", "flow", "image")  # those that a field of files may have

_MASK_KINDS = ("mask", "binary_mask")
_KINDS_BY_NAME = ("mask", "depth", "flow")
_OTHER_EXTENSIONS = (".npy", ".flo", ".pfm")
_UNCHANGED = Decoding(mode="unchanged")
_FILES_CONSULTED = 15  # to learn their type
_PAIRS_CONSULTED = 32  # to learn how the masks of turned photos were drawn
_UPRIGHT = 1  # the EXIF orientation of a photo that needs no turning


def is_picture_name(name: str) -> bool:
    """Whether a file's name or path has the extension of an image, a depth map or a flow field."""
    return is_image_name(name) or name.lower().endswith(_OTHER_EXTENSIONS)


def is_kind_name(name: str) -> bool:
    """Whether a field's name says by itself that it covers the image."""
    return name in _KINDS_BY_NAME


def kind_of_files(name: str) -> str:
    """The kind that a field of files has by its name."""
    return name if is_kind_name(name) else "photo"


def as_paths(name: str, values: Any, first_image: str) -> list[str] | None:
    """A field's values as paths, if they are those of files and not just text. Only the first is looked for."""
    if isinstance(values, str) or getattr(values, "ndim", 1) != 1 or not hasattr(values, "__len__"):
        return None
    if not len(values) or not all(isinstance(value, str | os.PathLike) for value in values):
        return None
    paths = list(map(os.fspath, values))
    first = paths[0]
    if isinstance(next(iter(values)), os.PathLike) or (is_kind_name(name) and is_picture_name(shown(first))):
        return paths
    if is_url(first):  # others may only say where on the web the images came from
        return paths if all(url_among(path, [first_image]) for path in paths) else None
    return paths if is_file(first) else None


def url_among(text: str, known: Iterable[str]) -> str | None:
    """The path for a URL that is in the same store as one of the `known` paths, with that one's options."""
    if not is_url(text):
        return None
    service = service_of(text)
    for path in known:
        mount = mount_of(path)
        if service == (service_of(with_urls(path)) if mount else "file://"):
            return path_for(text, mount.store.options if mount else None)
    return None


class FileField:
    """One field's files, with one at the same place for each of `images`.

    Masks have the type of the first: uint8, unless that file is deeper. `first_number` is where its files start among
    the source's `numbered_files`, and `values` and `masks_drawn` are as for `MaskFolder`.
    """

    def __init__(
        self,
        name: str,
        kind: str,
        files: InFiles,
        images: InFiles,
        first_number: int,
        values: str | Mapping[Any, int] | None,
        masks_drawn: str | None,
    ) -> None:
        self.kind = kind
        self._name = name
        self._files = files
        self._locator = FileLocator(files)
        self._images = images
        self._first_number = first_number
        self._drawn: str | None = one_of("masks_drawn", masks_drawn, (None, *DRAWN))
        self._numbering: Numbering | None = None
        self._dtype = "uint8"
        if kind in _MASK_KINDS:
            numbering = numbering_for(values)
            self._numbering = fitted_numbering(
                numbering, len(files.starts), lambda index: read_bytes(files.path(index))
            )
            self._dtype = _dtype_of_mask(files.path(0), numbering)

    def column(self, indices: NDArray[np.int64], images: Images | None) -> Lazy:
        """These samples' files, which have yet to be opened."""
        drawn = self._drawn or ("upright" if images and images.exif else None)
        files = PictureFiles(
            name=self._name,
            stored=self._locator.locate(indices),
            images=images,
            path=lambda row: with_urls(os.fsdecode(self._files.path(indices[row]))),
            numbers=self._first_number + indices,
            drawn=lambda row: drawn or self._drawn_by_other_pairs,
            own_type=lambda: self._own_type,
            decoding=DEFAULT if self.kind == "photo" else _UNCHANGED,
            numbering=self._numbering,
            dtype=self._dtype,
        )
        return files.column(len(indices))

    @cached_property
    def _own_type(self) -> PixelType | None:
        """The bands and type of the field, by a few of its files, so that all its batches have the same."""
        from pixfeed.decoders.deciding import common_type  # not at the top: these load Numba
        from pixfeed.decoders.inputs import Inputs

        indices = np.linspace(0, len(self._files.starts) - 1, _FILES_CONSULTED).astype(np.int64)
        with suppress(BadSample):  # it is reported when its turn comes
            types = Inputs.own_types(self._locator.locate(np.unique(indices)), _UNCHANGED)
            return common_type(types, "unchanged") if types else None
        return None

    @cached_property
    def _drawn_by_other_pairs(self) -> str | None:
        """How masks were drawn, going by the first pairs whose sizes show it. None if there are none or they differ."""
        answers = (self._drawn_by_pair(index) for index in range(len(self._files.starts)))
        ways = set(islice(filter(None, answers), _PAIRS_CONSULTED))
        return ways.pop() if len(ways) == 1 else None

    def _drawn_by_pair(self, index: int) -> str | None:
        """How one sample's mask was drawn, if its size and its photo's show it."""
        try:
            photo = header_at(self._images.path(index))
            if photo.orientation == _UPRIGHT:
                return None
            mask = header_at(self._files.path(index))
        except StorageError:
            raise
        except Exception:  # a bad file is reported when its turn comes
            return None
        return drawn_by_sizes(photo, mask)


def header_at(path: str | bytes) -> Header:
    """The size and the EXIF orientation of an image file."""
    with open_file(path) as file:
        return first_to_accept(file, AS_MASK)[1]


def _dtype_of_mask(path: bytes, numbering: Numbering) -> str:
    if isinstance(numbering, ValueTable | ColourTable):
        return numbering.dtype
    with suppress(ValueError):
        return read_mask(path, numbering=numbering, open_file=open_file).dtype.name
    with suppress(Exception):  # it may be too large to read whole; a bad one is reported when its turn comes
        header = header_at(path)
        if numbering is as_stored and header.channels == 1:
            return header.dtype
    return "uint8"


class WithFileFields(Source):
    """A source of image files that may have other files beside each."""

    _files: InFiles  # the images
    _file_fields: Mapping[str, FileField] = {}

    def _add_file_field(
        self,
        name: str,
        paths: Iterable[str | os.PathLike[str]],
        kind: str | None = None,
        values: str | Mapping[Any, int] | None = None,
        masks_drawn: str | None = None,
    ) -> None:
        """Give each sample one of these files. Without a `kind` it is a photo, unless its name is that of a kind."""
        files = files_at(paths)
        if len(files.starts) != len(self):
            raise ValueError(f"there are {len(self)} images, but {name} has {len(files.starts)} files")
        kind = kind or kind_of_files(name)
        field = FileField(name, kind, files, self._files, self.numbered_files, values, masks_drawn)
        self._file_fields = {**self._file_fields, name: field}
        self.numbered_files += len(self)

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*self._file_fields, *super().field_names)

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return {**super().field_kinds, **{name: field.kind for name, field in self._file_fields.items()}}

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name not in self._file_fields], indices, images)
        for name in names:
            if name in self._file_fields:
                columns[name] = self._file_fields[name].column(indices, images)
        return columns
