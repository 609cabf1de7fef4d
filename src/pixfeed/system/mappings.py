"""Find the memory-mapped file that lies under a NumPy array."""

import mmap
import os
from typing import Any

import numpy as np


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
