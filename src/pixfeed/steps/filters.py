"""Steps that blur, sharpen, compress, add noise or erase. Pixels stay in their places, and targets as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from pixfeed.plan.primitives import GAUSSIAN, LARGEST, SHARPEN, Erase, Filter, Images, Jpeg, Noise, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.draws import drawn, drawn_whole
from pixfeed.steps.options import (
    Fill,
    Pair,
    Range,
    Size,
    colour_or,
    fill_values,
    not_negative,
    positive_or_range,
    positive_range,
    probability,
    share_range,
    whole_pair,
    whole_range,
)
from pixfeed.steps.rectangles import draw_patch
from pixfeed.support.arguments import flag, real

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_WIDEST_KERNEL = 1001


@dataclass(frozen=True)
class GaussianBlur(Step):
    """Blur the image with a Gaussian of random width. Its edges are reflected, at any image size.

    Args:
        kernel_size: The kernel's size in pixels, odd and at most 1,001: (width, height), or one number for a square.
        sigma: The Gaussian's standard deviation in pixels, above 0: one number, or (low, high) to draw from.

    >>> line = np.uint8([[0, 0, 100, 0, 0]])
    >>> pf.Pipeline(pf.GaussianBlur(3, sigma=1))(line).ravel().tolist()
    [0, 27, 45, 27, 0]
    """

    kernel_size: Size
    sigma: Range = (0.1, 2.0)

    def __post_init__(self) -> None:
        self._check(kernel_size=partial(whole_pair, most=_WIDEST_KERNEL), sigma=positive_or_range)
        if not np.remainder(self.kernel_size, 2).all():
            raise ValueError(f"kernel_size must be odd, not {self.kernel_size}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        width, height = cast(Pair, self.kernel_size)
        sigma = drawn(rng, self.sigma)
        return [Filter(GAUSSIAN, sigma, reach_y=height // 2, reach_x=width // 2)]


@dataclass(frozen=True)
class RandomAdjustSharpness(Step):
    """Sharpen or smooth some of the images, by scaling their difference from a 3 x 3 blur.

    Args:
        sharpness_factor: The factor on that difference, 0 or more. 0 smooths, 1 changes nothing, and 2 doubles the
            detail.
        p: The probability that an image is changed, from 0 to 1.

    >>> edge = np.tile(np.uint8([100, 100, 165, 165]), (3, 1))
    >>> pf.Pipeline(pf.RandomAdjustSharpness(2, p=1))(edge)[1, :, 0].tolist()
    [100, 85, 180, 165]
    """

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check(sharpness_factor=not_negative, p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Filter(SHARPEN, self.sharpness_factor, reach_y=1, reach_x=1, where=rng.chance(self.p))]


@dataclass(frozen=True)
class GaussianNoise(Step):
    """Add normal noise to every value.

    Args:
        mean: The noise's mean, as a share of full brightness.
        sigma: Its standard deviation, as a share of full brightness, 0 or more.
        clip: Whether floats are kept between black and white. It must be off after `Normalize`. Integers are always
            clipped.

    >>> grey = np.full((200, 200), 0.5, np.float32)
    >>> noisy = pf.Pipeline(pf.GaussianNoise(sigma=0.1), seed=0)(grey)
    >>> round(float(noisy.mean()), 2), round(float(noisy.std()), 2)
    (0.5, 0.1)
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        self._check(mean=real, sigma=not_negative, clip=flag)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        # Only noise that is clipped must refuse normalised pixels, as full_brightness does.
        white = images.full_brightness() if self.clip else (LARGEST.get(images.dtype) or images.white or 1)
        key = rng.between(0, 1)
        return [Noise(self.mean * white, self.sigma * white, key, self.clip)]


@dataclass(frozen=True)
class RandomErasing(Step):
    """Paint over a rectangle of random area, shape and place, in some of the images. Targets are left as they are.

    After ten draws that do not fit the image, it erases nothing.

    Args:
        p: The probability that an image has a rectangle erased, from 0 to 1.
        scale: (low, high) of the rectangle's area, as a share of the image's, from 0 to 1.
        ratio: (low, high) of its height over its width, both above 0, drawn log-uniformly.
        value: What to paint, in the pixels' own scale: one number, or one for each channel. "random" paints standard
            normal noise, or on integers noise about mid-grey.
        inplace: Accepted as in torchvision. It changes nothing.

    >>> erase_a_quarter = pf.RandomErasing(p=1, scale=(0.25, 0.25), ratio=(1, 1))
    >>> erased = pf.Pipeline(erase_a_quarter)(np.full((20, 20), 255, np.uint8))
    >>> int((erased == 0).sum())
    100
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Fill | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        self._check(p=probability, scale=share_range, ratio=positive_range, value=colour_or("random"))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        patch, found = draw_patch(rng, images, self.scale, [math.log(end) for end in self.ratio])
        where = found & rng.chance(self.p)
        fill = _erasing_noise(rng, images) if isinstance(self.value, str) else fill_values(self.value)
        return [Erase(patch.top, patch.left, patch.height, patch.width, fill, where)]


def _erasing_noise(rng: Rng, images: Images) -> Noise:
    """Return the noise that RandomErasing paints. Standard normal noise would be black on integers."""
    key = rng.between(0, 1)
    if images.dtype in LARGEST:
        white = LARGEST[images.dtype]
        return Noise(mean=white / 2, sigma=white / 4, key=key, clip=False)
    return Noise(mean=0, sigma=1, key=key, clip=False)


@dataclass(frozen=True)
class JPEG(Step):
    """Give a grey or RGB uint8 image the artefacts of JPEG compression: the very pixels that libjpeg would give back.

    Args:
        quality: libjpeg's quality, from 1 to 100: one whole number, or (low, high) to draw from, both included.

    >>> pf.Pipeline(pf.JPEG(1))(np.uint8([[100, 110, 120]])).ravel().tolist()
    [128, 128, 128]
    """

    quality: int | Sequence[int]

    def __post_init__(self) -> None:
        self._check(quality=partial(whole_range, most=100))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Jpeg(drawn_whole(rng, self.quality))]
