"""CONVERT: scale values, and write them in the target's type and layout."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of
from pixfeed.backends.cpu.rgb import blue_of, green_of, interleaved, red_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, address, cast, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, convert, load, reinterpret, store, stream
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

UINT8, UINT16, FLOAT32, FLOAT16, BFLOAT16 = range(len(DTYPES))
_LINE = 2048  # pixels rearranged at once


@helper
def dtype_size(dtype: int) -> int:
    return 1 if dtype == UINT8 else 4 if dtype == FLOAT32 else 2


@helper
def _half_bits(values: Vector, dtype: int) -> Vector:
    """Round to the nearest float16 or bfloat16, ties to even. Not every processor has an instruction for it."""
    bits = reinterpret(values, np.int32)
    magnitude = bits & 0x7FFFFFFF
    is_nan = (magnitude - 0x7F800001 >> 31) ^ -1
    if dtype == BFLOAT16:
        half = magnitude + 0x7FFF + (magnitude >> 16 & 1) >> 16
    else:
        # Adding a power of two 13 binades up makes the float unit round at float16's last bit, subnormals included.
        magnitude = clamp(magnitude, 0, 0x47800000)
        exponent = clamp(magnitude & 0x7F800000, 0x38800000, 0x47800000)
        shifter = exponent + (13 << 23)
        rounded = reinterpret(reinterpret(magnitude, np.float32) + reinterpret(shifter, np.float32), np.int32)
        half = rounded - shifter + (exponent - 0x38800000 >> 13)
    return convert(((half | is_nan) & 0x7FFF) | (bits >> 16 & 0x8000), np.uint16)


@routine
def _scale(
    out: Bytes, dtype: int, values: Pointer[Sample], count: int, gains: Floats, period: int, streams: int
) -> int:
    """Convert `count` values, a multiple of `LANES`. Gains, and the biases after them, repeat every `period`."""
    phase, advance, biases = 0, LANES % period, gains + (period + LANES)
    if streams and dtype == FLOAT32 and advance == 0 and address(out) & 63 == 0:
        gain, bias = load(gains, LANES), load(biases, LANES)
        for at in range(0, count, LANES):
            stream(out + 4 * at, convert(load(values + at, LANES), np.float32) * gain + bias)
        return 0
    for at in range(0, count, LANES):
        scaled = convert(load(values + at, LANES), np.float32) * load(gains + phase, LANES) + load(
            biases + phase, LANES
        )
        phase += advance - period if phase + advance >= period else advance
        if dtype == FLOAT32:
            store(out + 4 * at, scaled)
        elif dtype == UINT8:
            store(out + at, convert(clamp(scaled, 0, 255), np.uint8))
        elif dtype == UINT16:
            store(out + 2 * at, convert(clamp(scaled, 0, 65535), np.uint16))
        else:
            store(out + 2 * at, _half_bits(scaled, dtype))
    return 0


@routine
def _rearrange(line: Pointer[Sample], source: Picture, pixels: Pointer[Sample], count: int) -> int:
    """Make `count` interleaved pixels into planes of `count`, or planar ones into interleaved."""
    channels, pitch, planar = source.channels, source.plane_pitch, source.pixel_pitch == 1
    if channels == 3 and count >= LANES:
        for first in range(0, count, LANES):
            x = min(first, count - LANES)
            if planar:
                red, green, blue = (
                    load(pixels + x, LANES),
                    load(pixels + (x + pitch), LANES),
                    load(pixels + (x + 2 * pitch), LANES),
                )
                store(line + 3 * x, interleaved(red, green, blue))
            else:
                mixed = load(pixels + 3 * x, 48)
                store(line + x, red_of(mixed))
                store(line + (x + count), green_of(mixed))
                store(line + (x + 2 * count), blue_of(mixed))
        return 0
    in_step, out_step, out_pitch = (1, channels, 1) if planar else (channels, 1, count)
    for channel in range(channels):
        for x in range(count):
            line[channel * out_pitch + x * out_step] = pixels[channel * pitch + x * in_step]
    return 0


@routine
def convert_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    height, width, dtype, channels = operation.y.size, operation.x.size, operation.mode, source.channels
    group, size, pattern = target.pixel_pitch, dtype_size(dtype), 2 * (target.pixel_pitch + LANES)
    planes, rearranged = channels // group, source.pixel_pitch != target.pixel_pitch
    if not (
        reserve(scratch.tables, 4 * (planes * pattern + 2 * LANES)) and reserve(scratch.lines, 4 * _LINE * channels)
    ):
        return NO_MEMORY
    line, tail = cast(scratch.lines.data, pixels), cast(scratch.tables.data, pixels)
    tail_out, patterns = scratch.tables.data + 4 * LANES, cast(scratch.tables.data, np.float32) + 2 * LANES
    if operation.constants >= 0:
        for part in range(2 * planes):  # gains and biases, in turn
            values, channel = scratch.constants + (operation.constants + (part & 1) * channels + (part >> 1)), 0
            for element in range(group + LANES):
                patterns[part * (group + LANES) + element] = values[channel]
                channel = 0 if channel + 1 == group else channel + 1
    corner = corner_of(operation, source, pixels, True)
    if source.row_pitch == width * source.pixel_pitch and target.row_pitch == width * group:
        height, width = 1, height * width
    piece = _LINE if rearranged else width
    for y in range(height):
        for x in range(0, width, piece):
            count = min(piece, width - x)
            first, pitch = corner + (y * source.row_pitch + x * source.pixel_pitch), source.plane_pitch
            if rearranged:
                _rearrange(line, source, first, count)
                first, pitch = line, count
            count *= group
            whole = count & -LANES
            for plane in range(planes):
                out = target.data + size * (plane * target.plane_pitch + y * target.row_pitch + x * group)
                given, gains = first + plane * pitch, patterns + plane * pattern
                if operation.constants < 0:
                    copy(cast(out, pixels), given, count)
                    continue
                _scale(out, dtype, given, whole, gains, group, scratch.streams)
                if whole < count:
                    copy(tail, given + whole, count - whole)
                    _scale(tail_out, dtype, tail, LANES, gains + whole % group, group, False)
                    copy(out + size * whole, tail_out, size * (count - whole))
    return DONE
