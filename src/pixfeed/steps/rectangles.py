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

_ATTEMPTS = 10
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
    image_areas = images.height * images.width
    areas = rng.uniforms(_ATTEMPTS, scale[0], scale[1]) * image_areas[:, None]
    ratios = np.exp(rng.uniforms(_ATTEMPTS, *log_ratio))
    heights = np.rint(np.sqrt(areas / ratios))
    widths = np.rint(np.sqrt(areas * ratios))

    is_large_enough = np.minimum(heights, widths) >= min_side
    fits = is_large_enough & (heights <= max_height[:, None]) & (widths <= max_width[:, None])
    first_fit = (np.arange(len(fits)), fits.argmax(axis=1))
    found = fits[first_fit]
    height = (heights[first_fit] * found).astype(np.int64)
    width = (widths[first_fit] * found).astype(np.int64)
    return height, width, found


def draw_window(rng: Rng, images: Images, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    """Draw RandomResizedCrop's window: one that fits, or else the largest centre crop whose shape is within `ratio`."""
    narrowest, widest = ratio
    log_ratio = (math.log(narrowest), math.log(widest))
    height, width, found = draw_rectangles(
        rng, images, scale, log_ratio, min_side=1, max_height=images.height, max_width=images.width
    )
    top = rng.up_to(images.height - height)
    left = rng.up_to(images.width - width)

    if np.count_nonzero(found) < len(found):  # quicker than found.all() on a few rows
        centre_height = np.rint(images.width / narrowest).clip(1, images.height).astype(np.int64)
        centre_width = np.rint(images.height * widest).clip(1, images.width).astype(np.int64)
        height = np.where(found, height, centre_height)
        width = np.where(found, width, centre_width)
        top = np.where(found, top, (images.height - height) // 2)
        left = np.where(found, left, (images.width - width) // 2)
    return Window(top, left, height, width)
