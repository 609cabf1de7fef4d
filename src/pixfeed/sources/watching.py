"""Notice when a file changes under a source that has listed or mapped it."""

import mmap
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.support.addresses import address_of


class ListedFile:
    """A file whose offsets or labels a source has read once, and goes on using."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known = self._status()
        self._refused: tuple[int, ...] | None = None

    @property
    def modified(self) -> int:
        """In nanoseconds, when it was last found to match its listing."""
        return self._known[0]

    def _status(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size, status.st_ino

    def check(self, row: int, still_matches: Callable[[], bool]) -> None:
        """Raise BadSample unless the listing holds. A file that was only touched, or copied, `still_matches`."""
        try:
            status = self._status()
        except OSError as error:
            raise BadSample(row, error.strerror or str(error)) from error
        if status == self._known:
            return
        if status == self._refused or not still_matches():
            self._refused = status
            raise BadSample(row, f"{self.path.name} has changed since the source was opened; open it again")
        self._known = status


class MappedFile:
    """A file that is mapped into memory. Reading past its end, once it is cut short, would kill the process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        status = self.path.stat()
        self._inode = status.st_ino
        self._size = status.st_size

    def size_now(self) -> int | None:
        """None if it was deleted or replaced, which leaves the mapping as it was."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_size if status.st_ino == self._inode else None

    @property
    def is_safe(self) -> bool:
        return self.size_now() in (None, self._size)

    def check(self, row: int) -> None:
        if not self.is_safe:
            sizes = f"it had {self._size:,} bytes, and now has {self.size_now() or 0:,}"
            raise BadSample(row, f"{self.path} was rewritten while it was open: {sizes}. Open it again")


def mapping_under(value: Any) -> "np.memmap[Any, Any] | None":
    """The whole memory map of a named file that an array is a view of, if there is one."""
    while isinstance(value, np.ndarray):
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap):
            return value if value.filename and os.path.exists(value.filename) else None
        value = value.base
    return None


@dataclass(frozen=True)
class MappedView:
    """Where an array lies in its file. It is pickled in the array's place."""

    path: Path
    file_size: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: NDArray[Any], mapping: "np.memmap[Any, Any]", file_size: int) -> "MappedView":
        offset = mapping.offset + address_of(array) - address_of(mapping)
        return cls(Path(str(mapping.filename)), file_size, offset, array.shape, array.strides, array.dtype)

    def array_in(self, file: NDArray[np.uint8]) -> NDArray[Any]:
        if len(file) != self.file_size:
            raise ValueError(f"{self.path} had {self.file_size:,} bytes when it was opened, and has {len(file):,} here")
        return np.ndarray(self.shape, self.dtype, file, self.offset, self.strides)
