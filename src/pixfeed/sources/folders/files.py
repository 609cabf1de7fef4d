"""Image files, by path."""

import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InFiles, in_files
from pixfeed.sources.base import Source, label_column

_LOT = 4096


class Files(Source):
    """The image files at `paths`. `labels` are numbers, or class names, numbered sorted or by `classes`."""

    def __init__(
        self, paths: Iterable[str | os.PathLike[str]], labels: Any = None, classes: Iterable[str] | None = None
    ) -> None:
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("Files takes a list of paths; for a folder, use pf.ImageFolder")
        self._files = in_files(paths)
        if not len(self._files.starts):
            raise ValueError("Files needs at least one path")
        super().__init__(len(self._files.starts), *label_column(labels, classes))

    def locate(self, indices: NDArray[np.int64]) -> InFiles:
        return InFiles(self._files.paths, self._files.starts[indices])

    def name(self, index: int) -> str:
        return os.fsdecode(self._files.path(index))

    def listing(self) -> Iterator[bytes]:
        first = min(map(min, self._paths_in_lots()))
        last = max(map(max, self._paths_in_lots()))
        shared = len(os.path.commonpath([os.path.dirname(first), os.path.dirname(last)]))
        for paths in self._paths_in_lots():
            yield b"".join([path[shared:] for path in paths])
        yield from super().listing()

    def _paths_in_lots(self) -> Iterator[list[bytes]]:
        """A few at a time, since millions of Python strings would take gigabytes."""
        bounds = [*self._files.starts[::_LOT].tolist(), len(self._files.paths)]
        for start, end in pairwise(bounds):
            yield self._files.paths[start : end - 1].split(b"\0")
