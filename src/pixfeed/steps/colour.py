"""Steps that change each pixel by itself. Neighbouring ones run as one pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import (
    BLEND,
    CONTRAST,
    HUE,
    LARGEST,
    POSTERIZE,
    SOLARIZE,
    Channels,
    Choice,
    Images,
    Primitive,
    Tone,
)
from pixfeed.steps.base import Sometimes, Step
from pixfeed.steps.options import Range, low_and_high, probability
from pixfeed.support.arguments import one_of, real, reals, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue", "solarize", "posterize", "invert")
_BRIGHTNESS, _CONTRAST, _SATURATION, _HUE, _SOLARIZE, _POSTERIZE, _INVERT = range(len(ADJUSTMENTS))
_KINDS = np.array([BLEND, CONTRAST, BLEND, HUE, SOLARIZE, POSTERIZE, SOLARIZE])


def adjust(images: Images, which: int | NDArray[np.int64], amount: float | NDArray[Any], where: Choice = True) -> Tone:
    """For each row, one of ADJUSTMENTS by its number, with torchvision's factor, turn, threshold or bits."""
    white, is_integer = images.full_brightness(), images.dtype in LARGEST
    needs_colour = np.logical_or(which == _SATURATION, which == _HUE)
    if images.channels != 3:
        if images.channels != 1 and (needs_colour & where).any():
            raise images.error(f"it needs a grey or RGB image, and this has {images.channels} channels")
        where = where & ~needs_colour
    levels = 2.0 ** np.where(which == _POSTERIZE, amount, 0)
    first = np.where(which == _POSTERIZE, levels / (white + is_integer), np.where(which == _INVERT, -np.inf, amount))
    second = np.where(which == _SATURATION, 1 - first, levels - 1)
    return Tone(_KINDS[which], first, second, where)


def _jitter_range(
    name: str, value: Range | None, middle: float, lowest: float, highest: float
) -> tuple[float, float] | None:
    if value is None:
        return None
    values = reals(name, value, (1, 2))
    if len(values) == 1:
        values = (max(middle - values[0], 0) if middle else -values[0], middle + values[0])
    low, high = low_and_high(name, values)
    if low < lowest or high > highest:
        raise ValueError(f"{name} must stay within {lowest} to {highest}, not {value}")
    return None if low == high == middle else (low, high)


@dataclass(frozen=True)
class ColorJitter(Step):
    """Change brightness, contrast, saturation and hue, in a random order.

    The first three are factors from (low, high), or within one number of 1. `hue` is in turns, at most half of one.
    """

    brightness: Range | None = None
    contrast: Range | None = None
    saturation: Range | None = None
    hue: Range | None = None

    def __post_init__(self) -> None:
        self._set(**{name: _jitter_range(name, getattr(self, name), 1, 0, 1e6) for name in ADJUSTMENTS[:3]})
        self._set(hue=_jitter_range("hue", self.hue, 0, -0.5, 0.5))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        ranges = {number: span for number, name in enumerate(ADJUSTMENTS[:4]) if (span := getattr(self, name))}
        if not ranges:
            return []
        amounts = np.array([rng.between(*span) for span in ranges.values()])
        rows, numbers = np.arange(len(images.height)), np.array(list(ranges))
        return [adjust(images, numbers[turn], amounts[turn, rows]) for turn in rng.order(len(ranges))]


@dataclass(frozen=True)
class Grayscale(Step):
    """0.299 of red, 0.587 of green and 0.114 of blue, in one channel or repeated in three."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        one_of("num_output_channels", whole("num_output_channels", self.num_output_channels), (1, 3))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        grey = adjust(images, _SATURATION, 0)
        if images.channels == 1:
            return [Channels(3)] if self.num_output_channels == 3 else []
        return [Tone(grey.kind, grey.first, grey.second, to_grey=self.num_output_channels == 1)]


@dataclass(frozen=True)
class RandomGrayscale(Sometimes):
    """With probability `p`, make the image grey. It keeps its number of channels."""

    p: float = 0.1

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [adjust(images, _SATURATION, 0, rng.chance(self.p))]


@dataclass(frozen=True)
class RandomInvert(Sometimes):
    """With probability `p`, swap dark and light."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [adjust(images, _INVERT, 0, rng.chance(self.p))]


@dataclass(frozen=True)
class RandomSolarize(Step):
    """With probability `p`, invert the values from `threshold` up. That is in the pixels' own scale."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(threshold=real("threshold", self.threshold), p=probability("p", self.p))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        white = images.full_brightness()
        if self.threshold > white == 1 or 0 < self.threshold < 1 < white:
            raise images.error(f"the pixels go from 0 to {white:g} here, and the threshold is for another scale")
        return [adjust(images, _SOLARIZE, self.threshold, rng.chance(self.p))]


@dataclass(frozen=True)
class RandomPosterize(Step):
    """With probability `p`, keep only the highest `bits` of each value, from 0 to 8."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(bits=whole("bits", self.bits, 0, 8), p=probability("p", self.p))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [adjust(images, _POSTERIZE, self.bits, rng.chance(self.p))]
