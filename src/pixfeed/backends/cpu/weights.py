"""The weights with which a resize sums input pixels, along one axis.

Each output pixel is a weighted sum of a few neighbouring input pixels, its *taps*. A tap's weight is the value of the
interpolation's filter (such as a triangle, for bilinear) at its distance from the output pixel's centre.
The weights are computed in Pillow's order of operations, so that they round as Pillow's do.

For uint8 pixels, Pillow's weights are *fixed-point* numbers with 22 bits of fraction. Vector units multiply 16-bit
numbers twice as quickly as 32-bit ones, so we split each weight into a *low* and a *high part*, sum with each, and join
the two sums at the end. Other pixel types have float32 weights.

PyTorch's weights for uint8 are int16, with as many bits of fraction as the largest along the axis leaves room for. To
give its pixels, we round the weights to those bits first. OpenCV's bilinear resize needs no more than that either. Such
*short* weights fit in their high parts alone, which halves the work.
"""

from math import cos, floor, pi, sin

import numpy as np

from pixfeed.backends.cpu.sizes import DOUBLE_BYTES, FLOAT_BYTES, INT_BYTES, aligned
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Doubles, Ints, Pointer, Struct, cast, clear
from pixfeed.native.vector import (
    Vector,
    convert,
    floored,
    load,
    maximum,
    ramp,
    reinterpret,
    shuffler,
    splat,
    store,
    where_less,
)
from pixfeed.plan.geometry import (
    AREA,
    BICUBIC,
    BILINEAR,
    BOX,
    HAMMING,
    LANCZOS,
    LANCZOS4,
    NEAREST,
    centre_pixel,
    corner_pixel,
    filter_of,
    grows,
    rounds_as_opencv,
    rounds_as_torch,
    scale_and_radius,
    stretch,
    taps,
)
from pixfeed.plan.table import Axis, Operation

WEIGHT_BITS = 22  # of fraction, in a fixed-point weight
LOW_BITS = 11  # of those, in its low part
_LOW_MASK = (1 << LOW_BITS) - 1
FIXED_HALF = 1 << (WEIGHT_BITS - 1)
HIGH_BITS = WEIGHT_BITS - LOW_BITS
_SHORT_BITS = 14  # the most with which an int16 holds 1

FLOATS, TWO_PARTS, FEWEST_PARTS = range(3)  # the forms of weights; the last is short where that loses nothing

PILLOW_SHARPNESS = -0.5  # the parameter of the cubic filter
PYTORCH_SHARPNESS = -0.75  # which is OpenCV's too
_HAMMING_FLOOR = float(np.float32(0.54))  # Pillow has these two as float32
_HAMMING_SWING = float(np.float32(0.46))
_INT16_LIMIT = 1 << 15

TAP_RUN = 4  # taps that are weighed at once
_in_pairs = shuffler([0, 2, 8, 10, 4, 6, 12, 14])  # from the low and the high parts of a run, as int32


class Weights(Struct):
    """The taps of every output pixel along one axis.

    Output i sums `counts[i]` weights from `weights + i * pitch`, times the input pixels from `lowest + firsts[i]` on.
    Fixed-point weights come in pairs of taps, as four int16: both low parts, and then both high parts.
    """

    size: int  # the number of outputs
    firsts: Ints
    counts: Ints
    weights: Pointer[np.int32]  # four bytes to a tap, either float32 or fixed-point
    pitch: int
    most: int  # an even number that no count passes; each output's weights go on with zeros as far as this
    direction: int  # from one tap's pixel to the next: 1, or -1 if the input is flipped
    lowest: int  # the first of the input pixels that are read
    length: int  # and how many they are
    short_bits: int  # of fraction in the high parts, if those are the whole weights; and otherwise 0


@helper
def _most_taps(operation: Operation, axis: Axis) -> int:
    """Whole runs of taps, so many that no output has more."""
    _, radius = scale_and_radius(operation, axis)
    return aligned(min(int(2 * radius) + 2, axis.length), TAP_RUN)


@helper
def weights_bytes(operation: Operation, axis: Axis) -> int:
    """The memory that `build_weights` needs, in whole int64.

    It has a first and a count for each output, one output's weights as float64, and all the outputs' weights.
    """
    bytes_per_tap = FLOAT_BYTES * axis.size + DOUBLE_BYTES
    return aligned(2 * INT_BYTES * axis.size + bytes_per_tap * _most_taps(operation, axis), INT_BYTES)


@helper
def cubic_sharpness(operation: Operation) -> float:
    """The parameter of the cubic filter: Pillow's with antialiasing, and PyTorch's without."""
    return PILLOW_SHARPNESS if operation.antialias else PYTORCH_SHARPNESS


@helper
def _cubic_pieces(distance: Vector, sharpness: float) -> tuple[Vector, Vector]:
    """The cubic filter's formulas for distances below 1, and from 1 to 2. It takes a number or a vector."""
    near = (distance * (sharpness + 2.0) - (sharpness + 3.0)) * distance * distance + 1.0
    far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * sharpness
    return near, far


@helper
def filter_weight(operation: Operation, distance: float) -> float:
    """The value of a bilinear or bicubic filter at a distance from its centre, which must not be negative."""
    if filter_of(operation) != BICUBIC:
        return max(1.0 - distance, 0.0)
    near, far = _cubic_pieces(distance, cubic_sharpness(operation))
    return float(near if distance < 1.0 else far if distance < 2.0 else 0.0)


@helper
def _filter_weights(operation: Operation, offsets: Vector) -> Vector:
    """The same for a run of offsets to either side of the centre."""
    zeros = splat(0, np.float64, TAP_RUN)
    distances = maximum(offsets, zeros - offsets)
    if filter_of(operation) != BICUBIC:
        return maximum(zeros + 1.0 - distances, zeros)
    near, far = _cubic_pieces(distances, cubic_sharpness(operation))
    return where_less(distances, 1.0, near, where_less(distances, 2.0, far, zeros))


@helper
def _sinc(x: float) -> float:
    angle = x * pi
    return sin(angle) / angle if angle else 1.0


@helper
def _resize_weight(operation: Operation, offset: float) -> float:
    """The value of any filter but the nearest and the area, at an offset to either side of its centre."""
    kind = filter_of(operation)
    distance = abs(offset)
    if kind == LANCZOS:
        return _sinc(distance) * _sinc(distance / 3) if distance < 3.0 else 0.0
    if kind == LANCZOS4:
        return _sinc(distance) * _sinc(distance / 4) if distance < 4.0 else 0.0
    if kind == BOX:
        return 1.0 if -0.5 < offset <= 0.5 else 0.0
    if kind == HAMMING:
        window = _HAMMING_FLOOR + _HAMMING_SWING * cos(distance * pi) if distance else 1.0
        return _sinc(distance) * window if distance < 1.0 else 0.0
    return filter_weight(operation, distance)


@helper
def _weigh_taps(
    exact: Doubles, most: int, operation: Operation, length: int, span: tuple[float, int, int], units_per_pixel: float
) -> float:
    """Write `most` weights for the `span` that `taps` gives, from its first tap on the image. Returns their sum."""
    centre, start, stop = span
    first = max(start, 0)
    end = min(stop, length)
    total = 0.0
    if filter_of(operation) <= BICUBIC:  # the usual filters, in a loop with no calls
        pixels = ramp(np.float64, TAP_RUN) + first
        for tap in range(0, most, TAP_RUN):
            weights = _filter_weights(operation, (pixels - centre + 0.5) * units_per_pixel)
            store(exact + tap, where_less(pixels, end, weights, splat(0, np.float64, TAP_RUN)))
            total = total + exact[tap] + exact[tap + 1] + exact[tap + 2] + exact[tap + 3]
            pixels += TAP_RUN
    else:
        for tap in range(most):
            offset = (first + tap - centre + 0.5) * units_per_pixel
            exact[tap] = _resize_weight(operation, offset) if first + tap < end else 0.0
            total += exact[tap]
    # Pillow drops the taps outside the image. Without antialiasing they repeat the edge, as in PyTorch.
    if stop - start > end - first and not operation.antialias:
        for pixel in range(start, stop):
            if pixel < first or pixel >= end:
                weight = _resize_weight(operation, pixel - centre + 0.5)
                edge_tap = 0 if pixel < first else end - 1 - first
                exact[edge_tap] += weight
                total += weight
    return total if total else 1.0  # rounding can leave a box with no tap inside it


@routine
def _weigh_areas(exact: Doubles, most: int, operation: Operation, axis: Axis, place: int, first: int) -> int:
    """Write `most` weights for resized pixel `place`: the share of it that each input pixel from `first` on covers.

    If either axis grows, OpenCV takes only two taps along both, even along one that shrinks. Where a resized pixel
    starts just on an input pixel's edge, its rounding then decides between whole pixels, so this repeats that.
    """
    if not grows(operation):
        scale = axis.length / axis.scaled
        for tap in range(most):
            covered = min(first + tap + 1, (place + 1) * scale) - max(first + tap, place * scale)
            exact[tap] = max(covered, 0.0) / scale
        return 0
    pixel = corner_pixel(operation, axis, place)
    rest = float(np.float32(place + 1 - (pixel + 1) * (axis.scaled / axis.length)))
    share = rest - floor(rest) if rest > 0 and pixel + 1 < axis.length else 0.0
    for tap in range(most):
        exact[tap] = (1.0 - share) * (first + tap == pixel) + share * (first + tap == pixel + 1)
    return 0


@routine
def _torch_bits(exact: Doubles, pitch: int, operation: Operation, axis: Axis) -> int:
    """The bits of fraction in PyTorch's weights. Outputs that are cropped away count too."""
    scale, radius = scale_and_radius(operation, axis)
    units_per_pixel = 1.0 / stretch(operation, axis)
    largest = 0.0
    for place in range(axis.scaled):
        total = _weigh_taps(exact, pitch, operation, axis.length, taps(scale, radius, place), units_per_pixel)
        heaviest = 0.0
        for tap in range(pitch):
            heaviest = max(heaviest, exact[tap])
        largest = max(largest, heaviest / total)
    bits = 0
    while bits < WEIGHT_BITS and int(0.5 + largest * (2 << bits)) < _INT16_LIMIT:
        bits += 1
    return bits


@helper
def _round_weights(exact: Doubles, count: int, total: float, bits: int) -> None:
    """Divide weights by their `total`, and round them to so many bits of fraction, with halves away from zero."""
    for tap in range(0, count, TAP_RUN):
        weights = load(exact + tap, TAP_RUN) / total
        sizes = floored(maximum(weights, weights * -1) * (1 << bits) + 0.5) * (1 / (1 << bits))
        store(exact + tap, where_less(weights, 0, sizes * -1, sizes))


@helper
def join_sums(low: Vector, high: Vector, short_bits: int) -> Vector:
    """Rounded pixel values, from the sums with the weights' low parts and with their high parts."""
    if short_bits:
        return (high + (1 << (short_bits - 1))) >> short_bits
    return ((low >> LOW_BITS) + high + (1 << (HIGH_BITS - 1))) >> HIGH_BITS


@helper
def put_weights(out: Pointer[np.int32], exact: Doubles, count: int, total: float, is_fixed_point: int) -> None:
    """Write `count` weights over their `total`, in the form that `Weights` describes. It works in whole runs."""
    halves = splat(0.5, np.float64, TAP_RUN)
    for tap in range(0, count, TAP_RUN):
        shares = load(exact + tap, TAP_RUN) / total
        if is_fixed_point:
            fixed = convert(shares * (1 << WEIGHT_BITS) + where_less(shares, 0, halves * -1, halves), np.int32)
            store(
                out + tap, _in_pairs(reinterpret(fixed & _LOW_MASK, np.int16), reinterpret(fixed >> LOW_BITS, np.int16))
            )
        else:
            store(out + tap, convert(shares, np.float32))


@helper
def _rounding_bits(exact: Doubles, pitch: int, operation: Operation, axis: Axis) -> int:
    """The bits of fraction to which a resize of bytes rounds its weights so that they are short, or else 0."""
    if filter_of(operation) == NEAREST or (rounds_as_opencv(operation) and filter_of(operation) == BILINEAR):
        return _SHORT_BITS
    return _torch_bits(exact, pitch, operation, axis) if rounds_as_torch(operation) else 0


@routine
def build_weights(table: Weights, operation: Operation, axis: Axis, form: int, memory: Bytes) -> int:
    """Fill `table` with the weights of a resize along `axis`. Its arrays go in `memory`, which has `weights_bytes`."""
    size = axis.size
    length = axis.length
    pitch = _most_taps(operation, axis)
    firsts = cast(memory, np.int64)
    counts = firsts + size
    exact = cast(counts + size, np.float64)  # one output's weights, before they are made to add up to 1
    weights = cast(exact + pitch, np.int32)
    clear(exact, pitch)
    scale, radius = scale_and_radius(operation, axis)
    units_per_pixel = 1.0 / stretch(operation, axis)
    is_nearest = filter_of(operation) == NEAREST
    is_fixed_point = form != FLOATS
    bits = _rounding_bits(exact, pitch, operation, axis) if is_fixed_point else 0
    table.short_bits = bits if form == FEWEST_PARTS else 0

    # Every output gets as many taps as the widest: loops of varying length cost more than a few sums with zero.
    widest = 0
    for output in range(size):
        _, start, stop = taps(scale, radius, axis.offset + axis.step * output)
        widest = max(widest, stop - start)
    most = 2 if is_nearest else min((widest + 1) & -2, pitch)

    lowest = length  # of the input pixels read so far
    highest = 0
    nearest_place = 0  # for a nearest resize: a resized pixel, and its centre in the input
    nearest_centre = scale * 0.5
    for ascending in range(size):
        output = ascending if axis.step > 0 else size - 1 - ascending
        place = axis.offset + axis.step * output
        centre, start, stop = taps(scale, radius, place)
        first = max(start, 0)
        end = min(stop, length)
        if is_nearest:
            while nearest_place < place:  # Pillow adds up its steps, and the rounding decides between pixels that tie
                nearest_place += 1
                nearest_centre += scale
            pixel = centre_pixel(axis, place) if rounds_as_torch(operation) else int(nearest_centre)
            first = corner_pixel(operation, axis, place) if operation.floors else min(max(pixel, first), end - 1)
            end = first + 1
            exact[0] = 1.0
            exact[1] = 0.0
            total = 1.0
        elif filter_of(operation) == AREA:
            _weigh_areas(exact, most, operation, axis, place, first)
            total = 1.0
        else:
            total = _weigh_taps(exact, most, operation, length, (centre, start, stop), units_per_pixel)
        if bits:
            _round_weights(exact, most, total, bits)
            total = (1 << HIGH_BITS) / (1 << bits) if form == FEWEST_PARTS else 1.0
        put_weights(weights + output * pitch, exact, most, total, is_fixed_point)
        firsts[output] = axis.direction * first
        counts[output] = end - first
        lowest = min(lowest, first)
        highest = max(highest, end - 1)

    # Count the firsts from the pixel that is lowest in memory, which in a flipped input is the highest along the axis.
    table.most = most
    lowest_offset = lowest if axis.direction > 0 else -highest
    for output in range(size):
        firsts[output] -= lowest_offset
    table.size = size
    table.firsts = firsts
    table.counts = counts
    table.weights = weights
    table.pitch = pitch
    table.direction = axis.direction
    table.lowest = axis.origin + lowest_offset
    table.length = highest - lowest + 1
    return 0
