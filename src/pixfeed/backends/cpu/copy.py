"""COPY: crop, pad and flip, exactly."""

import numpy as np

from pixfeed.backends.cpu.scratch import Scratch, plane_count, write_fill
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Sample, cast, itemsize
from pixfeed.native.moves import copy_reversed, copy_rows
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.geometry import fold
from pixfeed.plan.table import Axis, Operation
from pixfeed.system.buffer import reserve

_BAND_BYTES = 64 << 10  # rows that are copied together, a piece of each at a time
_FILL = 2  # a run's direction is this, 1 or -1


@helper
def _split_into_runs(axis: Axis, border: int, runs: Ints, longest: int) -> int:
    """Write (first input pixel, direction, count) for each stretch of output that moves as a piece. Returns the end."""
    end = previous = output = 0
    while output < axis.size:
        place, count = axis.offset + axis.step * output, 1
        pixel = fold(place, axis.length, border)
        at = axis.origin + axis.direction * pixel
        direction, filling = at - previous, end > 0 and runs[end - 2] == _FILL
        if pixel == place >= 0:  # all the way to the image's edge
            count = min(axis.length - place if axis.step > 0 else place + 1, axis.size - output, max(longest, 1))
            runs[end], runs[end + 1], runs[end + 2] = at, axis.direction * axis.step, count
            end, at = end + 3, at + axis.direction * axis.step * (count - 1)
        elif pixel < 0 and filling:
            runs[end - 1] += 1
        elif (
            pixel >= 0
            and end
            and runs[end - 1] < longest
            and not filling
            and abs(direction) == 1
            and (runs[end - 1] == 1 or runs[end - 2] == direction)
        ):
            runs[end - 2] = direction
            runs[end - 1] += 1
        else:
            runs[end], runs[end + 1], runs[end + 2] = at, _FILL if pixel < 0 else 1, 1
            end += 3
        previous, output = at, output + count
    return end


@routine
def copy_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    y, x, group, size = operation.y, operation.x, source.pixel_pitch, itemsize(pixels)
    if not (reserve(scratch.tables, 24 * (x.size + y.size)) and reserve(scratch.lines, x.size * group * size)):
        return NO_MEMORY
    across, fill = cast(scratch.tables.data, np.int64), scratch.lines.data
    down, pixel, stride, out_stride = (
        across + 3 * x.size,
        group * size,
        source.row_pitch * size,
        target.row_pitch * size,
    )
    across_end = _split_into_runs(x, operation.mode, across, x.size)
    down_end = _split_into_runs(y, operation.mode, down, _BAND_BYTES // (x.size * pixel))
    for plane in range(plane_count(target)):
        if operation.constants >= 0:
            write_fill(cast(fill, pixels), x.size * group, scratch.constants + (operation.constants + plane), group)
        band, corner = (
            target.data + plane * target.plane_pitch * size,
            cast(pixels + plane * source.plane_pitch, np.uint8),
        )
        for row_run in range(0, down_end, 3):
            top, rise, rows, out = down[row_run], down[row_run + 1], down[row_run + 2], band
            for run in range(0, across_end, 3):
                left, direction, count = across[run], across[run + 1], across[run + 2]
                filled, given = rise == _FILL or direction == _FILL, corner + (top * stride + left * pixel)
                if direction == -1 and not filled:
                    copy_reversed(out, out_stride, given + (1 - count) * pixel, rise * stride, rows, count, pixel)
                else:
                    copy_rows(
                        out, out_stride, fill if filled else given, 0 if filled else rise * stride, rows, count * pixel
                    )
                out += count * pixel
            band += rows * out_stride
    return DONE
