"""Image files, by path."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.base import Source, label_column
from pixfeed.stored import InFiles, encoded_path


class Files(Source):
    """The image files at `paths`, in that order. `labels` are numbers, or class names, which are numbered sorted."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], labels: Any = None) -> None:
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError("Files takes a list of paths; for a folder, use pf.ImageFolder")
        here = os.path.join(os.getcwdb(), b"")  # so that a later chdir changes nothing
        encoded = [path if os.path.isabs(path) else here + path for path in map(encoded_path, paths)]
        if not encoded:
            raise ValueError("Files needs at least one path")
        # One block of bytes: Python strings would take twice the memory, and kernels could not read them.
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1
        self._files = InFiles(b"\0".join([*encoded, b""]), np.cumsum(lengths) - lengths)
        super().__init__(len(encoded), *label_column(labels))

    def locate(self, indices: NDArray[np.int64]) -> InFiles:
        return InFiles(self._files.paths, self._files.starts[indices])

    def name(self, index: int) -> str:
        return os.fsdecode(self._files.path(index))

    def listing(self) -> bytes:
        paths = self._files.paths.split(b"\0")[:-1]
        shared = len(os.path.commonpath([os.path.dirname(min(paths)), os.path.dirname(max(paths))]))
        return b"".join(path[shared:] for path in paths) + super().listing()
