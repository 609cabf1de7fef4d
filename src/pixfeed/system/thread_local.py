"""A struct of which each thread has its own, for the working memory of kernels."""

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

_SMALL_BYTES = 2 << 20  # a buffer up to this size is always kept
_LARGE_BYTES = 64 << 20  # one above this size goes back to the system after each use
_REVIEW_AFTER = 16  # pieces of work; a buffer between those sizes goes if they all used far less than it

# Python's exit clears the locals of daemon threads while they run. This keeps their memory, by its address.
_live_structs: dict[int, NDArray[np.void]] = {}
outlive_the_interpreter(_live_structs)


def _buffer_offsets(dtype: np.dtype[Any], start: int = 0) -> Iterator[int]:
    """The offset of every `Buffer` in a struct, however deep it lies in other structs and arrays of them."""
    if dtype == Buffer.dtype:
        yield start
    elif dtype.subdtype and dtype.base.fields:
        for number in range(dtype.shape[0]):
            yield from _buffer_offsets(dtype.base, start + number * dtype.base.itemsize)
    elif dtype.fields:
        for field, offset, *_ in dtype.fields.values():
            yield from _buffer_offsets(field, start + offset)


def _free_struct(address: int, buffers: list[NDArray[np.void]]) -> None:
    for buffer in buffers:
        if buffer["capacity"]:  # then `release` is linked already; a finaliser is no place to start compiling
            release(buffer)
    del _live_structs[address]


class _Owner:
    """An object that only one thread's locals refer to. It dies with that thread, and takes the buffers along."""


class ThreadStruct(threading.local):
    """A struct for each thread, page-aligned and zero at first. Its buffers are freed when the thread ends.

    `fields` is the calling thread's struct, as an array of one, and `address` is where it is.
    """

    def __init__(self, struct: type[Struct]) -> None:
        """As with any `threading.local`, this runs again on each thread's first use."""
        memory = mmap.mmap(-1, struct.dtype.itemsize, flags=mmap.MAP_PRIVATE)
        self.fields = np.frombuffer(memory, struct.dtype)
        self.address = self.fields.ctypes.data
        self._buffers = [np.frombuffer(memory, Buffer.dtype, 1, offset) for offset in _buffer_offsets(struct.dtype)]
        self._trim_count = 0

        # With these, `trim` reads every buffer's capacity in one step.
        self._words = np.frombuffer(memory, np.int64)
        capacity_offsets = [buffer["capacity"].ctypes.data - self.address for buffer in self._buffers]
        self._capacity_indices = np.array(capacity_offsets) // 8

        _live_structs[self.address] = self.fields
        self._owner = _Owner()
        finaliser = weakref.finalize(self._owner, _free_struct, self.address, self._buffers)
        finaliser.atexit = False

    def trim(self) -> None:
        """Give back the buffers that a large image made grow. Call it after each piece of work.

        Otherwise every thread would end up with enough memory for the largest image.
        """
        capacities = self._words[self._capacity_indices].tolist()
        largest = max(capacities)
        if largest <= _SMALL_BYTES:
            return
        self._trim_count += 1
        is_review = self._trim_count % _REVIEW_AFTER == 0
        if not is_review and largest <= _LARGE_BYTES:
            return
        for buffer, capacity in zip(self._buffers, capacities, strict=True):
            is_underused = is_review and capacity > _SMALL_BYTES + 2 * buffer["most"].item()
            if capacity > _LARGE_BYTES or is_underused:
                release(buffer)
            if is_review:
                buffer["most"] = 0
