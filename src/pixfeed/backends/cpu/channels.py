"""CHANNELS: the channels in the opposite order, which also repeats a single one."""

from pixfeed.backends.cpu.lines import corner_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, Picture
from pixfeed.plan.table import Operation


@routine
def reverse_channels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    y, x, group = operation.y, operation.x, source.pixel_pitch
    corner = corner_of(operation, source, pixels, True)
    for row in range(y.size):
        for channel in range(target.channels):
            given = corner + (row * source.row_pitch + max(source.channels - 1 - channel, 0) * source.plane_pitch)
            out = cast(target.data, pixels) + (row * target.row_pitch + channel * target.plane_pitch)
            if group == 1:
                copy(out, given, x.size)
            else:
                for element in range(0, x.size * group, group):
                    out[element] = given[element]
    return DONE
