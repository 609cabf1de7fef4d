"""Crops that choose their place by the mask, as the steps before them have left it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.images import Masks
from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.crop import PAD_IT, excess_over
from pixfeed.steps.options import (
    Check,
    Fill,
    Pair,
    Size,
    colour,
    fill_values,
    optional,
    probability,
    whole_pair,
    wholes,
)
from pixfeed.support.arguments import real, reals, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_TRIALS = 1000


def _masks_of(images: Images) -> Masks:
    if images.masks is None:
        raise images.error("it chooses its crop by the field 'mask', and there is none")
    return images.masks


@dataclass(frozen=True)
class CropNonEmptyMaskIfExists(Occasional):
    """Crop round a pixel that is drawn from the mask's foreground, or anywhere if it has none.

    Foreground is every value but 0, wherever the steps before have left it. Padding does not count, unless its step has
    a `fill_mask`, or it was made by a `Mosaic` or before a `Map`: then name its value in `ignore_values`. The whole
    mask is read, but only the image's window is decoded.

    Args:
        height: The crop's height in pixels. An image that is smaller than the crop is an error.
        width: The crop's width in pixels.
        ignore_values: More values that are not foreground, such as [255].
        ignore_channels: For a mask with channels, the numbers of those that do not count.
        p: The probability that an image is cropped, from 0 to 1.

    >>> mask = np.zeros((100, 100), np.uint8)
    >>> mask[90, 7] = 3
    >>> out = pf.Pipeline(pf.CropNonEmptyMaskIfExists(4, 4))({"image": np.zeros((100, 100, 3), np.uint8), "mask": mask})
    >>> out["mask"].shape, int(out["mask"].max())
    ((4, 4), 3)
    """

    height: int
    width: int
    ignore_values: Sequence[float] | None = None
    ignore_channels: Sequence[int] | None = None
    p: float = 1.0

    needs = ("mask",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(height=whole, width=whole)
        self._check(ignore_values=_unless_empty(reals), ignore_channels=_unless_empty(partial(wholes, least=0)))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        from pixfeed.steps.mask_counts import foreground_pixel  # not at the top: it loads Numba

        excess_y, excess_x = excess_over(images, self.height, self.width, PAD_IT)
        background = (0, *(self.ignore_values or ()))
        draws = rng.in_turn(1, 1, 1, 1, 1).tolist()

        def choose_corner(row: int, mask: NDArray[Any]) -> tuple[int, int]:
            if mask.ndim == 3 and self.ignore_channels:
                mask = mask[..., ~np.isin(np.arange(mask.shape[2]), self.ignore_channels)]
            y, x = foreground_pixel(mask, background, draws[row][0])
            top = _start_round(y, self.height, int(excess_y[row]), *draws[row][1:3])
            left = _start_round(x, self.width, int(excess_x[row]), *draws[row][3:])
            return top, left

        corners = np.array(_masks_of(images).each(choose_corner, fill=0))
        return [Window(corners[:, 0], corners[:, 1], self.height, self.width)]


def _start_round(pixel: int, length: int, excess: int, free_draw: float, offset_draw: float) -> int:
    """Where a crop starts along one axis so that it holds a pixel, or anywhere up to `excess` if that is -1."""
    if pixel < 0:
        return int(free_draw * (excess + 1))
    return min(max(pixel - int(offset_draw * length), 0), excess)


def _unless_empty(check: Check) -> Check:
    """Return a check that makes None of an empty list."""
    return optional(lambda name, values: check(name, values) if np.size(values) else None)


@dataclass(frozen=True)
class ClassBalancedCrop(Step):
    """Try random crops until one has no class that covers too much of it, as MMSegmentation's `cat_max_ratio` does.

    It judges the mask as the steps before have left it. The whole mask is read, but only the image's window is decoded.
    An image that is smaller than the crop is padded below and to the right.

    Args:
        size: The crop's size in pixels: (height, width), or one number for a square.
        max_share: Every class must have less than this share of the crop's counted pixels, from 0 to 1.
        ignore_index: The value of the pixels that are not counted. With None it is the loader's `mask_fill`, which is
            255 for class numbers, unless that is 0.
        trials: How many crops to judge, from 1 to 1,000. If none will do, it takes one more at random.
        fill: The image's padding, in the pixels' own scale: one number, or one for each channel.

    >>> mask = np.zeros((8, 40), np.uint8)
    >>> mask[:, 20:] = 1
    >>> step = pf.ClassBalancedCrop(8, max_share=0.6, trials=1000)
    >>> pf.Pipeline(step)({"image": np.zeros((8, 40, 3), np.uint8), "mask": mask})["mask"][0].tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    size: Size
    max_share: float = 0.75
    ignore_index: float | None = None
    trials: int = 10
    fill: Fill = 0

    needs = ("mask",)

    def __post_init__(self) -> None:
        self._check(size=whole_pair, max_share=probability, ignore_index=optional(real), fill=colour)
        self._check(trials=partial(whole, most=_MOST_TRIALS))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        from pixfeed.steps.mask_counts import first_mixed_window  # not at the top: it loads Numba

        masks = _masks_of(images)
        size = cast(Pair, self.size)
        ignored = (masks.fill() or None) if self.ignore_index is None else self.ignore_index
        spare = np.maximum(np.stack([images.height, images.width], axis=1) - size, 0)
        draws = rng.uniforms(2 * (self.trials + 1)).reshape(len(spare), -1, 2)
        corners = (draws * (spare[:, None] + 1)).astype(np.int64)

        def choose_corner(row: int, mask: NDArray[Any]) -> NDArray[np.int64]:
            if mask.shape[2:] not in ((), (1,)):
                raise images.error(f"it counts class numbers, but the mask has {mask.shape[2]} channels", row)
            number = first_mixed_window(mask.reshape(mask.shape[:2]), corners[row], size, ignored, self.max_share)
            return np.asarray(corners[row, number])

        top, left = np.array(masks.each(choose_corner)).T
        return [Window(top, left, *size, "constant", fill_values(self.fill))]
