"""libjpeg's accurate integer inverse DCT, which turns a block's 64 coefficients into 8 x 8 samples.

It is two passes of the same transform of eight values, first down the columns and then along the rows. Each output is a
weighted sum of the eight frequencies, and `dot_pairs` multiplies and adds two 16-bit values at once. So a block is
stored as four vectors, one for each pair of rows that are summed together: 0 and 4, 2 and 6, 1 and 3, 5 and 7. Its
columns are in that order too. The first pass then needs no shuffle, and the second needs few.
"""

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, Pointer, cast
from pixfeed.native.vector import (
    Vector,
    absolute,
    dot_pairs,
    lane,
    load,
    matches,
    pack,
    reinterpret,
    shuffler,
    splat,
    store,
    zip_high,
    zip_low,
)

_STORED_ORDER = [0, 4, 2, 6, 1, 3, 5, 7]


def _zigzag_order(cell: tuple[int, ...]) -> tuple[int, int]:
    """A key that sorts cells by diagonal, going up the even diagonals and down the odd ones."""
    row, column = cell
    diagonal = row + column
    return diagonal, row if diagonal % 2 else column


def _stored_index(row: int, column: int) -> int:
    """Where a coefficient is among the 64 of a stored block."""
    vector, side_of_pair = divmod(_STORED_ORDER.index(row), 2)
    return 16 * vector + 2 * _STORED_ORDER.index(column) + side_of_pair


ZIGZAG = sorted(np.ndindex(8, 8), key=_zigzag_order)  # the row and column of each place
INDEX_OF_PLACE = np.array([_stored_index(row, column) for row, column in ZIGZAG])

# The weights, times 2**13, with a row for each of outputs 0 to 3. Outputs 7 to 4 subtract the odd frequencies instead.
EVEN = (  # of frequencies 0, 2, 4 and 6
    (8192, 10703, 8192, 4433),
    (8192, 4433, -8192, -10704),
    (8192, -4433, -8192, 10704),
    (8192, -10703, 8192, -4433),
)
ODD = (  # of frequencies 1, 3, 5 and 7
    (11363, 9633, 6437, 2260),
    (9633, -2259, -11362, -6436),
    (6437, -11362, 2261, 9633),
    (2260, -6436, 9633, -11363),
)

# What each pass adds to its sums, and the bits that it then drops. The second also moves the samples up by 128.
COLUMN_SHIFT = 11
COLUMN_ROUNDING = 1 << (COLUMN_SHIFT - 1)
ROW_SHIFT = 18
ROW_ROUNDING = (1 << (ROW_SHIFT - 1)) + (128 << ROW_SHIFT)
SAFE_BITS = 14  # two results of the first pass that have no more than these can be added in an int16

_even_pairs = shuffler([0, 2, 8, 10, 4, 6, 12, 14])
_odd_pairs = shuffler([1, 3, 9, 11, 5, 7, 13, 15])
_low_halves = shuffler([0, 1, 2, 3, 8, 9, 10, 11])
_high_halves = shuffler([4, 5, 6, 7, 12, 13, 14, 15])
_transpose_quarters = shuffler(np.arange(32).reshape(2, 4, 4).transpose(0, 2, 1).ravel().tolist())


@helper
def _transform(in04: Vector, in26: Vector, in13: Vector, in57: Vector, rounding: int, shift: int) -> tuple[Vector, ...]:
    """One pass over eight lines. `in04` has each line's frequencies 0 and 4, and so on.

    The outputs come packed two to a vector: 0 and 1, 2 and 3, 4 and 5, 6 and 7.
    """
    sum04 = dot_pairs(in04, EVEN[0][0], EVEN[0][2]) + rounding
    difference04 = dot_pairs(in04, EVEN[1][0], EVEN[1][2]) + rounding
    outer26 = dot_pairs(in26, EVEN[0][1], EVEN[0][3])
    inner26 = dot_pairs(in26, EVEN[1][1], EVEN[1][3])
    even0 = sum04 + outer26
    even1 = difference04 + inner26
    even2 = difference04 - inner26
    even3 = sum04 - outer26
    odd0 = dot_pairs(in13, ODD[0][0], ODD[0][1]) + dot_pairs(in57, ODD[0][2], ODD[0][3])
    odd1 = dot_pairs(in13, ODD[1][0], ODD[1][1]) + dot_pairs(in57, ODD[1][2], ODD[1][3])
    odd2 = dot_pairs(in13, ODD[2][0], ODD[2][1]) + dot_pairs(in57, ODD[2][2], ODD[2][3])
    odd3 = dot_pairs(in13, ODD[3][0], ODD[3][1]) + dot_pairs(in57, ODD[3][2], ODD[3][3])
    return (
        pack((even0 + odd0) >> shift, (even1 + odd1) >> shift),
        pack((even2 + odd2) >> shift, (even3 + odd3) >> shift),
        pack((even3 - odd3) >> shift, (even2 - odd2) >> shift),
        pack((even1 - odd1) >> shift, (even0 - odd0) >> shift),
    )


@helper
def _dequantise(block: Pointer[np.int16], quant: Pointer[np.int16], first: int) -> Vector:
    return load(block + first, 16) * load(quant + first, 16)


@helper
def _regroup(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """From four rows, their pairs of columns (0, 4) and (1, 3); and their pairs (2, 6) and (5, 7)."""
    first_pairs = reinterpret(first, np.int32)
    second_pairs = reinterpret(second, np.int32)
    return _even_pairs(first_pairs, second_pairs), _odd_pairs(first_pairs, second_pairs)


@helper
def _store_rows(rows: Vector, out: Bytes, pitch: int) -> None:
    """Write four rows of eight samples as rows 0, 1, 4 and 5 from `out`."""
    words = reinterpret(rows, np.int64)
    cast(out, np.int64)[0] = lane(words, 0)
    cast(out + pitch, np.int64)[0] = lane(words, 1)
    cast(out + 4 * pitch, np.int64)[0] = lane(words, 2)
    cast(out + 5 * pitch, np.int64)[0] = lane(words, 3)


@helper
def transform_columns(block: Pointer[np.int16], quant: Pointer[np.int16]) -> Vector:
    """The first pass, in place. Returns magnitudes for `could_overflow`; those of several blocks may be ORed."""
    in04 = _dequantise(block, quant, 0)
    in26 = _dequantise(block, quant, 16)
    in13 = _dequantise(block, quant, 32)
    in57 = _dequantise(block, quant, 48)
    rows01, rows23, rows45, rows67 = _transform(in04, in26, in13, in57, COLUMN_ROUNDING, COLUMN_SHIFT)
    top_even, top_odd = _regroup(rows01, rows23)
    bottom_even, bottom_odd = _regroup(rows45, rows67)
    store(block, _low_halves(top_even, bottom_even))
    store(block + 16, _low_halves(top_odd, bottom_odd))
    store(block + 32, _high_halves(top_even, bottom_even))
    store(block + 48, _high_halves(top_odd, bottom_odd))
    return absolute(rows01) | absolute(rows23) | absolute(rows45) | absolute(rows67)


@helper
def transform_rows(block: Pointer[np.int16], out: Bytes, pitch: int) -> None:
    """The second pass: write the block's 8 x 8 samples to `out`, and clear the block."""
    in04 = load(block, 16)
    in26 = load(block + 16, 16)
    in13 = load(block + 32, 16)
    in57 = load(block + 48, 16)
    store(block, splat(0, np.int16, 64))
    columns01, columns23, columns45, columns67 = _transform(in04, in26, in13, in57, ROW_ROUNDING, ROW_SHIFT)
    left = reinterpret(_transpose_quarters(pack(columns01, columns23)), np.int32)
    right = reinterpret(_transpose_quarters(pack(columns45, columns67)), np.int32)
    _store_rows(zip_low(left, right), out, pitch)
    _store_rows(zip_high(left, right), out + 2 * pitch, pitch)


@helper
def could_overflow(magnitudes: Vector) -> bool:
    """Whether libjpeg-turbo's result might depend on an overflow, which we leave to Pillow to reproduce.

    It adds two results of the first pass in 16 bits. A real picture's stay near a quarter of the safe range.
    """
    safe_lanes = matches(magnitudes >> SAFE_BITS, 0)  # a bit for each of the sixteen
    return bool(safe_lanes != 0xFFFF)
