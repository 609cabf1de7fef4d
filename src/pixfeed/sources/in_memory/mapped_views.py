"""Pickle a memory-mapped array as its place in its file, and not as a copy of its values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.addresses import address_of


@dataclass(frozen=True)
class MappedView:
    """Where an array lies in its file. Another process maps the file, and makes the same array from this."""

    path: Path
    file_size: int
    offset: int  # of the array's first element, in bytes from the file's start
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: NDArray[Any], mapping: "np.memmap[Any, Any]", file_size: int) -> "MappedView":
        """The place of `array`, which is a view of `mapping`."""
        offset = mapping.offset + (address_of(array) - address_of(mapping))
        return cls(Path(str(mapping.filename)), file_size, offset, array.shape, array.strides, array.dtype)

    def array_in(self, file_bytes: NDArray[np.uint8]) -> NDArray[Any]:
        """The array again, as a view of `file_bytes`, which is a mapping of the whole file."""
        if len(file_bytes) != self.file_size:
            raise ValueError(
                f"{self.path} had {self.file_size:,} bytes when it was opened, and has {len(file_bytes):,} here"
            )
        return np.ndarray(self.shape, self.dtype, file_bytes, self.offset, self.strides)
