"""The sizes by which kernels lay out their memory."""

from pixfeed.native.compiler import helper

FLOAT_BYTES = 4
DOUBLE_BYTES = 8
INT_BYTES = 8  # in an element of `Ints`
CACHE_LINE = 64  # bytes
BYTE_VALUES = 256


@helper
def aligned(size: int, alignment: int) -> int:
    """`size`, rounded up to a multiple of a power of two."""
    return (size + alignment - 1) & -alignment
