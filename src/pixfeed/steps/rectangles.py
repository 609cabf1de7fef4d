"""Rectangles in whole pixels, and those of random area and shape that RandomResizedCrop and RandomErasing draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, PerRow, Window

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_LONGEST_SIDE = 2**40  # far past what the planner accepts; it only keeps a huge float from overflowing


def whole_pixels(sides: NDArray[Any]) -> NDArray[np.int64]:
    """Round the lengths of sides down, to at least one pixel."""
    return sides.clip(1, _LONGEST_SIDE).astype(np.int64)


def scaled_sides(
    images: Images, factor: NDArray[np.float64], to_nearest: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each image's height and width times its factor, rounded down or else `to_nearest`."""
    height = images.height * factor
    width = images.width * factor
    if to_nearest:
        return whole_pixels(np.rint(height)), whole_pixels(np.rint(width))
    return whole_pixels(height), whole_pixels(width)


def window_anywhere(rng: Rng, images: Images, height: PerRow, width: PerRow) -> Window:
    """Return a window of this size, at a uniformly drawn place in each image."""
    return Window(rng.up_to(images.height - height), rng.up_to(images.width - width), height, width)


def draw_patch(
    rng: Rng, images: Images, scale: Sequence[float], log_ratio: Sequence[float], parts: PerRow = 1
) -> tuple[Window, NDArray[np.bool_]]:
    """Draw the rectangle that RandomErasing paints over: the first of ten that is smaller than the image both ways.

    `scale` is the range of its share of one of the image's equal `parts`, and `log_ratio` that of the logarithm of its
    height over its width. Also returns whether any of the ten fitted.
    """
    from pixfeed.steps.rectangle_kernels import ATTEMPTS, fit_rectangles  # not at the top: it imports Numba

    uniforms = rng.in_turn(ATTEMPTS, ATTEMPTS)
    ranges = np.array([*scale, -log_ratio[1], -log_ratio[0]], np.float64)  # the kernel's ratio is the other way up
    out = np.empty((3, len(uniforms)), np.int64)
    limits = np.array([images.height / parts * images.width, images.height - 1, images.width - 1], np.int64)
    areas, max_heights, max_widths = limits
    fit_rectangles(out, len(uniforms), uniforms, ranges, areas, 0, max_heights, max_widths)
    return window_anywhere(rng, images, out[0], out[1]), out[2] > 0


def draw_window(rng: Rng, images: Images, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    """Draw RandomResizedCrop's window: one that fits, or else the largest centre crop whose shape is within `ratio`."""
    from pixfeed.steps.rectangle_kernels import ATTEMPTS, fit_windows  # not at the top: it imports Numba

    uniforms = rng.in_turn(ATTEMPTS, ATTEMPTS, 1, 1)
    ranges = np.array([*scale, *map(math.log, ratio), *ratio], np.float64)
    out = np.empty((4, len(uniforms)), np.int64)
    sides = np.array([images.height, images.width], np.int64)
    fit_windows(out, len(uniforms), uniforms, ranges, sides[0], sides[1])
    return Window(out[0], out[1], out[2], out[3])
