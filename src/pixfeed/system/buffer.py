"""Scratch memory that kernels grow by themselves."""

import numpy as np

from pixfeed.native.compiler import brief_routine, routine
from pixfeed.native.memory import Bytes, Struct, cast
from pixfeed.system.libc import PAGE, map_guarded, unmap_guarded

_SMALLEST = 1 << 20  # untouched pages cost nothing


class Buffer(Struct):
    data: Bytes
    start: int
    capacity: int
    most: int  # asked for lately


@brief_routine
def release(buffer: Buffer) -> int:
    if buffer.capacity:
        unmap_guarded(buffer.start, buffer.capacity)
    buffer.capacity = 0
    return 0


@routine
def reserve(buffer: Buffer, size: int) -> int:
    """Point `buffer.data` at `size` bytes of unspecified content. False if there is no memory for them.

    The bytes end at a guard page (to within their 64-byte alignment), so an overrun stops the process and cannot
    corrupt it. That is also how the fuzz tests would see one.
    """
    if not 0 <= size < 1 << 46:
        return False
    size = (size + 63) & -64
    buffer.most = max(buffer.most, size)
    if size >= buffer.capacity:
        release(buffer)
        capacity = (size + size // 4 + _SMALLEST) & -PAGE
        buffer.start = map_guarded(capacity)
        if buffer.start == 0:
            return False
        buffer.capacity = capacity
    buffer.data = cast(buffer.start + buffer.capacity - size, np.uint8)
    return True
