"""REVERSE: the channels in the opposite order."""

from pixfeed.cpu.scratch import Scratch
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, Picture
from pixfeed.plan.table import Operation


@routine
def reverse_channels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    y, x, group = operation.y, operation.x, source.pixel_pitch
    corner = pixels + ((y.origin + y.offset) * source.row_pitch + (x.origin + x.offset) * group)
    for row in range(y.size):
        for channel in range(source.channels):
            given = corner + (row * source.row_pitch + (source.channels - 1 - channel) * source.plane_pitch)
            out = cast(target.data, pixels) + (row * target.row_pitch + channel * target.plane_pitch)
            if group == 1:
                copy(out, given, x.size)
            else:
                for element in range(0, x.size * group, group):
                    out[element] = given[element]
    return DONE
