"""libjpeg's accurate integer inverse DCT, on 16-bit pairs.

A block is stored as four vectors, one for each pair of rows that the transform multiplies together, and its columns
are paired in the same way. So the first pass needs no shuffle, and the second needs few.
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

_RANK = np.argsort([0, 4, 2, 6, 1, 3, 5, 7])
ZIGZAG = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]))
PLACES = np.array([_RANK[row] // 2 * 16 + _RANK[column] * 2 + _RANK[row] % 2 for row, column in ZIGZAG])

# The weights of frequencies 0, 2, 4, 6 and 1, 3, 5, 7 in outputs 0 to 3. Outputs 7 to 4 subtract the odd ones.
EVEN = (8192, 10703, 8192, 4433), (8192, 4433, -8192, -10704), (8192, -4433, -8192, 10704), (8192, -10703, 8192, -4433)
ODD = (11363, 9633, 6437, 2260), (9633, -2259, -11362, -6436), (6437, -11362, 2261, 9633), (2260, -6436, 9633, -11363)

_even_pairs = shuffler([0, 2, 8, 10, 4, 6, 12, 14])
_odd_pairs = shuffler([1, 3, 9, 11, 5, 7, 13, 15])
_low_halves = shuffler([0, 1, 2, 3, 8, 9, 10, 11])
_high_halves = shuffler([4, 5, 6, 7, 12, 13, 14, 15])
_transpose_quarters = shuffler(np.arange(32).reshape(2, 4, 4).transpose(0, 2, 1).ravel().tolist())


@helper
def _transform(v04: Vector, v26: Vector, v13: Vector, v57: Vector, rounding: int, shift: int) -> tuple[Vector, ...]:
    """One pass. Its outputs come packed two to a vector: 0 and 1, 2 and 3, 4 and 5, 6 and 7."""
    sum04 = dot_pairs(v04, EVEN[0][0], EVEN[0][2]) + rounding
    difference04 = dot_pairs(v04, EVEN[1][0], EVEN[1][2]) + rounding
    outer, inner = dot_pairs(v26, EVEN[0][1], EVEN[0][3]), dot_pairs(v26, EVEN[1][1], EVEN[1][3])
    even0, even1, even2, even3 = sum04 + outer, difference04 + inner, difference04 - inner, sum04 - outer
    odd0 = dot_pairs(v13, ODD[0][0], ODD[0][1]) + dot_pairs(v57, ODD[0][2], ODD[0][3])
    odd1 = dot_pairs(v13, ODD[1][0], ODD[1][1]) + dot_pairs(v57, ODD[1][2], ODD[1][3])
    odd2 = dot_pairs(v13, ODD[2][0], ODD[2][1]) + dot_pairs(v57, ODD[2][2], ODD[2][3])
    odd3 = dot_pairs(v13, ODD[3][0], ODD[3][1]) + dot_pairs(v57, ODD[3][2], ODD[3][3])
    return (
        pack(even0 + odd0 >> shift, even1 + odd1 >> shift),
        pack(even2 + odd2 >> shift, even3 + odd3 >> shift),
        pack(even3 - odd3 >> shift, even2 - odd2 >> shift),
        pack(even1 - odd1 >> shift, even0 - odd0 >> shift),
    )


@helper
def _dequantise(block: Pointer[np.int16], quant: Pointer[np.int16], first: int) -> Vector:
    return load(block + first, 16) * load(quant + first, 16)


@helper
def _regroup(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    left, right = reinterpret(first, np.int32), reinterpret(second, np.int32)
    return _even_pairs(left, right), _odd_pairs(left, right)


@helper
def _store_rows(rows: Vector, out: Bytes, pitch: int) -> None:
    words = reinterpret(rows, np.int64)
    cast(out, np.int64)[0] = lane(words, 0)
    cast(out + pitch, np.int64)[0] = lane(words, 1)
    cast(out + 4 * pitch, np.int64)[0] = lane(words, 2)
    cast(out + 5 * pitch, np.int64)[0] = lane(words, 3)


@helper
def transform_columns(block: Pointer[np.int16], quant: Pointer[np.int16]) -> Vector:
    """The first pass, in place. Returns magnitudes for `could_overflow`, which may be ORed."""
    v04, v26 = _dequantise(block, quant, 0), _dequantise(block, quant, 16)
    v13, v57 = _dequantise(block, quant, 32), _dequantise(block, quant, 48)
    rows01, rows23, rows45, rows67 = _transform(v04, v26, v13, v57, 1 << 10, 11)
    top_even, top_odd = _regroup(rows01, rows23)
    bottom_even, bottom_odd = _regroup(rows45, rows67)
    store(block, _low_halves(top_even, bottom_even))
    store(block + 16, _low_halves(top_odd, bottom_odd))
    store(block + 32, _high_halves(top_even, bottom_even))
    store(block + 48, _high_halves(top_odd, bottom_odd))
    return absolute(rows01) | absolute(rows23) | absolute(rows45) | absolute(rows67)


@helper
def transform_rows(block: Pointer[np.int16], out: Bytes, pitch: int) -> None:
    """The second pass: write the block's 8 x 8 samples, and clear it."""
    v04, v26, v13, v57 = load(block, 16), load(block + 16, 16), load(block + 32, 16), load(block + 48, 16)
    store(block, splat(0, np.int16, 64))
    columns01, columns23, columns45, columns67 = _transform(v04, v26, v13, v57, (1 << 17) + (128 << 18), 18)
    left = reinterpret(_transpose_quarters(pack(columns01, columns23)), np.int32)
    right = reinterpret(_transpose_quarters(pack(columns45, columns67)), np.int32)
    _store_rows(zip_low(left, right), out, pitch)
    _store_rows(zip_high(left, right), out + 2 * pitch, pitch)


@helper
def could_overflow(magnitudes: Vector) -> bool:
    """libjpeg-turbo adds two first-pass values in 16 bits. A real picture's stay near a quarter of the safe range."""
    return bool(matches(magnitudes >> 14, 0) != 0xFFFF)
