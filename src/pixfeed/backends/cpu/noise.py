"""The kernels that add noise and that erase a rectangle.

A value's noise is a hash of the row's key and the value's own place, so it does not depend on crops or layout.
"""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, row_of, whole_vectors, write_line
from pixfeed.backends.cpu.scratch import Scratch, write_fill
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import log2
from pixfeed.native.memory import Floats, Pointer, Sample, cast, clear, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, load, ramp, reinterpret, square_root, store
from pixfeed.plan.operations.noise import ERASE_OPERATION, NOISE_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_NOISE = NOISE_OPERATION.positions()
_ERASE = ERASE_OPERATION.positions()  # which start with the same ones

HASH_FACTORS = (0x7FEB352D, 0x846CA68B)
KEY_SHIFT = 8  # that moves a key of 24 bits to the top of 32
UNIFORM_BITS = 24  # that a float32 holds
_SIGN_BIT = 0x80000000
_OTHER_BITS = 0x7FFFFFFF
_MINUS_TWO_LN_2 = -1.3862944

# The coefficients of Abramowitz and Stegun's formula 26.2.23, for the inverse of the normal distribution.
INVERSE_NORMAL = (2.515517, 0.802853, 0.010328, 1.432788, 0.189269, 0.001308)
_C0, _C1, _C2, _D1, _D2, _D3 = INVERSE_NORMAL


@helper
def _hash(bits: Vector) -> Vector:
    bits = (bits ^ (bits >> 16)) * HASH_FACTORS[0]
    bits = (bits ^ (bits >> 15)) * HASH_FACTORS[1]
    return bits ^ (bits >> 16)


@helper
def first_place(operation: Operation, source: Picture, plane: int, y: int, x: int) -> int:
    """A value's *place*: its number in what the operation sees, if that were interleaved."""
    return (y * operation.x.length + x) * source.channels + plane


@helper
def random_bits(places: Vector, upper_key: float, lower_key: float) -> Vector:
    """32 random bits for the values at these places."""
    return _hash(_hash(places + (int(upper_key) << KEY_SHIFT)) ^ int(lower_key))


@helper
def uniform(bits: Vector) -> Vector:
    """Uniform numbers in [0, 1) from random bits."""
    return convert(reinterpret(bits >> (32 - UNIFORM_BITS), np.int32), np.float32) * 2.0**-UNIFORM_BITS


@helper
def normal(bits: Vector) -> Vector:
    """Standard normal numbers from random bits. One bit is the sign, and the others are the tail's probability."""
    tail = (convert(reinterpret(bits & _OTHER_BITS, np.int32), np.float32) + 0.5) * 2.0**-32
    t = square_root(log2(tail) * _MINUS_TWO_LN_2)
    value = t - ((t * _C2 + _C1) * t + _C0) / (((t * _D3 + _D2) * t + _D1) * t + 1)
    return reinterpret(reinterpret(value, np.uint32) ^ (bits & _SIGN_BIT), np.float32)


@routine
def _add_noise(line: Floats, operation: Operation, source: Picture, plane: int, y: int, x: int, count: int) -> int:
    """Add noise to `count` elements of a plane, which start at pixel (x, y) of what the operation sees."""
    mean = operation.values[_NOISE.mean]
    sigma = operation.values[_NOISE.sigma]
    upper_key = operation.values[_NOISE.upper_key]
    lower_key = operation.values[_NOISE.lower_key]
    step = source.channels // source.pixel_pitch
    places = ramp(np.uint32, LANES) * step + first_place(operation, source, plane, y, x)
    for at in range(0, count, LANES):
        noise = normal(random_bits(places + at * step, upper_key, lower_key))
        store(line + at, load(line + at, LANES) + noise * sigma + mean)
    return 0


@routine
def add_noise(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Add normal noise to every value."""
    y = operation.y
    x = operation.x
    count = x.size * source.pixel_pitch
    low = np.float64(operation.values[_NOISE.low])
    high = np.float64(operation.values[_NOISE.high])
    if not reserve(scratch.lines, whole_vectors(count) * FLOAT_BYTES):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    corner = corner_of(operation, source, pixels, cropped=True)
    for plane in range(source.channels // source.pixel_pitch):
        for row in range(y.size):
            read_line(line, row_of(source, corner, plane, row), count)
            _add_noise(line, operation, source, plane, y.offset + row, x.offset, count)
            write_line(row_of(target, cast(target.data, pixels), plane, row), line, count, low, high)
    return DONE


@routine
def erase(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Overwrite a rectangle in place. The operation before has written exactly the pixels that this one outputs."""
    y = operation.y
    x = operation.x
    pixel_pitch = source.pixel_pitch
    parameters = operation.values
    top = max(int(parameters[_ERASE.top]), y.offset)
    bottom = min(int(parameters[_ERASE.bottom]), y.offset + y.size)
    left = max(int(parameters[_ERASE.left]), x.offset)
    right = min(int(parameters[_ERASE.right]), x.offset + x.size)
    count = max(right - left, 0) * pixel_pitch
    low = np.float64(parameters[_ERASE.low])
    high = np.float64(parameters[_ERASE.high])
    if not reserve(scratch.lines, (whole_vectors(count) + LANES) * FLOAT_BYTES):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    fill_line = cast(line, pixels)  # only one of the two is used
    corner = corner_of(operation, source, pixels, cropped=False) + left * pixel_pitch
    fill = operation.data if operation.data_size else scratch.constants + operation.constants
    for plane in range(source.channels // pixel_pitch):
        write_fill(fill_line, count, fill + plane, pixel_pitch)
        for row in range(top, bottom):
            out = row_of(source, corner, plane, row)
            if parameters[_ERASE.sigma] == 0:
                copy(out, fill_line, count)
            else:
                clear(line, count)
                _add_noise(line, operation, source, plane, row, left, count)
                write_line(out, line, count, low, high)
    return DONE
