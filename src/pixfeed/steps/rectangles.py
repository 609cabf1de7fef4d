"""Rectangles in whole pixels, and those of random area and shape that RandomResizedCrop and RandomErasing draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Window

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_LONGEST_SIDE = 2**40  # far past what the planner accepts; it only keeps a huge float from overflowing


def whole_pixels(sides: NDArray[Any]) -> NDArray[np.int64]:
    """Round the lengths of sides down, to at least one pixel."""
    return sides.clip(1, _LONGEST_SIDE).astype(np.int64)


def draw_rectangles(
    rng: Rng,
    images: Images,
    scale: Sequence[float],
    log_ratio: tuple[float, float],
    min_side: int,
    max_height: NDArray[np.int64],
    max_width: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """Draw ten rectangles for each row, and keep the first whose sides are within the limits.

    `scale` is the range of its share of the image's area, and `log_ratio` that of the logarithm of its width over its
    height. Returns the heights, the widths, and whether any of the ten fitted. Where none did, the sides are 0.
    """
    from pixfeed.steps.rectangle_kernels import ATTEMPTS, fit_rectangles  # not at the top: it imports Numba

    uniforms = rng.in_turn(ATTEMPTS, ATTEMPTS)
    ranges = np.array([*scale, *log_ratio], np.float64)
    out = np.empty((3, len(uniforms)), np.int64)
    areas, max_height, max_width = np.array([images.height * images.width, max_height, max_width], np.int64)
    fit_rectangles(out, len(uniforms), uniforms, ranges, areas, min_side, max_height, max_width)
    return out[0], out[1], out[2] > 0


def draw_window(rng: Rng, images: Images, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    """Draw RandomResizedCrop's window: one that fits, or else the largest centre crop whose shape is within `ratio`."""
    from pixfeed.steps.rectangle_kernels import ATTEMPTS, fit_windows  # not at the top: it imports Numba

    uniforms = rng.in_turn(ATTEMPTS, ATTEMPTS, 1, 1)
    ranges = np.array([*scale, *map(math.log, ratio), *ratio], np.float64)
    out = np.empty((4, len(uniforms)), np.int64)
    sides = np.array([images.height, images.width], np.int64)
    fit_windows(out, len(uniforms), uniforms, ranges, sides[0], sides[1])
    return Window(out[0], out[1], out[2], out[3])
