"""COPY: crop, pad and flip, exactly.

Each axis of the output is split into *runs*: stretches whose pixels are neighbours in the input, forwards or backwards,
or are all the fill. A crop is one run, and a reflected border adds one on each side. A run of rows and a run of columns
make a rectangle, which is copied in one go.
"""

import numpy as np

from pixfeed.backends.cpu.scratch import Scratch, plane_count, write_fill
from pixfeed.backends.cpu.sizes import INT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Sample, cast, itemsize
from pixfeed.native.moves import copy_reversed, copy_rows
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.geometry import fold
from pixfeed.plan.table import Axis, Operation
from pixfeed.system.buffer import reserve

_BAND_BYTES = 64 << 10  # the most in a run of rows, so that they stay in cache from one run of columns to the next

# A run is three int64.
_FIRST = 0  # its first input pixel
_DIRECTION = 1  # 1, -1 or _FILL
_COUNT = 2  # of pixels
_RUN_SIZE = 3

_FILL = 2


@helper
def _split_into_runs(axis: Axis, border: int, runs: Ints, longest: int) -> int:
    """Write the runs of an axis, with at most `longest` pixels in those that copy. Returns the int64 written."""
    end = 0
    previous = 0  # the input pixel of the output before
    output = 0
    while output < axis.size:
        place = axis.offset + axis.step * output
        folded = fold(place, axis.length, border)
        pixel = axis.origin + axis.direction * folded
        direction = pixel - previous
        last_run = runs + (end - _RUN_SIZE)  # if there is one
        new_run = runs + end
        is_filling = end > 0 and last_run[_DIRECTION] == _FILL
        count = 1
        if folded == place and place >= 0:  # on the image, where a run can go all the way to its edge
            to_edge = axis.length - place if axis.step > 0 else place + 1
            count = min(to_edge, axis.size - output, max(longest, 1))
            new_run[_DIRECTION] = axis.direction * axis.step
            new_run[_FIRST] = pixel
            new_run[_COUNT] = count
            end += _RUN_SIZE
            pixel += axis.direction * axis.step * (count - 1)
        elif folded < 0 and is_filling:
            last_run[_COUNT] += 1
        elif (  # a pixel of the border that carries on from the last run
            folded >= 0
            and end
            and last_run[_COUNT] < longest
            and not is_filling
            and abs(direction) == 1
            and (last_run[_COUNT] == 1 or last_run[_DIRECTION] == direction)
        ):
            last_run[_DIRECTION] = direction
            last_run[_COUNT] += 1
        else:
            new_run[_FIRST] = pixel
            new_run[_DIRECTION] = _FILL if folded < 0 else 1
            new_run[_COUNT] = 1
            end += _RUN_SIZE
        previous = pixel
        output += count
    return end


@routine
def copy_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Crop, pad and flip `source`, whose data is at `pixels`, into `target`. Returns DONE or NO_MEMORY."""
    y = operation.y
    x = operation.x
    group = source.pixel_pitch  # elements to a pixel
    element_bytes = itemsize(pixels)
    if not reserve(scratch.tables, INT_BYTES * _RUN_SIZE * (x.size + y.size)):
        return NO_MEMORY
    if not reserve(scratch.lines, x.size * group * element_bytes):
        return NO_MEMORY
    column_runs = cast(scratch.tables.data, np.int64)
    fill_row = scratch.lines.data
    row_runs = column_runs + _RUN_SIZE * x.size
    pixel_bytes = group * element_bytes
    stride = source.row_pitch * element_bytes
    out_stride = target.row_pitch * element_bytes
    column_runs_end = _split_into_runs(x, operation.mode, column_runs, x.size)
    row_runs_end = _split_into_runs(y, operation.mode, row_runs, _BAND_BYTES // (x.size * pixel_bytes))

    for plane in range(plane_count(target)):
        if operation.constants >= 0:
            fill = scratch.constants + (operation.constants + plane)
            write_fill(cast(fill_row, pixels), x.size * group, fill, group)
        out_band = target.data + plane * target.plane_pitch * element_bytes
        source_plane = cast(pixels + plane * source.plane_pitch, np.uint8)
        for row_run in range(0, row_runs_end, _RUN_SIZE):
            top = row_runs[row_run + _FIRST]
            direction_y = row_runs[row_run + _DIRECTION]
            rows = row_runs[row_run + _COUNT]
            out = out_band
            for column_run in range(0, column_runs_end, _RUN_SIZE):
                left = column_runs[column_run + _FIRST]
                direction_x = column_runs[column_run + _DIRECTION]
                columns = column_runs[column_run + _COUNT]
                is_fill = direction_y == _FILL or direction_x == _FILL
                corner = source_plane + (top * stride + left * pixel_bytes)
                if direction_x == -1 and not is_fill:
                    leftmost = corner + (1 - columns) * pixel_bytes
                    copy_reversed(out, out_stride, leftmost, direction_y * stride, rows, columns, pixel_bytes)
                else:  # one call for both cases, since `copy_rows` is long and is inlined
                    first_row = fill_row if is_fill else corner
                    row_step = 0 if is_fill else direction_y * stride
                    copy_rows(out, out_stride, first_row, row_step, rows, columns * pixel_bytes)
                out += columns * pixel_bytes
            out_band += rows * out_stride
    return DONE
