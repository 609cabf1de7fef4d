"""Memory for batches and files. Fresh pages cost a fifth of an image's time, so it is reused once it is let go of."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.system.machine import free_memory

_WORTH_ASKING = 1 << 30
_ALIGNMENT = 64
_SMALLEST_REUSED = 1 << 16  # below this, the allocator is quick enough
_SPARE_BYTES = 64 << 20  # all the small batches that are in the making, since those come back together when a pass ends


class _Lease:
    """What a batch, and every view or tensor made from it, refers to. When it dies, the block is free."""

    def __init__(self, block: NDArray[np.uint8], size: int, give_back: Callable[[NDArray[np.uint8]], None]) -> None:
        self._block, self._give_back = block, give_back
        start = -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (start, False)}

    def __del__(self) -> None:
        self._give_back(self._block)


class Pool:
    """A pool of blocks. It keeps `spare` unused ones, or `_SPARE_BYTES` of small ones.

    It takes no lock, since the garbage collector may end a lease at any moment. Each dict operation is atomic.
    """

    def __init__(self, spare: int) -> None:
        self._spare, self._spare_bytes = spare, _SPARE_BYTES  # at exit, a lease may outlive the module's names
        self._free: dict[int, NDArray[np.uint8]] = {}  # by id, oldest first

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        if size > _WORTH_ASKING and size > (free := free_memory()):  # the system would grant it, and kill us later
            raise MemoryError(f"a batch of shape {shape} needs {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free")
        if size < _SMALLEST_REUSED:
            return np.empty(shape, dtype)
        return np.asarray(_Lease(self._take(size + _ALIGNMENT), size, self._give_back)).view(dtype).reshape(shape)

    def clear(self) -> None:
        self._free.clear()

    def _take(self, size: int) -> NDArray[np.uint8]:
        latest = list(self._free.values())[: -self._spare - 1 : -1]  # the likeliest to be in cache
        for block in sorted((block for block in latest if size <= len(block) <= 4 * size), key=len):
            if self._free.pop(id(block), None) is not None:  # unless another thread was quicker
                return block
        return np.empty(size, np.uint8)

    def _give_back(self, block: NDArray[np.uint8]) -> None:
        self._free[id(block)] = block
        while len(blocks := list(self._free.values())) > self._spare and sum(map(len, blocks)) > self._spare_bytes:
            self._free.pop(id(blocks[0]), None)
