"""The kernel that multiplies each pixel by a matrix and adds an offset."""

import numpy as np

from pixfeed.backends.cpu.fixed_point import fraction_bits, is_whole, rounded_words
from pixfeed.backends.cpu.lines import LANES, clip_and_round, corner_of, load_floats, row_of, row_shape, whole_vectors
from pixfeed.backends.cpu.rgb import BYTE_PIXELS, load_rgb, load_rgb_bytes, store_rgb, store_rgb_bytes
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, cast, copy, itemsize, local_words
from pixfeed.native.moves import transpose
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, convert, dot_pairs, pack, splat, store, widen, zip_high, zip_low
from pixfeed.plan.operations.color_matrix import COLOR_MATRIX_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_COLOR_MATRIX = COLOR_MATRIX_OPERATION.positions()
_RGB_WEIGHTS = 4  # for each output channel of an RGB image, counting its offset
_WORD_LANES = BYTE_PIXELS // 2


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
def _common_fraction_bits(weights: Floats) -> int:
    """The `fraction_bits` that suit all of an RGB matrix and its offsets, or 0."""
    bits = 64
    for channel in range(3):
        bits = min(bits, fraction_bits(weights + channel * _RGB_WEIGHTS, 3))
    for number in range(3 * _RGB_WEIGHTS):
        if not is_whole(weights[number], bits) or abs(weights[number]) > 255:
            return 0
    return bits


@helper
def _mix_words(weights: Pointer[np.int64], red: Vector, green: Vector, blue: Vector, bits: int) -> Vector:
    zeros = splat(0, np.int16, _WORD_LANES)
    low = dot_pairs(zip_low(red, green), weights[0], weights[1]) + dot_pairs(zip_low(blue, zeros), weights[2], 0)
    high = dot_pairs(zip_high(red, green), weights[0], weights[1]) + dot_pairs(zip_high(blue, zeros), weights[2], 0)
    return rounded_words(low + weights[3], high + weights[3], bits)


@helper
def _mix_bytes(weights: Pointer[np.int64], red: Vector, green: Vector, blue: Vector, bits: int) -> Vector:
    low_red, high_red = widen(red)
    low_green, high_green = widen(green)
    low_blue, high_blue = widen(blue)
    low = _mix_words(weights, low_red, low_green, low_blue, bits)
    return pack(low, _mix_words(weights, high_red, high_green, high_blue, bits))


@routine
def _apply_to_rgb_bytes(operation: Operation, source: Picture, corner: Bytes, target: Picture, bits: int) -> int:
    """The same in fixed point. The image must be at least a vector of bytes wide."""
    weights = local_words()
    for number in range(3 * _RGB_WEIGHTS):
        weights[number] = operation.data[number] * (1 << bits)
    height, width = row_shape(operation, source, target)
    pixel_pitch = source.pixel_pitch
    source_pitch = source.plane_pitch
    target_pitch = target.plane_pitch
    for row in range(height):
        source_row = row_of(source, corner, 0, row)
        target_row = row_of(target, target.data, 0, row)
        for first in range(0, width, BYTE_PIXELS):
            at = min(first, width - BYTE_PIXELS) * pixel_pitch
            red, green, blue = load_rgb_bytes(source_row + at, pixel_pitch == 3, source_pitch)
            new_red = _mix_bytes(weights, red, green, blue, bits)
            new_green = _mix_bytes(weights + _RGB_WEIGHTS, red, green, blue, bits)
            new_blue = _mix_bytes(weights + 2 * _RGB_WEIGHTS, red, green, blue, bits)
            store_rgb_bytes(target_row + at, pixel_pitch == 3, target_pitch, new_red, new_green, new_blue)
    return DONE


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
    if channels == 3 and itemsize(pixels) == 1 and width >= BYTE_PIXELS:
        bits = _common_fraction_bits(operation.data)
        if bits:
            return _apply_to_rgb_bytes(operation, source, cast(corner, np.uint8), target, bits)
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
