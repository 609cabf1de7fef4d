"""The kernel that lays an image with alpha on white."""

import numpy as np

from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, Picture
from pixfeed.plan.operations.alpha import ON_WHITE_OPERATION
from pixfeed.plan.table import Operation

_ON_WHITE = ON_WHITE_OPERATION.positions()


@routine
def lay_on_white(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Move each value towards white, by as much as its pixel is transparent."""
    white = np.float64(operation.values[_ON_WHITE.white])
    opacity_per_level = 1 / white
    rounding = 0.0 if itemsize(pixels) == FLOAT_BYTES else 0.5
    alpha_channel = source.channels - 1
    corner = corner_of(operation, source, pixels, cropped=True)
    for row in range(operation.y.size):
        alphas = row_of(source, corner, alpha_channel, row)
        for channel in range(source.channels):
            values = row_of(source, corner, channel, row)
            out = row_of(target, cast(target.data, pixels), channel, row)
            for at in range(0, operation.x.size * source.pixel_pitch, source.pixel_pitch):
                darkness = 0.0 if channel == alpha_channel else white - values[at]
                out[at] = white - darkness * alphas[at] * opacity_per_level + rounding
    return DONE
