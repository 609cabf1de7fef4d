"""The statistics of a channel that has NaN, which stands for no data and is left out. It is the slow way."""

from math import inf, isnan

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Pointer, Sample
from pixfeed.native.picture import Picture


@helper
def statistics_without_nan(
    corner: Pointer[Sample], source: Picture, height: int, width: int
) -> tuple[int, float, float, float, float]:
    """The count of a channel's numbers, their lowest, highest and mean, and their sum of squared deviations."""
    count = 0
    lowest = inf
    highest = -inf
    first = 0.0  # the sums are of differences from this, which keeps them small
    total = 0.0
    total_squares = 0.0
    for y in range(height):
        for x in range(width):
            value = np.float64(corner[y * source.row_pitch + x * source.pixel_pitch])
            if not isnan(value):
                if count == 0:
                    first = value
                count += 1
                lowest = min(lowest, value)
                highest = max(highest, value)
                total += value - first
                total_squares += (value - first) * (value - first)
    divisor = max(count, 1)
    return count, lowest, highest, first + total / divisor, total_squares - total * total / divisor
