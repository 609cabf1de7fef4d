"""The kernel that copies an image and paints over rectangles of the copy."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, row_of, row_shape, whole_vectors, write_line
from pixfeed.backends.cpu.noise import first_place, random_bits, uniform
from pixfeed.backends.cpu.scratch import Scratch, write_fill
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import truncated
from pixfeed.native.memory import Floats, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import ramp, store
from pixfeed.plan.operations.holes import BOTTOM, FILL, HOLES_OPERATION, LEFT, RIGHT, TOP
from pixfeed.plan.table import NO_CONSTANTS, Operation
from pixfeed.system.buffer import reserve

_HOLES = HOLES_OPERATION.positions()


@helper
def _draw_noise(line: Floats, count: int, place: int, step: int, parameters: Floats, is_integer: bool) -> None:
    """Write the noise of `count` values, whose places are `step` apart."""
    span = parameters[_HOLES.noise_span]
    places = ramp(np.uint32, LANES) * step + place
    for at in range(0, count, LANES):
        bits = random_bits(places + at * step, parameters[_HOLES.upper_key], parameters[_HOLES.lower_key])
        noise = uniform(bits) * span
        store(line + at, truncated(noise) if is_integer else noise)


@routine
def fill_holes(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Paint the part of each hole that lies in the output."""
    y = operation.y
    x = operation.x
    parameters = operation.values
    pixel_pitch = source.pixel_pitch
    planes = source.channels // pixel_pitch
    if not reserve(scratch.lines, whole_vectors(x.size * pixel_pitch) * FLOAT_BYTES):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    fill_line = cast(line, pixels)  # only one of the two is used
    is_mask = operation.constants != NO_CONSTANTS
    is_noisy = parameters[_HOLES.noise_span] > 0 and not is_mask

    corner = corner_of(operation, source, pixels, cropped=True)
    out = cast(target.data, pixels)
    height, width = row_shape(operation, source, target)
    for plane in range(planes):
        for row in range(height):
            copy(row_of(target, out, plane, row), row_of(source, corner, plane, row), width * pixel_pitch)

    for hole in range(int(parameters[_HOLES.holes])):
        record = operation.data + hole * int(parameters[_HOLES.record_size])
        top = max(int(record[TOP]), y.offset)
        bottom = min(int(record[BOTTOM]), y.offset + y.size)
        left = max(int(record[LEFT]), x.offset)
        count = (min(int(record[RIGHT]), x.offset + x.size) - left) * pixel_pitch
        if count <= 0:
            continue
        fill = scratch.constants + operation.constants if is_mask else record + FILL
        for plane in range(planes):
            write_fill(fill_line, count, fill + plane, pixel_pitch)
            for row in range(top, bottom):
                target_row = row_of(target, out, plane, row - y.offset) + (left - x.offset) * pixel_pitch
                if is_noisy:
                    place = first_place(operation, source, plane, row, left)
                    _draw_noise(line, count, place, planes, parameters, itemsize(pixels) < FLOAT_BYTES)
                    write_line(target_row, line, count, -np.inf, np.inf)
                else:
                    copy(target_row, fill_line, count)
    return DONE
