"""Memory for batches, files and plans. Fresh pages cost a fifth of an image's time, so memory is reused.

Nobody has to give an array back. Its *block* of memory returns to the pool by itself, when the last array or tensor
that uses it has gone.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.system.machine import free_memory

_CHECKED_FROM = 1 << 30  # before a larger array is made, we ask whether there is memory for it
_ALIGNMENT = 64
_BYTE = np.dtype(np.uint8)
_SMALLEST_REUSED = 1 << 16  # below this, the allocator is quick enough
_MOST_WASTE = 4  # a block serves an array that is down to this many times smaller
_SPARE_BYTES = 64 << 20  # all the small batches that are in the making, since those come back together when a pass ends


class _Lease:
    """What a batch, and every view or tensor made from it, refers to. When it dies, its block is free."""

    def __init__(self, block: NDArray[np.uint8], size: int, give_back: Callable[[NDArray[np.uint8]], None]) -> None:
        self._block = block
        self._give_back = give_back
        start = (block.ctypes.data + _ALIGNMENT - 1) & -_ALIGNMENT
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (start, False)}

    def __del__(self) -> None:
        self._give_back(self._block)


class Pool:
    """A pool of blocks. It keeps `spare` unused ones, or more if together they have at most `_SPARE_BYTES`.

    It takes no lock, since the garbage collector may end a lease at any moment. Each dict operation is atomic.
    """

    def __init__(self, spare: int) -> None:
        self._spare_blocks = spare
        self._spare_bytes = _SPARE_BYTES  # at exit, a lease may outlive the module's names
        self._free: dict[int, NDArray[np.uint8]] = {}  # by id, oldest first

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """An array with any content, as from `np.empty`. Raises MemoryError if a huge one would not fit."""
        size = math.prod(shape) * dtype.itemsize
        if size < _SMALLEST_REUSED:
            return np.empty(shape, dtype)
        if size > _CHECKED_FROM:  # the system would grant it in any case, and kill the process later
            free = free_memory()
            if size > free:
                need = f"a batch of shape {shape} needs {size / 1e9:,.1f} GB"
                raise MemoryError(f"{need}, and {free / 1e9:,.1f} GB is free")
        lease = _Lease(self._take(size + _ALIGNMENT), size, self._give_back)
        return np.asarray(lease).view(dtype).reshape(shape)

    def zeros(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        """A row of zeros, as from `np.zeros`."""
        size = count * dtype.itemsize
        if size < _SMALLEST_REUSED:
            return np.zeros(count, dtype)
        memory = self.empty((size,), _BYTE)
        memory.fill(0)
        return np.frombuffer(memory, dtype)

    def stacked(self, rows: Sequence[Any], count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        """As `np.stack`, for contiguous rows of `count` structs, which that would copy a field at a time."""
        size = len(rows) * count * dtype.itemsize
        memory: Any
        if size < _SMALLEST_REUSED:
            memory = bytearray().join(rows)
        else:
            memory = np.concatenate([np.frombuffer(row, _BYTE) for row in rows], out=self.empty((size,), _BYTE))
        return np.frombuffer(memory, dtype).reshape(len(rows), count)

    def clear(self) -> None:
        """Let go of the blocks that are not in use."""
        self._free.clear()

    def _take(self, size: int) -> NDArray[np.uint8]:
        """The smallest of the latest free blocks that suits, or else a new one."""
        newest_first = list(self._free.values())[::-1]
        latest = newest_first[: self._spare_blocks]  # the likeliest to be in cache
        suitable = [block for block in latest if size <= len(block) <= _MOST_WASTE * size]
        for block in sorted(suitable, key=len):
            if self._free.pop(id(block), None) is not None:  # unless another thread was quicker
                return block
        return np.empty(size, np.uint8)

    def _give_back(self, block: NDArray[np.uint8]) -> None:
        """Add a block to the free ones, and drop the oldest while there are too many."""
        self._free[id(block)] = block
        while True:
            blocks = list(self._free.values())
            if len(blocks) <= self._spare_blocks or sum(map(len, blocks)) <= self._spare_bytes:
                return
            self._free.pop(id(blocks[0]), None)


# For the tables that are made to plan a span. Those of small images outweigh the images, and each span makes them anew.
TABLES = Pool(12)
