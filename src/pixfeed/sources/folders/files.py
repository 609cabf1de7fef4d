"""Image files, by path. Every source whose images are whole files builds on this one."""

import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InFiles, Stored, in_files
from pixfeed.sources.archives.zip_reader import zipped_among
from pixfeed.sources.base import Source
from pixfeed.sources.labels import label_column

_PATHS_PER_CHUNK = 4096


class Files(Source):
    """The image files in a list, in its order. No file is opened until its sample is read.

    Args:
        paths: the files. Relative paths start from the folder that is current now.
        labels: a number for each file, or a class name. None gives no labels.
        classes: the class names, in the order of their numbers. Without it, the names among `labels` are numbered in
            sorted order.

    >>> source = pf.Files(["rex.jpg", "tom.jpg"], ["dog", "cat"])
    >>> source.classes, source.labels().tolist()
    (['cat', 'dog'], [1, 0])
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]] | InFiles,
        labels: Any = None,
        classes: Iterable[str] | None = None,
    ) -> None:
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("Files takes a list of paths; for a folder, use pf.ImageFolder")
        self._files = paths if isinstance(paths, InFiles) else in_files(paths)
        file_count = len(self._files.starts)
        if file_count == 0:
            raise ValueError("Files needs at least one path")
        self._zipped = zipped_among(self._files)
        columns, class_names = label_column(labels, classes)
        super().__init__(file_count, columns, class_names)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        if self._zipped:
            return self._zipped.locate(indices)
        return InFiles(self._files.paths, self._files.starts[indices])

    def name(self, index: int) -> str:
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
            yield block[start : end - 1].split(b"\0")
