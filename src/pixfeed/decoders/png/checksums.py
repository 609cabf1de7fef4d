"""The two checksums in a PNG: the CRC-32 of each chunk, and the Adler-32 of the inflated bytes."""

import zlib

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, cast, clear
from pixfeed.native.vector import Vector, convert, dot_pairs, lane, load, ramp, splat, store

_VECTOR = 32  # bytes
_ALL_ONES = 0xFFFFFFFF

# The CRC's polynomial divides x**300 + x**155 + x**117 + x**89 + 1, and so its eighth power, in which each term is a
# whole byte. Dividing by that first takes only XORs of bytes that lie far apart, and leaves about 300 for the tables.
_DEGREE = 300
_LAGS = (_DEGREE - 155, _DEGREE - 117, _DEGREE - 89, _DEGREE)
CRC_SCRATCH_BYTES = _DEGREE + 2 * _VECTOR  # more than the bytes that are checked

# Row n has what each byte adds to the CRC if n more follow it.
_CRC_TABLES = np.array(
    [[zlib.crc32(bytes([byte]) + bytes(after), _ALL_ONES) ^ _ALL_ONES for byte in range(256)] for after in range(8)],
    np.uint32,
).ravel()

FIRST_ADLER = 1
_MODULUS = 65521
_ADLER_PIECE = 1 << 15  # its sums fit 32 bits
_SUMS = _VECTOR // 2  # of pairs of bytes


@helper
def _reduced(data: Bytes, quotient: Bytes) -> Vector:
    first, second, third, fourth = _LAGS
    far_terms = load(quotient - third, _VECTOR) ^ load(quotient - fourth, _VECTOR)
    return load(data, _VECTOR) ^ far_terms ^ load(quotient - second, _VECTOR) ^ load(quotient - first, _VECTOR)


@helper
def _crc_by_tables(crc: int, data: Bytes, size: int) -> int:
    for at in range(0, size - 7, 8):
        word = cast(data + at, np.int64)[0] ^ crc
        crc = 0
        for place in range(8):
            crc ^= _CRC_TABLES[256 * (7 - place) + ((word >> (8 * place)) & 255)]
    for at in range(size & -8, size):
        crc = _CRC_TABLES[(crc ^ data[at]) & 255] ^ (crc >> 8)
    return crc


@routine
def crc32(data: Bytes, size: int, scratch: Bytes) -> int:
    """The CRC of some bytes. `scratch` must have CRC_SCRATCH_BYTES more than they."""
    if size < 2 * _DEGREE:
        return _crc_by_tables(_ALL_ONES, data, size) ^ _ALL_ONES
    remainder_size = (_DEGREE + _VECTOR - 1) & -_VECTOR
    quotient_size = size - remainder_size
    quotient = scratch + _DEGREE
    clear(scratch, _DEGREE)
    cast(scratch, np.uint32)[0] = _ALL_ONES  # which inverts the first four bytes, as a CRC does
    for at in range(0, quotient_size, _VECTOR):
        store(quotient + at, _reduced(data + at, quotient + at))
    clear(quotient + quotient_size, remainder_size)

    # Each vector of the remainder replaces the oldest bytes of the quotient, which it is the last to need.
    remainder = quotient + (quotient_size - _DEGREE)
    for at in range(quotient_size, size, _VECTOR):
        store(quotient + (at - _DEGREE), _reduced(data + at, quotient + at))
    return _crc_by_tables(0, remainder, remainder_size) ^ _ALL_ONES


@helper
def _total(sums: Vector) -> int:
    total = 0
    for number in range(_SUMS):
        total += lane(sums, number)
    return total


@routine
def adler32(adler: int, data: Bytes, size: int) -> int:
    """Carry a checksum on over more bytes. Its halves are their sum, and the sum of that after each byte."""
    low = adler & 0xFFFF
    high = adler >> 16
    weights = splat(_VECTOR, np.int16, _VECTOR) - ramp(np.int16, _VECTOR)
    whole_size = size & -_VECTOR
    for start in range(0, whole_size, _ADLER_PIECE):
        end = min(start + _ADLER_PIECE, whole_size)
        sums = splat(0, np.int32, _SUMS)
        earlier_sums = sums
        weighted_sums = sums
        for at in range(start, end, _VECTOR):
            values = convert(load(data + at, _VECTOR), np.int16)
            earlier_sums += sums
            sums += dot_pairs(values, 1, 1)
            weighted_sums += dot_pairs(values, weights)
        high = (high + low * (end - start) + _VECTOR * _total(earlier_sums) + _total(weighted_sums)) % _MODULUS
        low = (low + _total(sums)) % _MODULUS
    for at in range(whole_size, size):
        low += data[at]
        high += low
    return (low % _MODULUS) | ((high % _MODULUS) << 16)
