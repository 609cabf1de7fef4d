"""The kernel that makes an image into blocks, as two nearest resizes would."""

import numpy as np

from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.plan.operations.effects import PIXELATE_OPERATION
from pixfeed.plan.table import Axis, Operation
from pixfeed.system.buffer import reserve

_PIXELATE = PIXELATE_OPERATION.positions()
_INT32_BYTES = 4


@helper
def _shown_at(axis: Axis, number: int, scale: float) -> int:
    """Which of the pixels that the axis sees stands in the output's pixel of this number."""
    small_length = max(int(np.rint(axis.length * scale)), 1)
    small_pixel = min(int((axis.offset + number) * (1 / (axis.length / small_length))), small_length - 1)
    return min(int(small_pixel * (1 / scale)), axis.length - 1)


@routine
def pixelate(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """A row that shows the same as the one above is copied from it."""
    parameters = operation.values
    scale = (
        np.float64(parameters[_PIXELATE.scale]) + parameters[_PIXELATE.scale_rest] + parameters[_PIXELATE.scale_last]
    )
    pixel_pitch = source.pixel_pitch
    count = operation.x.size * pixel_pitch
    if not reserve(scratch.tables, count * _INT32_BYTES):
        return NO_MEMORY
    offsets = cast(scratch.tables.data, np.int32)
    for column in range(operation.x.size):
        first = _shown_at(operation.x, column, scale) * pixel_pitch
        for channel in range(pixel_pitch):
            offsets[column * pixel_pitch + channel] = first + channel

    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(source.channels // pixel_pitch):
        shown_above = -1
        for row in range(operation.y.size):
            shown = _shown_at(operation.y, row, scale)
            out = row_of(target, cast(target.data, pixels), plane, row)
            if shown == shown_above:
                copy(out, out - target.row_pitch, count)
                continue
            source_row = row_of(source, corner, plane, shown)
            for at in range(count):
                out[at] = source_row[offsets[at]]
            shown_above = shown
    return DONE
