"""Image files, by path. Every source whose images are whole files builds on this one."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.given_images import located, plain_image
from pixfeed.decoders.locations import InFiles, Stored, checked_pixels
from pixfeed.decoders.modes import as_pixels
from pixfeed.errors import MOUNT_POINT, with_urls
from pixfeed.sources.file_lists import FileLocator, files_at
from pixfeed.sources.folders.file_fields import WithFileFields, as_paths, is_kind_name, is_picture_name, kind_of_files
from pixfeed.sources.in_memory.arrays import field_column
from pixfeed.sources.labels import label_column
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import takes_urls
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.storage.urls import is_url, shown
from pixfeed.support.columns import slice_rows
from pixfeed.support.tensors import as_array, is_tensor

_PATHS_PER_CHUNK = 4096


class Files(WithFileFields):
    """The image files in a list, in its order. No file is opened until samples are asked for.

    Args:
        paths: the files, or their URLs. Relative paths start from the folder that is current now.
        labels: a number for each file, or a class name. None gives no labels.
        classes: the class names, in the order of their numbers. Without it, the names among `labels` are numbered in
            sorted order.
        read: a function from a path to its (H, W) or (H, W, C) array, for formats such as DICOM and NIfTI. Signed and
            64-bit values become float32, and are not scaled.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.
        **fields: further fields, such as `age` or `boxes`. Each has a value for each file. A list of the paths of
            pictures is decoded, and follows the image as in `Paired`. So is one of files that `read` is for.

    >>> source = pf.Files(["rex.jpg", "tom.jpg"], ["dog", "cat"])
    >>> source.classes, source.labels().tolist()
    (['cat', 'dog'], [1, 0])
    """

    @takes_urls
    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]] | InFiles,
        labels: Any = None,
        classes: Iterable[str] | None = None,
        *,
        read: Callable[[str], Any] | None = None,
        storage_options: StorageOptions = None,
        **fields: Any,
    ) -> None:
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("Files takes a list of paths; for a folder, use pf.ImageFolder")
        if read is not None and not callable(read):
            raise TypeError(f"read must be a function from a path to an array, not {read!r}")
        self._files = paths if isinstance(paths, InFiles) else files_at(paths)
        file_count = len(self._files.starts)
        if file_count == 0:
            raise ValueError("Files needs at least one path")
        self._locator = FileLocator(self._files)
        self.is_remote = self._locator.is_remote
        self.samples_per_job = self._locator.samples_per_job(self.samples_per_job)
        columns, class_names = label_column(labels, classes)
        if columns.keys() & fields.keys() or "image" in fields:
            raise TypeError("Files takes its images as paths, and its labels once")

        self._read_image = read
        self.in_memory = read is not None
        self._read_fields: list[str] = []  # whose columns hold paths for `read`
        pictures = {}
        for name, values in fields.items():
            files = as_paths(name, values, self._path(0))
            if files and read and self._is_for_read(name, shown(files[0])):
                self._read_fields.append(name)
                columns[name] = field_column(name, list(map(_for_read, files)))
            elif files and (is_kind_name(name) or is_picture_name(shown(files[0]))):
                pictures[name] = files
            else:
                columns[name] = field_column(name, values)
        super().__init__(file_count, columns, class_names)
        for name, files in pictures.items():
            self._add_file_field(name, files)

    def _is_for_read(self, name: str, path: str) -> bool:
        """Whether a field's file is of the images' format. A DICOM file often has no extension, or a number for one."""
        has_same_extension = os.path.splitext(path)[1] == os.path.splitext(self.name(0))[1]
        return has_same_extension or (is_kind_name(name) and not is_picture_name(path))

    @property
    def fetch_step(self) -> Fetch | None:
        return Fetch(self._fetch) if self._read_image else None

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return {**super().field_kinds, **{name: kind_of_files(name) for name in self._read_fields}}

    def _fetch(self, index: int) -> dict[str, Any]:
        """One sample, whose image the user's function reads."""
        assert self._read_image
        sample = {"image": _as_image(self._read_image(self.name(index)))}
        columns = self.fields(self.field_names, np.array([index]), None)
        sample |= {name: slice_rows(column, 0, 1)[0] for name, column in columns.items()}
        for name in self._read_fields:
            values = self._read_image(sample[name])
            sample[name] = _as_image(values) if kind_of_files(name) == "photo" else as_array(values)
        return sample

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        if self._read_image:
            return located([self._fetch(index)["image"] for index in indices.tolist()])
        return self._locator.locate(indices)

    def name(self, index: int) -> str:
        return with_urls(self._path(index))

    def _path(self, index: int) -> str:
        """A sample's file, as `file_access` takes it."""
        return os.fsdecode(self._files.path(index))

    def listing(self) -> Iterator[bytes]:
        # The folder that holds all the files is left out, so that a data set that was moved is still recognised.
        # What the first and the last path in sorted order share, all share.
        first = min(min(paths) for paths in self._path_chunks())
        last = max(max(paths) for paths in self._path_chunks())
        shared_folder = os.path.commonpath([os.path.dirname(first), os.path.dirname(last)])
        shared_length = len(shared_folder)
        for paths in self._path_chunks():
            yield b"".join([path[shared_length:] for path in paths])
        yield from super().listing()

    def _path_chunks(self) -> Iterator[list[bytes]]:
        """The paths, a few thousand at a time, since millions of Python strings would take gigabytes."""
        block = self._files.paths
        chunk_starts = self._files.starts[::_PATHS_PER_CHUNK].tolist()
        for start, end in pairwise([*chunk_starts, len(block)]):
            chunk = block[start : end - 1]
            if self.is_remote:  # a mount point differs from run to run
                chunk = os.fsencode(MOUNT_POINT.sub("/", os.fsdecode(chunk)))
            yield chunk.split(b"\0")


def _for_read(path: str) -> str:
    return shown(path) if is_url(path) else os.path.abspath(path)


def _as_image(values: Any) -> Any:
    """What `read` gave, as (H, W, C) pixels."""
    if isinstance(values, Image.Image) or is_tensor(values):
        return plain_image(values, keeps_mode=True)
    return checked_pixels("what read gave", as_pixels(np.asarray(values)), "HWC")
