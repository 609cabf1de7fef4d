"""TRANSPOSE: crop, flip, and swap rows and columns, exactly.

Nothing is computed from the values, so pixels of any type are moved as their bytes. A flip is a negative stride.
"""

import numpy as np

from pixfeed.backends.cpu.rgb import load_triples, store_triples
from pixfeed.backends.cpu.scratch import Scratch, plane_count
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Sample, cast, itemsize
from pixfeed.native.moves import copy_rows
from pixfeed.native.picture import DONE, Picture
from pixfeed.native.vector import (
    Vector,
    joined,
    shuffler,
    transpose_tile,
    zip_high,
    zip_low,
)
from pixfeed.plan.table import Operation

_BAND = 64  # rows of the output that are made together, so that each cache line of the input is read once
_TRIPLES_SIDE = 8

# Pixels of three bytes are widened to four, and the two halves of a row of them go to the two parts of a vector.
_first_halves = shuffler([0, 1, 2, 3, 8, 9, 10, 11])
_second_halves = shuffler([4, 5, 6, 7, 12, 13, 14, 15])


@helper
def _transposed_squares(rows: Bytes, stride: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Four rows of eight pixels, as two squares side by side, each transposed."""
    row0 = load_triples(rows)
    row1 = load_triples(rows + stride)
    row2 = load_triples(rows + 2 * stride)
    row3 = load_triples(rows + 3 * stride)
    low02 = zip_low(row0, row2)
    low13 = zip_low(row1, row3)
    high02 = zip_high(row0, row2)
    high13 = zip_high(row1, row3)
    return zip_low(low02, low13), zip_high(low02, low13), zip_low(high02, high13), zip_high(high02, high13)


@helper
def _store_two_rows(out: Bytes, out_stride: int, upper: Vector, lower: Vector) -> None:
    """Write the two rows, four apart, that a row of the upper squares and one of the lower squares make."""
    both = joined(upper, lower)
    store_triples(out, _first_halves(both))
    store_triples(out + 4 * out_stride, _second_halves(both))


@helper
def _transpose_triples(out: Bytes, out_stride: int, source: Bytes, stride: int) -> None:
    """Transpose a tile of 8 x 8 pixels of three bytes."""
    upper = _transposed_squares(source, stride)
    lower = _transposed_squares(source + 4 * stride, stride)
    _store_two_rows(out, out_stride, upper[0], lower[0])
    _store_two_rows(out + out_stride, out_stride, upper[1], lower[1])
    _store_two_rows(out + 2 * out_stride, out_stride, upper[2], lower[2])
    _store_two_rows(out + 3 * out_stride, out_stride, upper[3], lower[3])


@routine
def _transpose_plane(
    out: Bytes, out_stride: int, source: Bytes, stride: int, height: int, width: int, size: int
) -> int:
    """Make `height` rows of `width` pixels of `size` bytes, each row from a column of the source."""
    tile_height = _TRIPLES_SIDE if size == 3 else 16 // size
    tile_width = _TRIPLES_SIDE if size == 3 else 2 * tile_height
    has_tiles = size == 3 or (size <= 4 and (stride | out_stride) % size == 0)
    if not (has_tiles and height >= tile_height and width >= tile_width):
        for left in range(0, width, _BAND):
            count = min(_BAND, width - left)
            for y in range(height):  # each pixel as a row
                copy_rows(
                    out + (y * out_stride + left * size), size, source + (left * stride + y * size), stride, count, size
                )
        return 0

    for band in range(0, height, _BAND):
        for left in range(0, width, tile_width):
            x = min(left, width - tile_width)  # the last tile overlaps its neighbour
            for top in range(band, min(band + _BAND, height), tile_height):
                y = min(top, height - tile_height)
                target = out + (y * out_stride + x * size)
                corner = source + (x * stride + y * size)
                if size == 3:
                    _transpose_triples(target, out_stride, corner, stride)
                elif size == 1:
                    transpose_tile(target, out_stride, corner, stride)
                elif size == 2:
                    transpose_tile(cast(target, np.uint16), out_stride // 2, cast(corner, np.uint16), stride // 2)
                else:
                    transpose_tile(cast(target, np.uint32), out_stride // 4, cast(corner, np.uint32), stride // 4)
    return 0


@routine
def transpose_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Crop, flip and transpose `source`, whose data is at `pixels`, into `target`."""
    y = operation.y
    x = operation.x
    element_bytes = itemsize(pixels)
    first_column = y.origin + y.direction * y.offset
    first_row = x.origin + x.direction * x.offset
    stride = x.direction * x.step * source.row_pitch * element_bytes
    out_stride = target.row_pitch * element_bytes
    out = target.data
    if y.direction * y.step < 0:  # write the output from its last row, so that the source is read forwards
        first_column -= y.size - 1
        out += (y.size - 1) * out_stride
        out_stride = -out_stride
    corner = pixels + (first_row * source.row_pitch + first_column * source.pixel_pitch)
    for plane in range(plane_count(target)):
        out_plane = out + plane * target.plane_pitch * element_bytes
        source_plane = cast(corner + plane * source.plane_pitch, np.uint8)
        _transpose_plane(
            out_plane, out_stride, source_plane, stride, y.size, x.size, source.pixel_pitch * element_bytes
        )
    return DONE
