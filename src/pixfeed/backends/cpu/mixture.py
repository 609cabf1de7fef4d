"""The kernel that adds an image to a running sum. `plan/operations/mixture.py` explains its three turns."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, row_of, whole_vectors, write_line
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, store
from pixfeed.plan.operations.mixture import FIRST, LAST, MIX_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_MIX = MIX_OPERATION.positions()


@routine
def mix(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Add the whole input to the sum. Then write the wanted part of the first input, or on the last turn of the sum."""
    y = operation.y
    x = operation.x
    planes = source.channels // source.pixel_pitch
    count = x.length * source.pixel_pitch
    pitch = whole_vectors(count)
    size = planes * y.length * pitch + LANES  # `write_line` needs a whole vector, wherever it starts

    # Every turn asks for the same size, and so finds what the one before it left.
    if not reserve(scratch.mixture, size * (FLOAT_BYTES + itemsize(pixels))):
        return NO_MEMORY
    if not reserve(scratch.lines, pitch * FLOAT_BYTES):
        return NO_MEMORY
    sums = cast(scratch.mixture.data, np.float32)
    original = cast(sums + size, pixels)
    line = cast(scratch.lines.data, np.float32)

    weight = operation.values[_MIX.weight]
    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(planes):
        for row in range(y.length):
            start = (plane * y.length + row) * pitch
            source_row = row_of(source, corner, plane, row)
            read_line(line, source_row, count)
            if operation.mode == FIRST:
                copy(original + start, source_row, count)
                for at in range(0, count, LANES):
                    store(sums + (start + at), load(line + at, LANES) * weight)
            else:
                for at in range(0, count, LANES):
                    store(sums + (start + at), load(sums + (start + at), LANES) + load(line + at, LANES) * weight)

    low = np.float64(operation.values[_MIX.low])
    high = np.float64(operation.values[_MIX.high])
    out_count = x.size * source.pixel_pitch
    for plane in range(planes):
        for row in range(y.size):
            start = (plane * y.length + y.offset + row) * pitch + x.offset * source.pixel_pitch
            out = row_of(target, cast(target.data, pixels), plane, row)
            if operation.mode == LAST:
                write_line(out, sums + start, out_count, low, high)
            else:
                copy(out, original + start, out_count)
    return DONE
