"""NOISE and ERASE. A pixel's noise depends on the row's key and its own place, and not on crops or layout."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, whole_vectors, write_line
from pixfeed.backends.cpu.scratch import Scratch, write_fill
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import log2
from pixfeed.native.memory import Floats, Pointer, Sample, cast, clear, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, load, ramp, reinterpret, square_root, store
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_MEAN, _SIGMA, _LOW, _HIGH, _KEY, _OTHER_KEY, _TOP, _LEFT, _BOTTOM, _RIGHT = range(10)  # an operation's values
MIXERS = 0x7FEB352D, 0x846CA68B
INVERSE_NORMAL = _C0, _C1, _C2, _D1, _D2, _D3 = 2.515517, 0.802853, 0.010328, 1.432788, 0.189269, 0.001308


@helper
def _scrambled(bits: Vector) -> Vector:
    bits = (bits ^ bits >> 16) * MIXERS[0]
    bits = (bits ^ bits >> 15) * MIXERS[1]
    return bits ^ bits >> 16


@helper
def _normal(bits: Vector) -> Vector:
    """One bit is the sign, and the others the tail's probability. Abramowitz and Stegun's 26.2.23 inverts that."""
    tail = (convert(reinterpret(bits & 0x7FFFFFFF, np.int32), np.float32) + 0.5) * 2.0**-32
    t = square_root(log2(tail) * -1.3862944)
    value = t - ((t * _C2 + _C1) * t + _C0) / (((t * _D3 + _D2) * t + _D1) * t + 1)
    return reinterpret(reinterpret(value, np.uint32) ^ (bits & 0x80000000), np.float32)


@routine
def _add_noise(line: Floats, operation: Operation, source: Picture, plane: int, y: int, x: int, count: int) -> int:
    """To `count` elements of a plane, from pixel (x, y) of what the operation sees."""
    values, step = operation.values, source.channels // source.pixel_pitch
    mean, sigma, key, other_key = values[_MEAN], values[_SIGMA], int(values[_KEY]) << 8, int(values[_OTHER_KEY])
    places = ramp(np.uint32, LANES) * step + ((y * operation.x.length + x) * source.channels + plane + key)
    for at in range(0, count, LANES):
        noise = _normal(_scrambled(_scrambled(places + at * step) ^ other_key))
        store(line + at, load(line + at, LANES) + noise * sigma + mean)
    return 0


@routine
def add_noise(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    y, x, count = operation.y, operation.x, operation.x.size * source.pixel_pitch
    if not reserve(scratch.lines, 4 * whole_vectors(count)):
        return NO_MEMORY
    line, corner = cast(scratch.lines.data, np.float32), corner_of(operation, source, pixels, True)
    for plane in range(source.channels // source.pixel_pitch):
        for row in range(y.size):
            read_line(line, corner + (plane * source.plane_pitch + row * source.row_pitch), count)
            _add_noise(line, operation, source, plane, y.offset + row, x.offset, count)
            out = cast(target.data, pixels) + (plane * target.plane_pitch + row * target.row_pitch)
            write_line(out, line, count, np.float64(operation.values[_LOW]), np.float64(operation.values[_HIGH]))
    return DONE


@routine
def erase(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """In place: the operation before it has written exactly the pixels that this one outputs."""
    y, x, group, values = operation.y, operation.x, source.pixel_pitch, operation.values
    top, bottom = max(int(values[_TOP]), y.offset), min(int(values[_BOTTOM]), y.offset + y.size)
    left, right = max(int(values[_LEFT]), x.offset), min(int(values[_RIGHT]), x.offset + x.size)
    count = max(right - left, 0) * group
    if not reserve(scratch.lines, 4 * (whole_vectors(count) + LANES)):
        return NO_MEMORY
    line, corner = cast(scratch.lines.data, np.float32), corner_of(operation, source, pixels, False) + left * group
    for plane in range(source.channels // group):
        write_fill(cast(line, pixels), count, scratch.constants + (operation.constants + plane), group)
        for row in range(top, bottom):
            out = corner + (plane * source.plane_pitch + row * source.row_pitch)
            if values[_SIGMA] == 0:
                copy(out, cast(line, pixels), count)
                continue
            clear(line, count)
            _add_noise(line, operation, source, plane, row, left, count)
            write_line(out, line, count, np.float64(values[_LOW]), np.float64(values[_HIGH]))
    return DONE
