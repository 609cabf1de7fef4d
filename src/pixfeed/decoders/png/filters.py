"""Undo the filter of one row of a PNG, which stores each byte as its difference from a prediction."""

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes
from pixfeed.native.vector import Vector, absolute, convert, load, splat, store, where_less

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
LAST_FILTER = _PAETH
_LANES = 8  # the most bytes in a pixel
VECTOR_BYTES = 32  # `unfilter` may read and write so many bytes past a row's end


@helper
def _paeth(left: Vector, above: Vector, corner: Vector) -> Vector:
    """Whichever of the three is nearest to `left + above - corner`, the earlier on a tie."""
    to_left = absolute(above - corner)
    to_above = absolute(left - corner)
    to_corner = absolute(left + (above - corner - corner))
    other = where_less(to_corner, to_above, corner, above)
    to_other = where_less(to_corner, to_above, to_corner, to_above)
    return where_less(to_other, to_left, other, left)


@routine
def unfilter(out: Bytes, previous: Bytes, row: Bytes, filter_type: int, size: int, pixel_bytes: int) -> int:
    """Write the first `size` plain bytes of a filtered row. `previous` is the plain row above it."""
    if filter_type == _NONE:
        for x in range(0, size, VECTOR_BYTES):
            store(out + x, load(row + x, VECTOR_BYTES))
    elif filter_type == _UP:
        for x in range(0, size, VECTOR_BYTES):
            store(out + x, load(row + x, VECTOR_BYTES) + load(previous + x, VECTOR_BYTES))
    else:
        # A pixel goes in eight lanes. Those past its own bytes make values that the next pixel overwrites.
        left = splat(0, np.int16, _LANES)
        corner = splat(0, np.int16, _LANES)
        for x in range(0, size, pixel_bytes):
            above = convert(load(previous + x, _LANES), np.int16)
            if filter_type == _SUB:
                prediction = left
            elif filter_type == _AVERAGE:
                prediction = (left + above) >> 1
            else:
                prediction = _paeth(left, above, corner)
            left = (convert(load(row + x, _LANES), np.int16) + prediction) & 255
            corner = above
            store(out + x, convert(left, np.uint8))
    return 0
