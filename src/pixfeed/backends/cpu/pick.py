"""PICK: a warp in which each output pixel is the input pixel under its centre."""

import numpy as np

from pixfeed.backends.cpu.locate import LANES, inside, locate
from pixfeed.backends.cpu.scratch import Scratch, plane_count, write_fill
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve


@helper
def _gather(out: Bytes, pixels: Bytes, offsets: Ints, count: int, size: int, spill: int = 0) -> None:
    for at in range(count):
        copy(out + at * size, pixels + offsets[at], size + spill)


@routine
def _gather_pixels(out: Bytes, pixels: Bytes, offsets: Ints, count: int, size: int, last_row: int) -> int:
    """With the size as a constant, a copy is a load and a store. `last_row` is the offset of the input's."""
    if size == 1:
        _gather(out, pixels, offsets, count, 1)
    elif size == 2:
        _gather(out, pixels, offsets, count, 2)
    elif size == 3:
        # Four bytes are quicker, where another row follows. The rows along a line lie between those of its ends.
        quick = count - 1 if count and 0 <= max(offsets[0], offsets[count - 1]) < last_row else 0
        _gather(out, pixels, offsets, quick, 3, 1)
        _gather(out + 3 * quick, pixels, offsets + quick, count - quick, 3)
    elif size == 4:
        _gather(out, pixels, offsets, count, 4)
    elif size == 8:
        _gather(out, pixels, offsets, count, 8)
    else:
        _gather(out, pixels, offsets, count, size)
    return 0


@routine
def pick(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    y, x, places, group, size = operation.y, operation.x, scratch.places, source.pixel_pitch, itemsize(pixels)
    planes, line = plane_count(target), x.size * group
    if not (reserve(scratch.tables, 8 * (x.size + LANES)) and reserve(scratch.lines, planes * line * size)):
        return NO_MEMORY
    places.last_x, places.last_y = x.length - 1, y.length - 1
    places.row_pitch, places.pixel_pitch = source.row_pitch * size, group * size
    places.offsets, places.fractions_x = cast(scratch.tables.data, np.int64), cast(0, np.float32)
    fills, corner = cast(scratch.lines.data, pixels), pixels + (y.origin * source.row_pitch + x.origin * group)
    for plane in range(planes):
        write_fill(fills + plane * line, line, scratch.constants + (operation.constants + plane), group)
    for row in range(y.size):
        first, end = inside(operation.projection, row, x.size, 0.0, 0.0)
        locate(places, operation.projection.matrix, row, first, end)
        for plane in range(planes):
            out = cast(target.data, pixels) + (plane * target.plane_pitch + row * target.row_pitch)
            copy(out, fills + plane * line, first * group)
            given = cast(corner + plane * source.plane_pitch, np.uint8)
            _gather_pixels(
                cast(out + first * group, np.uint8),
                given,
                places.offsets + first,
                end - first,
                group * size,
                (y.length - 1) * places.row_pitch,
            )
            copy(out + end * group, fills + plane * line, line - end * group)
    return DONE
