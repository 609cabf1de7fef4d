"""Draw rectangles of random area and shape, as torchvision's RandomResizedCrop and RandomErasing do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_ATTEMPTS = 10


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
