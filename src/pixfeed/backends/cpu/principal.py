"""The kernel that moves pixels along the principal axes of an image's colours, by way of a colour matrix.

Its square matrices are float64, row by row, with a side for each channel.
"""

from math import atan2, cos, sin, sqrt

import numpy as np

from pixfeed.backends.cpu.color_matrix import apply_color_matrix
from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import DOUBLE_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Doubles, Floats, Pointer, Sample, cast, clear
from pixfeed.native.picture import NO_MEMORY, Picture
from pixfeed.plan.operations.effects import PRINCIPAL_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_PRINCIPAL = PRINCIPAL_OPERATION.positions()
_SWEEPS = 8  # of Jacobi's method, which doubles its correct digits with each


@helper
def _find_moments(
    means: Doubles, covariance: Doubles, operation: Operation, source: Picture, pixels: Pointer[Sample]
) -> None:
    """Find the channels' means and their covariance, in the image's own units. Both must start as zeros."""
    channels = source.channels
    step = source.pixel_pitch
    end = operation.x.length * step
    count = operation.y.length * operation.x.length
    corner = corner_of(operation, source, pixels, cropped=False)
    for row in range(operation.y.length):
        for first in range(channels):
            firsts = row_of(source, corner, first, row)
            for second in range(first + 1):
                seconds = row_of(source, corner, second, row)
                total = 0.0
                products = 0.0
                for at in range(0, end, step):
                    total += firsts[at]
                    products += np.float64(firsts[at]) * seconds[at]
                covariance[first * channels + second] += products / count
                means[first] += total / count if second == first else 0.0
    for first in range(channels):
        for second in range(first + 1):
            covariance[first * channels + second] -= means[first] * means[second]
            covariance[second * channels + first] = covariance[first * channels + second]


@helper
def _turn(firsts: Doubles, seconds: Doubles, step: int, count: int, angle: float) -> None:
    """Turn two rows, or two columns, in their plane."""
    for at in range(0, count * step, step):
        first = firsts[at]
        firsts[at] = cos(angle) * first + sin(angle) * seconds[at]
        seconds[at] = cos(angle) * seconds[at] - sin(angle) * first


@routine
def _diagonalise(matrix: Doubles, axes: Doubles, side: int) -> int:
    """Leave a symmetric matrix's eigenvalues on its diagonal, and its eigenvectors in the columns of `axes`."""
    for number in range(side):
        axes[number * side + number] = 1
    for _ in range(_SWEEPS):
        for first in range(side):
            for second in range(first + 1, side):
                difference = matrix[first * side + first] - matrix[second * side + second]
                angle = atan2(2 * matrix[first * side + second], difference) / 2  # which puts the larger value first
                _turn(matrix + first * side, matrix + second * side, 1, side, angle)
                _turn(matrix + first, matrix + second, side, side, angle)
                _turn(axes + first, axes + second, side, side, angle)
    return 0


@helper
def _build_matrix(
    matrix: Floats, means: Doubles, variances: Doubles, axes: Doubles, channels: int, operation: Operation
) -> None:
    """Write a `ColorMatrix`'s data, from a diagonalised covariance."""
    white = np.float64(operation.values[_PRINCIPAL.high])
    for out_channel in range(channels):
        weights = matrix + out_channel * (channels + 1)
        offset = 0.0
        for channel in range(channels):
            spread = max(variances[channel * channels + channel], 0.0) / (white * white)
            if channels == 1:
                spread = sqrt(spread)
            weight = axes[out_channel * channels + channel] * operation.data[channel] * spread
            weights[channel] = weight + (channel == out_channel)
            offset -= weight * means[channel]
        weights[channels] = offset


@routine
def shift_principal_colours(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Measure all that the operation sees, and have the colour matrix's kernel do the rest."""
    channels = source.channels
    size = channels * (channels + 1)  # of the largest of the four arrays
    if not reserve(scratch.summary, 4 * size * DOUBLE_BYTES):
        return NO_MEMORY
    means = cast(scratch.summary.data, np.float64)
    covariance = means + size
    axes = covariance + size
    matrix = cast(axes + size, np.float32)
    clear(means, 3 * size)
    _find_moments(means, covariance, operation, source, pixels)
    _diagonalise(covariance, axes, channels)
    _build_matrix(matrix, means, covariance, axes, channels, operation)

    factors = operation.data
    operation.data = matrix
    status = apply_color_matrix(operation, source, pixels, target, scratch)
    operation.data = factors
    return status
