"""The kernel that puts channels in the opposite order, which also repeats a single one."""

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
    """Fill the target's channels from the source's last to its first, and any that are left from its first."""
    width = operation.x.size
    pixel_pitch = source.pixel_pitch
    corner = corner_of(operation, source, pixels, cropped=True)
    for row in range(operation.y.size):
        for channel in range(target.channels):
            source_row = row_of(source, corner, max(source.channels - 1 - channel, 0), row)
            target_row = row_of(target, cast(target.data, pixels), channel, row)
            if pixel_pitch == 1:
                copy(target_row, source_row, width)
            else:
                for element in range(0, width * pixel_pitch, pixel_pitch):
                    target_row[element] = source_row[element]
    return DONE
