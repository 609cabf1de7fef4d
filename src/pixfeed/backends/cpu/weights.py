"""Resampling filters. The weights are computed in Pillow's order of operations, so that they round as Pillow's do."""

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, cast
from pixfeed.native.vector import Vector
from pixfeed.plan.geometry import BICUBIC, NEAREST, corner_pixel, scale_and_radius, stretch, taps
from pixfeed.plan.table import Axis, Operation

WEIGHT_BITS = 22
LOW_BITS = 11


class Weights(Struct):
    """Output i sums `counts[i]` weights from `weights + i * pitch`, times the pixels from `lowest + firsts[i]` on."""

    size: int
    firsts: Ints
    counts: Ints
    weights: Pointer[np.int32]  # float32; or, for uint8, two taps' low parts as int16 and then their high parts
    pitch: int
    most: int  # no count is larger, and each output's weights go on with zeros as far as this
    direction: int  # from one tap's pixel to the next
    lowest: int  # the range of input pixels read
    length: int


@helper
def _most_taps(operation: Operation, axis: Axis) -> int:
    return min(int(4 * stretch(operation, axis)) + 2, axis.length) + 1 & -2


@helper
def filter_bytes(operation: Operation, axis: Axis) -> int:
    return (16 * axis.size + (4 * axis.size + 8) * _most_taps(operation, axis) + 7) & -8


@helper
def cubic_sharpness(operation: Operation) -> float:
    return -0.5 if operation.antialias else -0.75  # Pillow's cubic, and PyTorch's and OpenCV's


@helper
def filter_weight(operation: Operation, distance: float) -> float:
    if operation.mode != BICUBIC:
        return max(1.0 - distance, 0.0)
    a = cubic_sharpness(operation)
    if distance < 1.0:
        return ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
    return (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a if distance < 2.0 else 0.0


@helper
def _fixed(weight: float) -> int:
    """Its low part, and 32 bits further up its high part."""
    fixed = int(weight * (1 << WEIGHT_BITS) + (-0.5 if weight < 0 else 0.5))
    return fixed & ((1 << LOW_BITS) - 1) | (fixed >> LOW_BITS & 0xFFFF) << 32


@helper
def whole_sums(low: Vector, high: Vector) -> Vector:
    """Rounded, from the sums with the weights' low and high parts."""
    return low + (high << LOW_BITS) + (1 << WEIGHT_BITS - 1) >> WEIGHT_BITS


@helper
def put_weights(pair: Pointer[np.int32], first: float, second: float, fixed_point: int) -> None:
    """Write two neighbouring taps' weights, in the form that `Weights` describes."""
    if fixed_point:
        cast(pair, np.int64)[0] = _fixed(first) | _fixed(second) << 16
    else:
        cast(pair, np.float32)[0], cast(pair, np.float32)[1] = first, second


@routine
def build_filter(table: Weights, operation: Operation, axis: Axis, fixed_point: int, memory: Bytes) -> int:
    """Fill `table`, using `filter_bytes` of `memory`."""
    size, length, pitch = axis.size, axis.length, _most_taps(operation, axis)
    firsts, counts = cast(memory, np.int64), cast(memory, np.int64) + size
    exact = cast(counts + size, np.float64)
    weights = cast(exact + pitch, np.int32)
    (scale, radius), shrink = scale_and_radius(operation, axis), 1.0 / stretch(operation, axis)
    lowest, highest, span = length, 0, 0
    for output in range(size):
        _, start, stop = taps(scale, radius, axis.offset + axis.step * output)
        span = max(span, stop - start)
    # Every output takes as many turns as the longest: loops of varying length cost more than their sums.
    most, walked, nearest = 2 if operation.mode == NEAREST else min(span + 1 & -2, pitch), 0, scale * 0.5
    for ascending in range(size):
        output = ascending if axis.step > 0 else size - 1 - ascending
        place = axis.offset + axis.step * output
        centre, start, stop = taps(scale, radius, place)
        first, end, total = max(start, 0), min(stop, length), 0.0
        if operation.mode == NEAREST:
            while walked < place:  # Pillow adds up its steps, and the rounding decides between pixels that tie
                walked, nearest = walked + 1, nearest + scale
            first = corner_pixel(axis, place) if operation.floors else min(max(int(nearest), first), end - 1)
            end, exact[0], exact[1], total = first + 1, 1.0, 0.0, 1.0
        else:
            for tap in range(most):
                weight = filter_weight(operation, abs((first + tap - centre + 0.5) * shrink))
                exact[tap] = weight = weight * (first + tap < end)
                total += weight
            # Pillow drops the taps outside the image. Without antialiasing they repeat the edge, as in PyTorch.
            for pixel in range(start, stop if stop - start > end - first and not operation.antialias else start):
                weight = filter_weight(operation, abs(pixel - centre + 0.5)) * (pixel < first or pixel >= end)
                exact[0 if pixel < first else end - 1 - first] += weight
                total += weight
        for tap in range(0, most, 2):
            put_weights(weights + (output * pitch + tap), exact[tap] / total, exact[tap + 1] / total, fixed_point)
        firsts[output], counts[output] = axis.direction * first, end - first
        lowest, highest = min(lowest, first), max(highest, end - 1)
    table.most = most
    low_end = lowest if axis.direction > 0 else -highest
    for output in range(size):
        firsts[output] -= low_end
    table.size, table.firsts, table.counts, table.weights, table.pitch = size, firsts, counts, weights, pitch
    table.direction, table.lowest, table.length = axis.direction, axis.origin + low_end, highest - lowest + 1
    return 0
