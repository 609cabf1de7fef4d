"""Scratch memory that kernels grow by themselves.

A kernel calls `reserve` before each use of a buffer. That is nearly free once the buffer is large enough, so a thread
that keeps its buffers soon stops allocating.
"""

import numpy as np

from pixfeed.native.compiler import brief_routine, routine
from pixfeed.native.memory import Bytes, Struct, cast
from pixfeed.system.libc import PAGE, map_guarded, unmap_guarded

_ALIGNMENT = 64
_EXTRA_BYTES = 1 << 20  # in every mapping, so that it seldom has to grow; untouched pages cost nothing
_TOO_LARGE = 1 << 46


class Buffer(Struct):
    """A mapping of memory, and the part of it that is in use. One that is all zeros is empty."""

    data: Bytes  # the bytes that were last reserved, at the end of the mapping
    start: int  # the mapping's address
    capacity: int  # and its size
    most: int  # the largest size that has been reserved lately


@brief_routine
def release(buffer: Buffer) -> int:
    """Give a buffer's memory back to the system. It can be reserved again."""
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
    if not 0 <= size < _TOO_LARGE:
        return False
    size = (size + (_ALIGNMENT - 1)) & -_ALIGNMENT
    buffer.most = max(buffer.most, size)
    if size >= buffer.capacity:
        release(buffer)
        capacity = (size + size // 4 + _EXTRA_BYTES) & -PAGE
        buffer.start = map_guarded(capacity)
        if buffer.start == 0:
            return False
        buffer.capacity = capacity
    buffer.data = cast(buffer.start + buffer.capacity - size, np.uint8)
    return True
