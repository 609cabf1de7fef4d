"""A struct of which each thread has its own."""

import mmap
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import outlive_the_interpreter
from pixfeed.native.memory import Struct
from pixfeed.system.buffer import Buffer, release

_KEPT_BYTES = 64 << 20  # a larger buffer goes back to the system after use
_SMALL_BYTES = 2 << 20
_REVIEW_AFTER = 16  # pieces of work; a buffer between those sizes goes if they all used far less than it

# Python's exit clears the locals of daemon threads while they run. This keeps their memory, by its address.
_live_structs: dict[int, NDArray[np.void]] = {}
outlive_the_interpreter(_live_structs)


def _buffer_offsets(dtype: np.dtype[Any], start: int = 0) -> Iterator[int]:
    if dtype == Buffer.dtype:
        yield start
    elif dtype.subdtype and dtype.base.fields:
        for number in range(dtype.shape[0]):
            yield from _buffer_offsets(dtype.base, start + number * dtype.base.itemsize)
    else:
        for field, offset, *_ in (dtype.fields or {}).values():
            yield from _buffer_offsets(field, start + offset)


def _release(address: int, buffers: list[NDArray[np.void]]) -> None:
    for buffer in buffers:
        release(buffer)
    del _live_structs[address]


class _Owner:
    """Dies with its thread, and takes the buffers along."""


class ThreadStruct(threading.local):
    """A zeroed, page-aligned struct per thread. Its buffers are freed when the thread ends."""

    def __init__(self, struct: type[Struct]) -> None:
        memory = mmap.mmap(-1, struct.dtype.itemsize, flags=mmap.MAP_PRIVATE)
        self.fields = np.frombuffer(memory, struct.dtype)
        self.address = self.fields.ctypes.data
        self._buffers = [np.frombuffer(memory, Buffer.dtype, 1, offset) for offset in _buffer_offsets(struct.dtype)]
        self._words = np.frombuffer(memory, np.int64)
        self._capacities = np.array([buffer["capacity"].ctypes.data - self.address for buffer in self._buffers]) // 8
        self._owner, self._trims = _Owner(), 0
        release.address()  # a finaliser is no place to start compiling
        _live_structs[self.address] = self.fields
        weakref.finalize(self._owner, _release, self.address, self._buffers).atexit = False

    def trim(self) -> None:
        """Give back what a large image made grow. Otherwise every thread would end up with room for the largest."""
        if max(sizes := self._words[self._capacities].tolist()) <= _SMALL_BYTES:
            return
        self._trims += 1
        is_review = self._trims % _REVIEW_AFTER == 0
        for buffer, size in zip(self._buffers, sizes, strict=True) if is_review or max(sizes) > _KEPT_BYTES else ():
            if size > _KEPT_BYTES or (is_review and size > _SMALL_BYTES + 2 * buffer["most"].item()):
                release(buffer)
            if is_review:
                buffer["most"] = 0
