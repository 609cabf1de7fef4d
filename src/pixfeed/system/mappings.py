"""Memory maps: make one of plain memory, and find the file that lies under a NumPy array."""

import mmap
import os
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HUGE_FROM = 16 << 20  # a mapping of this many bytes asks for huge pages
_MADV_WIPEONFORK = 18  # Linux's; Python has no name for it


def private_memory(size: int) -> NDArray[np.uint8]:
    """Bytes that go straight back to the system when they are dropped. Raises OSError if there are none.

    On Linux a forked child gets zeros in their place, so that it does not keep them in use.
    """
    mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if sys.platform == "linux":
        for advice in (_MADV_WIPEONFORK, mmap.MADV_HUGEPAGE if size >= _HUGE_FROM else mmap.MADV_NORMAL):
            with suppress(OSError):  # an old kernel
                mapping.madvise(advice)
    return np.frombuffer(mapping, np.uint8)


def mapping_under(value: Any) -> "np.memmap[Any, Any] | None":
    """The whole memory map that `value` is a view of.

    It is None for anything but an array, for an array in ordinary memory, and for one whose file has no name or has
    been deleted.
    """
    while isinstance(value, np.ndarray):
        # A slice of a memmap is a memmap too. Only the whole one has the system's mapping as its base.
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap):
            if value.filename and os.path.exists(value.filename):
                return value
            return None
        value = value.base
    return None
