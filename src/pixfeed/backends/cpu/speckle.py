"""The kernel that changes each value by a random number. As in `noise.py`, that is a hash of the value's place."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, row_of, whole_vectors, write_line
from pixfeed.backends.cpu.noise import first_place, normal, random_bits, uniform
from pixfeed.backends.cpu.scratch import Scratch, write_fill
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.native.compiler import routine
from pixfeed.native.functions import truncated
from pixfeed.native.memory import Floats, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, store, where_less
from pixfeed.plan.operations.speckle import ADD_NORMAL, DROP, MULTIPLY, SPECKLE_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_SPECKLE = SPECKLE_OPERATION.positions()


@routine
def _change_line(
    line: Floats,
    count: int,
    operation: Operation,
    row_place: int,
    places: Pointer[np.uint32],
    fills: Floats,
    is_integer: int,
) -> int:
    """Change `count` floats. Each has its fill in `fills`, and in `places` its place counted from `row_place`."""
    kind = operation.mode
    offset = operation.values[_SPECKLE.offset]
    scale = operation.values[_SPECKLE.scale]
    upper_key = operation.values[_SPECKLE.upper_key]
    lower_key = operation.values[_SPECKLE.lower_key]
    for at in range(0, count, LANES):
        bits = random_bits(load(places + at, LANES) + row_place, upper_key, lower_key)
        numbers = (normal(bits) if kind == ADD_NORMAL else uniform(bits)) * scale + offset
        values = load(line + at, LANES)
        if kind == DROP:
            values = where_less(numbers, 0, load(fills + at, LANES), values)
        elif kind == MULTIPLY:
            values = truncated(values * numbers) if is_integer else values * numbers
        else:
            values += truncated(numbers) if is_integer else numbers
        store(line + at, values)
    return 0


@routine
def speckle(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Without `per_channel`, all of a pixel's values have the place of its first."""
    pixel_pitch = source.pixel_pitch
    count = operation.x.size * pixel_pitch
    line_size = whole_vectors(count)
    low = np.float64(operation.values[_SPECKLE.low])
    high = np.float64(operation.values[_SPECKLE.high])
    channel_step = int(operation.values[_SPECKLE.per_channel])
    if not reserve(scratch.lines, 3 * line_size * FLOAT_BYTES):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    fills = line + line_size
    places = cast(fills + line_size, np.uint32)
    for column in range(operation.x.size):
        for channel in range(pixel_pitch):
            places[column * pixel_pitch + channel] = column * source.channels + channel * channel_step

    corner = corner_of(operation, source, pixels, cropped=True)
    for plane in range(source.channels // pixel_pitch):
        write_fill(fills, count, operation.data + plane, pixel_pitch)
        for row in range(operation.y.size):
            place = first_place(operation, source, plane * channel_step, operation.y.offset + row, operation.x.offset)
            read_line(line, row_of(source, corner, plane, row), count)
            _change_line(line, count, operation, place, places, fills, itemsize(pixels) < FLOAT_BYTES)
            write_line(row_of(target, cast(target.data, pixels), plane, row), line, count, low, high)
    return DONE
