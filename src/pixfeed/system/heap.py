"""Give the C heap's free pages back to the system."""

import ctypes

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it


def trim_heaps() -> None:
    """Each thread's heap would otherwise keep its freed pages for good. A call takes a few milliseconds."""
    if _malloc_trim:
        _malloc_trim(ctypes.c_size_t(0))
