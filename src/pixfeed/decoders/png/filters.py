"""Undo the filters of a PNG's rows, which store each byte as its difference from a prediction.

A prediction needs the pixel to the left and those above, so a row is one long chain. Here a *band* of 32 rows is worked
on at once, with a lane for each, and each row one pixel behind the row above. A vector is then a slanting *column*, and
all that it needs is in the column one pixel before it.
"""

from typing import Annotated

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, clear
from pixfeed.native.vector import Vector, load, ramp, shuffler, splat, store, transpose_tile, where_less

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
LAST_FILTER = _PAETH
BAND_ROWS = 32
STRIP = 32  # columns that are transposed at once
_TILE = 16  # `transpose_tile` takes a strip in two
_KEPT_COLUMNS = 2 * STRIP
_MOST_PIXEL_BYTES = 8
_CACHE_LINE = 64

_moved_down = shuffler([2 * BAND_ROWS - 1, *range(BAND_ROWS - 1)])


class Band(Struct):
    """The latest columns of a band. Each is at its number modulo _KEPT_COLUMNS."""

    columns: Annotated[Bytes, _KEPT_COLUMNS * BAND_ROWS]
    aboves: Annotated[Bytes, _KEPT_COLUMNS * BAND_ROWS]  # the bytes above theirs
    filter_types: Annotated[Bytes, BAND_ROWS]


@helper
def _column_count(size: int, pixel_bytes: int) -> int:
    return (size + (BAND_ROWS - 1) * pixel_bytes + STRIP - 1) & -STRIP


@helper
def plain_stride(size: int, pixel_bytes: int) -> int:
    """How far apart plain rows of `size` bytes must be. An odd number of cache lines spreads them over the cache."""
    return ((_column_count(size, pixel_bytes) + _CACHE_LINE - 1) & -_CACHE_LINE) | _CACHE_LINE


@helper
def _excess(value: Vector, other: Vector) -> Vector:
    """How much greater the first is, or 0."""
    return where_less(other, value, value, other) - other


@helper
def _paeth(left: Vector, above: Vector, corner: Vector) -> Vector:
    """Whichever of the three is nearest to `left + above - corner`, the earlier on a tie.

    That is the corner if it lies in the middle third between the other two, and else the one that is farther from it.
    """
    low = where_less(left, above, left, above)
    high = where_less(left, above, above, left)
    to_low = _excess(corner, low)
    to_high = _excess(high, corner)
    unless_high = where_less(_excess(to_low, to_high), to_high, corner, low)
    return where_less(_excess(to_high, to_low), to_low, unless_high, high)


@helper
def _column_at(number: int) -> int:
    return (number & (_KEPT_COLUMNS - 1)) * BAND_ROWS


@routine
def _unfilter_columns(
    band: Band, plain: Bytes, plain_stride: int, rows: Bytes, stride: int, size: int, pixel_bytes: int
) -> int:
    """Unfilter a whole band, whatever its filters."""
    filter_types = load(band.filter_types, BAND_ROWS)
    zeros = splat(0, np.uint8, BAND_ROWS)
    ones = zeros + 255
    # The other filters are Paeth's with zeros for the neighbours that they do not use.
    uses_corner = where_less(filter_types, _PAETH, zeros, ones)
    uses_left = where_less(filter_types ^ _SUB, 1, ones, uses_corner)
    uses_above = where_less(filter_types ^ _UP, 1, ones, uses_corner)
    first_columns = ramp(np.uint8, BAND_ROWS) * pixel_bytes
    row_above = plain - plain_stride
    clear(band.columns + _column_at(-_MOST_PIXEL_BYTES), _MOST_PIXEL_BYTES * BAND_ROWS)
    clear(band.aboves + _column_at(-_MOST_PIXEL_BYTES), _MOST_PIXEL_BYTES * BAND_ROWS)

    for start in range(0, _column_count(size, pixel_bytes), STRIP):
        strip = band.columns + _column_at(start)
        for tile in range(0, STRIP, _TILE):
            transpose_tile(strip + tile * BAND_ROWS, BAND_ROWS, rows + (1 + start + tile), stride - pixel_bytes)
        for x in range(start, min(start + STRIP, (BAND_ROWS - 1) * pixel_bytes)):  # some rows have not started yet
            column = band.columns + _column_at(x)
            store(column, where_less(zeros + x, first_columns, zeros, load(column, BAND_ROWS)))

        for x in range(start, start + STRIP):
            left = load(band.columns + _column_at(x - pixel_bytes), BAND_ROWS)
            corner = load(band.aboves + _column_at(x - pixel_bytes), BAND_ROWS)
            above = _moved_down(left, splat(row_above[x], np.uint8, BAND_ROWS))
            average = (left & above) + ((left ^ above) >> 1)
            nearest = _paeth(left & uses_left, above & uses_above, corner & uses_corner)
            prediction = where_less(filter_types ^ _AVERAGE, 1, average, nearest)
            column = band.columns + _column_at(x)
            store(column, load(column, BAND_ROWS) + prediction)
            store(band.aboves + _column_at(x), above)

        slant = plain_stride - pixel_bytes
        for tile in range(0, BAND_ROWS, _TILE):
            transpose_tile(plain + (tile * slant + start), slant, strip + tile, BAND_ROWS)
    return 0


@helper
def unfilter_band(
    band: Band, plain: Bytes, plain_stride: int, rows: Bytes, stride: int, count: int, size: int, pixel_bytes: int
) -> None:
    """Write the first `size` plain bytes of `count` filtered rows, under the plain row that lies before `plain`.

    It may read a whole band of rows and a strip more, and write a whole band.
    """
    needs_left = False
    for y in range(count):
        filter_type = rows[y * stride]
        band.filter_types[y] = filter_type
        needs_left |= filter_type != _NONE and filter_type != _UP
    if needs_left:
        _unfilter_columns(band, plain, plain_stride, rows, stride, size, pixel_bytes)
        return
    for y in range(count):
        out = plain + y * plain_stride
        row = rows + (y * stride + 1)
        uses_above = 255 if band.filter_types[y] == _UP else 0
        for x in range(0, size, STRIP):
            store(out + x, load(row + x, STRIP) + (load(out + (x - plain_stride), STRIP) & uses_above))
