"""The kernel that puts channels in the opposite order, repeats a single one, or drops the last ones."""

from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, Picture
from pixfeed.plan.table import Operation


@routine
def reverse_channels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Fill the target's channels from the source's last to its first, and any that are left from its first.

    A target with fewer channels than the source gets the first ones, in their order.
    """
    width = operation.x.size
    pixel_pitch = source.pixel_pitch
    target_pitch = target.pixel_pitch
    corner = corner_of(operation, source, pixels, cropped=True)
    for row in range(operation.y.size):
        for channel in range(target.channels):
            plane = channel if target.channels < source.channels else max(source.channels - 1 - channel, 0)
            source_row = row_of(source, corner, plane, row)
            target_row = row_of(target, cast(target.data, pixels), channel, row)
            if pixel_pitch == 1:
                copy(target_row, source_row, width)
            else:
                for x in range(width):
                    target_row[x * target_pitch] = source_row[x * pixel_pitch]
    return DONE
