"""The kernel that multiplies each pixel by a matrix and adds an offset."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, clip_and_round, corner_of, load_floats, row_of, whole_vectors
from pixfeed.backends.cpu.rgb import load_rgb, store_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample, cast, copy, itemsize
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, splat, store
from pixfeed.plan.operations.color_matrix import COLOR_MATRIX_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_COLOR_MATRIX = COLOR_MATRIX_OPERATION.positions()
_RGB_WEIGHTS = 4  # for each output channel of an RGB image, counting its offset


@helper
def _mix_rgb(weights: Floats, red: Vector, green: Vector, blue: Vector) -> Vector:
    return red * weights[0] + weights[3] + green * weights[1] + blue * weights[2]


@helper
def _apply_to_rgb(operation: Operation, source: Picture, corner: Pointer[Sample], target: Picture) -> None:
    """Three channels stay in registers, in either layout. The image must be at least a vector wide."""
    width = operation.x.size
    weights = operation.data
    low = operation.values[_COLOR_MATRIX.low]
    high = operation.values[_COLOR_MATRIX.high]
    pixel_pitch = source.pixel_pitch
    source_pitch = source.plane_pitch
    target_pitch = target.plane_pitch
    for row in range(operation.y.size):
        source_row = row_of(source, corner, 0, row)
        target_row = row_of(target, cast(target.data, corner), 0, row)
        for first in range(0, width, LANES):
            at = min(first, width - LANES) * pixel_pitch  # the last vector overlaps its neighbour
            red, green, blue = load_rgb(source_row + at, pixel_pitch == 3, source_pitch)
            new_red = clip_and_round(_mix_rgb(weights, red, green, blue), corner, low, high)
            new_green = clip_and_round(_mix_rgb(weights + _RGB_WEIGHTS, red, green, blue), corner, low, high)
            new_blue = clip_and_round(_mix_rgb(weights + 2 * _RGB_WEIGHTS, red, green, blue), corner, low, high)
            store_rgb(target_row + at, pixel_pitch == 3, target_pitch, new_red, new_green, new_blue)


@helper
def _mix_lines(out: Pointer[Sample], lines: Pointer[Sample], pitch: int, channels: int, operation: Operation) -> None:
    """Make a line for each output channel from a line for each input channel. `pitch` is whole vectors."""
    low = operation.values[_COLOR_MATRIX.low]
    high = operation.values[_COLOR_MATRIX.high]
    for out_channel in range(channels):
        weights = operation.data + out_channel * (channels + 1)
        for at in range(0, pitch, LANES):
            total = splat(weights[channels], np.float32, LANES)
            for channel in range(channels):
                total += load_floats(lines + (channel * pitch + at)) * weights[channel]
            store(out + (out_channel * pitch + at), convert(clip_and_round(total, out, low, high), out))


@routine
def apply_color_matrix(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Mix any number of channels. Unless they are three, each row is first copied to a line for each channel."""
    width = operation.x.size
    channels = source.channels
    corner = corner_of(operation, source, pixels, cropped=True)
    if channels == 3 and width >= LANES:
        _apply_to_rgb(operation, source, corner, target)
        return DONE
    pitch = whole_vectors(width)
    if not reserve(scratch.lines, 2 * channels * pitch * itemsize(pixels)):
        return NO_MEMORY
    lines = cast(scratch.lines.data, pixels)
    out_lines = lines + channels * pitch
    out = cast(target.data, pixels)
    for row in range(operation.y.size):
        if source.pixel_pitch > 1:
            transpose(lines, pitch, row_of(source, corner, 0, row), channels, width, channels)
        else:
            for channel in range(channels):
                copy(lines + channel * pitch, row_of(source, corner, channel, row), width)
        _mix_lines(out_lines, lines, pitch, channels, operation)
        if target.pixel_pitch > 1:
            transpose(row_of(target, out, 0, row), channels, out_lines, pitch, channels, width)
        else:
            for channel in range(channels):
                copy(row_of(target, out, channel, row), out_lines + channel * pitch, width)
    return DONE
