"""COPY: crop, pad and flip, exactly."""

import numpy as np

from pixfeed.cpu.scratch import Scratch, plane_count, write_fill
from pixfeed.native.buffer import reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.moves import copy_reversed
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.geometry import fold
from pixfeed.plan.table import Axis, Operation

_FILL = 2  # a run's direction is this, 1 or -1


@helper
def _split_into_runs(axis: Axis, border: int, runs: Ints) -> int:
    """Write (first input pixel, direction, count) for each stretch of output that moves as a piece. Returns the end."""
    end = previous = 0
    for output in range(axis.size):
        pixel = fold(axis.offset + axis.step * output, axis.length, border)
        at = axis.origin + axis.direction * pixel
        direction, filling = at - previous, end > 0 and runs[end - 2] == _FILL
        if pixel < 0 and filling:
            runs[end - 1] += 1
        elif (
            pixel >= 0
            and end
            and not filling
            and abs(direction) == 1
            and (runs[end - 1] == 1 or runs[end - 2] == direction)
        ):
            runs[end - 2] = direction
            runs[end - 1] += 1
        else:
            runs[end], runs[end + 1], runs[end + 2] = at, _FILL if pixel < 0 else 1, 1
            end += 3
        previous = at
    return end


@routine
def copy_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    y, group = operation.y, source.pixel_pitch
    width = operation.x.size * group
    if not (reserve(scratch.tables, 24 * operation.x.size) and reserve(scratch.lines, width * itemsize(pixels))):
        return NO_MEMORY
    runs, fill = cast(scratch.tables.data, np.int64), cast(scratch.lines.data, pixels)
    runs_end = _split_into_runs(operation.x, operation.mode, runs)
    for plane in range(plane_count(target)):
        if operation.constants >= 0:
            write_fill(fill, width, scratch.constants + (operation.constants + plane), group)
        for output in range(y.size):
            out = cast(target.data, pixels) + (plane * target.plane_pitch + output * target.row_pitch)
            pixel = fold(y.offset + y.step * output, y.length, operation.mode)
            if pixel < 0:
                copy(out, fill, width)
                continue
            row = pixels + (plane * source.plane_pitch + (y.origin + y.direction * pixel) * source.row_pitch)
            for run in range(0, runs_end, 3):
                first, direction, count = runs[run], runs[run + 1], runs[run + 2]
                if direction == -1:
                    lowest = row + (first - count + 1) * group
                    copy_reversed(cast(out, np.uint8), cast(lowest, np.uint8), count, group * itemsize(pixels))
                else:
                    copy(out, fill if direction == _FILL else row + first * group, count * group)
                out += count * group
    return DONE
