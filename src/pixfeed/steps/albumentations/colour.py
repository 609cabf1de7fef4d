"""Steps that change each pixel's colour."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pixfeed.plan.operations.hsv import HUE_STEPS
from pixfeed.plan.operations.values import seen_under
from pixfeed.plan.primitives import LARGEST, ColorMatrix, Curve, Hsv, Images, Primitive
from pixfeed.steps.albumentations.arguments import either_way
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.colour import permutation
from pixfeed.steps.draws import drawn
from pixfeed.steps.options import Range, positive_range
from pixfeed.support.arguments import flag, reals

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

BYTE_LEVELS = LARGEST["uint8"]  # in which Albumentations gives its shifts


def white_for(step: Step, images: Images) -> float:
    """Return the value of full brightness, under the step's conventions."""
    return seen_under(step.conventions, images).full_brightness()


def draw_channel_shifts(step: Step, rng: Rng, images: Images, ranges: ArrayLike) -> ColorMatrix:
    """Return the primitive that adds a random share of white to each channel. For integers, it loses its fraction.

    `ranges` has one (low, high) for all channels, or one for each. Spare ones are left out.
    """
    lows, highs = np.asarray(ranges)[: images.channels].T
    if 1 < len(lows) < images.channels:
        raise images.error(f"it has ranges for {len(lows)} channels, and the image has {images.channels}")
    shifts = (lows + rng.uniforms(images.channels) * (highs - lows)) * white_for(step, images)
    if images.dtype in LARGEST:
        shifts = np.trunc(shifts.astype(np.float32))
    return ColorMatrix(np.eye(images.channels), shifts)


def _gamma_range(name: str, value: Range) -> tuple[float, float]:
    """Check two numbers above 0 in any order, or one whose other end is 1."""
    ends = reals(name, value, (1, 2))
    return positive_range(name, sorted(ends if len(ends) == 2 else (1, *ends)))


@dataclass(frozen=True)
class RandomBrightnessContrast(Occasional):
    """Turn each value into `value * (1 + contrast) + brightness * white`, with both amounts drawn uniformly.

    The result is clipped to black and white, and integers lose their fraction.

    Args:
        brightness_limit: (low, high) of the brightness, as a share of white, or one number b for (-b, b).
        contrast_limit: The range of the contrast, in the same forms.
        brightness_by_max: Whether the brightness is a share of white, and not of the image's mean.
        ensure_safe_range: Whether both amounts are limited so that nothing is clipped. It needs `brightness_by_max`.
        p: The probability that an image is changed, from 0 to 1.

    >>> step = pf.RandomBrightnessContrast((0.2, 0.2), (-0.5, -0.5), p=1)
    >>> pf.Pipeline(step)(np.uint8([[0, 100, 255]])).ravel().tolist()
    [51, 101, 178]
    """

    brightness_limit: Range = (-0.2, 0.2)
    contrast_limit: Range = (-0.2, 0.2)
    brightness_by_max: bool = True
    ensure_safe_range: bool = False
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(brightness_limit=either_way, contrast_limit=either_way)
        self._check(brightness_by_max=flag, ensure_safe_range=flag)
        if self.ensure_safe_range and not self.brightness_by_max:
            raise ValueError("ensure_safe_range needs brightness_by_max=True")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        gain = 1 + drawn(rng, self.contrast_limit)
        bias = drawn(rng, self.brightness_limit)
        if self.ensure_safe_range:
            rises = gain > 0
            bias = np.where(rises, bias.clip(0, 1), np.minimum(bias, 1))
            gain = np.where(rises, np.minimum(gain, 1 - bias), np.maximum(gain, -bias))
        return [Curve(gain, bias, bias_unit="white" if self.brightness_by_max else "mean")]


@dataclass(frozen=True)
class RandomGamma(Occasional):
    """Raise each value to a power, on a scale where white is 1. Integers lose their fraction.

    Args:
        gamma_limit: (low, high) of a hundred times the power, both above 0, or one number g for (1, g). Below 100 it
            lightens the image, and above 100 it darkens it.
        p: The probability that an image is changed, from 0 to 1.

    >>> pf.Pipeline(pf.RandomGamma((200, 200), p=1))(np.uint8([[0, 128, 255]])).ravel().tolist()
    [0, 64, 255]
    """

    gamma_limit: Range = (80, 120)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(gamma_limit=_gamma_range)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Curve(power=drawn(rng, self.gamma_limit) / 100, clip=False)]


@dataclass(frozen=True)
class HueSaturationValue(Occasional):
    """Shift an RGB image's hue, saturation and value by random whole steps. A grey image has only its value shifted.

    The steps are those of OpenCV's HSV for uint8, whatever the image's type. Grey pixels stay grey.

    Args:
        hue_shift_limit: (low, high) of the shift of the hue, of which 180 make a turn, or one number h for (-h, h).
        sat_shift_limit: The range of the shift of the saturation, which goes from 0 to 255, in the same forms.
        val_shift_limit: The range of the shift of the value, which goes from 0 to 255, in the same forms.
        p: The probability that an image is changed, from 0 to 1.

    >>> step = pf.HueSaturationValue((60, 60), 0, (-100, -100), p=1)
    >>> pf.Pipeline(step)(np.uint8([[[200, 0, 0]]])).tolist()
    [[[0, 100, 0]]]
    """

    hue_shift_limit: Range = (-20, 20)
    sat_shift_limit: Range = (-30, 30)
    val_shift_limit: Range = (-20, 20)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(hue_shift_limit=either_way, sat_shift_limit=either_way, val_shift_limit=either_way)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if self.hue_shift_limit == self.sat_shift_limit == self.val_shift_limit == (0, 0):
            return [Curve()]  # which only clips, while the way to HSV and back would change some values
        hue = np.floor(drawn(rng, self.hue_shift_limit)) / HUE_STEPS
        saturation = np.trunc(drawn(rng, self.sat_shift_limit)) / BYTE_LEVELS
        value = np.trunc(drawn(rng, self.val_shift_limit)) / BYTE_LEVELS
        if images.channels == 1:
            return [Curve(bias=value)]
        return [Hsv(hue, saturation_bias=saturation, value_bias=value)]


@dataclass(frozen=True)
class RGBShift(Occasional):
    """Add a random amount to each channel of an RGB image. A grey one takes the red channel's.

    Args:
        r_shift_limit: (low, high) of what is added to red, or one number r for (-r, r). It is in levels out of 255,
            whatever the image's type; but a range that stays within -1 to 1 is a share of white.
        g_shift_limit: The same for green.
        b_shift_limit: The same for blue.
        p: The probability that an image is changed, from 0 to 1.

    >>> pf.Pipeline(pf.RGBShift((10, 10), 0, (-10, -10), p=1))(np.uint8([[[50, 50, 50]]])).tolist()
    [[[60, 50, 40]]]
    """

    r_shift_limit: Range = (-20, 20)
    g_shift_limit: Range = (-20, 20)
    b_shift_limit: Range = (-20, 20)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(r_shift_limit=either_way, g_shift_limit=either_way, b_shift_limit=either_way)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        ranges = np.array([self.r_shift_limit, self.g_shift_limit, self.b_shift_limit])
        ranges[abs(ranges).max(axis=1) > 1] /= BYTE_LEVELS
        return [draw_channel_shifts(self, rng, images, ranges)]


@dataclass(frozen=True)
class ChannelShuffle(Occasional):
    """Put the channels of some of the images in a random order.

    Args:
        p: The probability that an image is shuffled, from 0 to 1.

    >>> sorted(pf.Pipeline(pf.ChannelShuffle(p=1))(np.uint8([[[10, 20, 30]]])).ravel().tolist())
    [10, 20, 30]
    """

    p: float = 0.5

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [permutation(rng, images)]
