"""CONVERT: scale values, and write them in the target's type and layout. It is how pixels get into a batch.

Each value becomes `value * gain + bias`, with its channel's gain and bias, sixteen at a time. In an interleaved row
the channels take turns, so the gains are laid out as a repeating *pattern*, and each vector loads them from its *phase*
in it. Where the source is planar and the target interleaved, or the reverse, pieces of each row are rearranged first.
"""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, row_shape
from pixfeed.backends.cpu.rgb import blue_of, green_of, interleaved, red_of
from pixfeed.backends.cpu.scratch import Outlet, Scratch
from pixfeed.backends.cpu.sizes import CACHE_LINE, FLOAT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, address, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, convert, load, reinterpret, splat, store, stream
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

UINT8, UINT16, FLOAT32, FLOAT16, BFLOAT16 = range(len(DTYPES))
_PIECE = 2048  # pixels rearranged at once
_NARROW = 4  # a window is narrow if its source is so many times as wide
_MOST_FETCHED = 256 << 10  # bytes, which stay in the second-level cache

# Parts and values of a float32, as its bits.
_MAGNITUDE_MASK = 0x7FFFFFFF
_EXPONENT_MASK = 0x7F800000
_FIRST_NAN = _EXPONENT_MASK + 1
_FLOAT16_SMALLEST_NORMAL = 0x38800000  # 2**-14
_FLOAT16_INFINITE = 0x47800000  # 2**16
_MANTISSA_BITS = 23
_FLOAT16_LOST_BITS = 13  # of those


@helper
def dtype_size(dtype: int) -> int:
    """The bytes in an element of the type with this position in DTYPES."""
    if dtype == UINT8:
        return 1
    return 4 if dtype == FLOAT32 else 2


@helper
def _half_bits(values: Vector, dtype: int) -> Vector:
    """The bits of the nearest float16 or bfloat16, with ties to even. Not every processor has an instruction for it."""
    bits = reinterpret(values, np.int32)
    magnitude = bits & _MAGNITUDE_MASK
    nan_mask = ((magnitude - _FIRST_NAN) >> 31) ^ -1  # all ones for a NaN, and otherwise zero
    if dtype == BFLOAT16:  # which is the top half of a float32
        is_odd = (magnitude >> 16) & 1
        half = (magnitude + 0x7FFF + is_odd) >> 16
    else:
        # Adding a power of two that is 2**13 times larger makes the processor round at float16's last bit, for
        # subnormal results too.
        magnitude = clamp(magnitude, 0, _FLOAT16_INFINITE)
        exponent = clamp(magnitude & _EXPONENT_MASK, _FLOAT16_SMALLEST_NORMAL, _FLOAT16_INFINITE)
        shifter = exponent + (_FLOAT16_LOST_BITS << _MANTISSA_BITS)
        rounded = reinterpret(reinterpret(magnitude, np.float32) + reinterpret(shifter, np.float32), np.int32)
        half = rounded - shifter + ((exponent - _FLOAT16_SMALLEST_NORMAL) >> _FLOAT16_LOST_BITS)
    sign = (bits >> 16) & 0x8000
    return convert(((half | nan_mask) & 0x7FFF) | sign, np.uint16)


@helper
def _stream_floats(out: Bytes, values: Pointer[Sample], count: int, gain: Vector, bias: Vector) -> None:
    for index in range(0, count, LANES):
        stream(out + FLOAT_BYTES * index, convert(load(values + index, LANES), np.float32) * gain + bias)


@helper
def open_outlet(outlet: Outlet, conversion: Operation, target: Picture, constants: Floats) -> None:
    """Describe a conversion of planes as an outlet, if it makes float32 planes whose rows are whole cache lines."""
    places = address(target.data) // FLOAT_BYTES | target.row_pitch | target.plane_pitch | conversion.x.size
    if places % LANES or conversion.mode != FLOAT32 or conversion.constants < 0 or target.pixel_pitch != 1:
        return
    outlet.data = cast(target.data, np.float32)
    outlet.width = conversion.x.size
    outlet.row_pitch = target.row_pitch
    outlet.plane_pitch = target.plane_pitch
    outlet.gains = constants + conversion.constants
    outlet.biases = outlet.gains + target.channels


@helper
def fill_outlet_row(outlet: Outlet, plane: int, row: int, values: Pointer[Sample]) -> None:
    out = cast(outlet.data + (plane * outlet.plane_pitch + row * outlet.row_pitch), np.uint8)
    gain = splat(outlet.gains[plane], np.float32, LANES)
    _stream_floats(out, values, outlet.width, gain, splat(outlet.biases[plane], np.float32, LANES))


@routine
def _scale(
    out: Bytes, dtype: int, values: Pointer[Sample], count: int, gains: Floats, period: int, bypasses_cache: int
) -> int:
    """Scale `count` values, a multiple of `LANES`, and write them as `dtype`.

    `gains` is a pattern of `period + LANES` numbers that repeats every `period`. The biases follow it, likewise.
    """
    biases = gains + (period + LANES)
    phase = 0
    advance = LANES % period
    if bypasses_cache and dtype == FLOAT32 and advance == 0 and address(out) % CACHE_LINE == 0:
        _stream_floats(out, values, count, load(gains, LANES), load(biases, LANES))
        return 0
    for index in range(0, count, LANES):
        floats = convert(load(values + index, LANES), np.float32)
        scaled = floats * load(gains + phase, LANES) + load(biases + phase, LANES)
        phase += advance - period if phase + advance >= period else advance
        if dtype == FLOAT32:
            store(out + FLOAT_BYTES * index, scaled)
        elif dtype == UINT8:
            store(out + index, convert(clamp(scaled, 0, 255), np.uint8))
        elif dtype == UINT16:
            store(out + 2 * index, convert(clamp(scaled, 0, 65535), np.uint16))
        else:
            store(out + 2 * index, _half_bits(scaled, dtype))
    return 0


@routine
def _rearrange(line: Pointer[Sample], source: Picture, pixels: Pointer[Sample], count: int) -> int:
    """Copy `count` pixels to `line` in the other layout: interleaved ones as planes of `count`, or the reverse."""
    channels = source.channels
    plane_pitch = source.plane_pitch
    is_planar = source.pixel_pitch == 1
    if channels == 3 and count >= LANES:
        for start in range(0, count, LANES):
            x = min(start, count - LANES)  # the last vector overlaps its neighbour
            if is_planar:
                red = load(pixels + x, LANES)
                green = load(pixels + (x + plane_pitch), LANES)
                blue = load(pixels + (x + 2 * plane_pitch), LANES)
                store(line + 3 * x, interleaved(red, green, blue))
            else:
                mixed = load(pixels + 3 * x, 48)
                store(line + x, red_of(mixed))
                store(line + (x + count), green_of(mixed))
                store(line + (x + 2 * count), blue_of(mixed))
        return 0

    if is_planar:
        pixel_pitch = 1
        out_pixel_pitch = channels
        out_plane_pitch = 1
    else:
        pixel_pitch = channels
        out_pixel_pitch = 1
        out_plane_pitch = count
    for channel in range(channels):
        for x in range(count):
            line[channel * out_plane_pitch + x * out_pixel_pitch] = pixels[channel * plane_pitch + x * pixel_pitch]
    return 0


@helper
def _fetch_if_narrow(source: Picture, corner: Pointer[Sample], height: int, width: int, sink: Bytes) -> None:
    """Load a byte of each cache line of a small window in a large picture, such as a patch of a kept image.

    Its rows lie on different pages. The processor waits for many of these loads at once, which it cannot between the
    stores of a conversion; and it drops a mere prefetch from a page that it has not seen lately.
    """
    planes = source.channels // source.pixel_pitch
    row_bytes = width * source.pixel_pitch * itemsize(corner)
    if source.row_pitch < _NARROW * width * source.pixel_pitch or height * planes * row_bytes > _MOST_FETCHED:
        return
    total = 0
    for y in range(height):
        for plane in range(planes):
            row = cast(corner + (y * source.row_pitch + plane * source.plane_pitch), np.uint8)
            for at in range(0, row_bytes + CACHE_LINE - 1, CACHE_LINE):
                total += row[min(at, row_bytes - 1)]
    sink[0] = total  # or the loads would be left out


@routine
def convert_pixels(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Crop `source`, whose data is at `pixels`, and convert it into `target`. Returns DONE or NO_MEMORY.

    An operation without constants keeps the values and their type. Nothing is written past the end of a row.
    """
    dtype = operation.mode
    channels = source.channels
    group = target.pixel_pitch  # elements to a pixel of the target
    element_bytes = dtype_size(dtype)
    planes = channels // group
    changes_layout = source.pixel_pitch != group
    pattern_size = group + LANES

    # The tables hold a vector of values and one of results, for the ends of rows; and each plane's two patterns.
    if not reserve(scratch.tables, FLOAT_BYTES * (2 * LANES + planes * 2 * pattern_size)):
        return NO_MEMORY
    if not reserve(scratch.lines, FLOAT_BYTES * _PIECE * channels):
        return NO_MEMORY
    line = cast(scratch.lines.data, pixels)
    tail = cast(scratch.tables.data, pixels)
    tail_out = scratch.tables.data + FLOAT_BYTES * LANES
    patterns = cast(scratch.tables.data, np.float32) + 2 * LANES
    if operation.constants >= 0:
        for pattern in range(2 * planes):
            plane = pattern >> 1
            first_constant = (pattern & 1) * channels  # the gains or the biases, in turn
            constants = scratch.constants + (operation.constants + first_constant + plane)
            channel = 0
            for element in range(pattern_size):
                patterns[pattern * pattern_size + element] = constants[channel]
                channel = 0 if channel + 1 == group else channel + 1

    corner = corner_of(operation, source, pixels, cropped=True)
    _fetch_if_narrow(source, corner, operation.y.size, operation.x.size, tail_out)
    height, width = row_shape(operation, source, target)
    piece_width = _PIECE if changes_layout else width
    for y in range(height):
        for x in range(0, width, piece_width):
            pixel_count = min(piece_width, width - x)
            piece = corner + (y * source.row_pitch + x * source.pixel_pitch)
            plane_pitch = source.plane_pitch
            if changes_layout:
                _rearrange(line, source, piece, pixel_count)
                piece = line
                plane_pitch = pixel_count
            count = pixel_count * group
            in_vectors = count & -LANES
            for plane in range(planes):
                out = target.data + element_bytes * (plane * target.plane_pitch + y * target.row_pitch + x * group)
                values = piece + plane * plane_pitch
                gains = patterns + plane * (2 * pattern_size)
                if operation.constants < 0:
                    copy(cast(out, pixels), values, count)
                    continue
                _scale(out, dtype, values, in_vectors, gains, group, scratch.streams)
                if in_vectors < count:
                    copy(tail, values + in_vectors, count - in_vectors)
                    _scale(tail_out, dtype, tail, LANES, gains + in_vectors % group, group, False)
                    copy(out + element_bytes * in_vectors, tail_out, element_bytes * (count - in_vectors))
    return DONE
