"""Steps that change each pixel's colour without looking at its neighbours. A run of them takes one pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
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
    ColorMatrix,
    Images,
    Primitive,
    Tone,
)
from pixfeed.steps.base import Sometimes, Step
from pixfeed.steps.options import Range, low_and_high, optional, probability, symmetric_range
from pixfeed.support.arguments import one_of, real, reals, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

# torchvision's colour adjustments, each with the kind of Tone that makes it.
_TONE_KIND_OF = {
    "brightness": BLEND,
    "contrast": CONTRAST,
    "saturation": BLEND,
    "hue": HUE,
    "solarize": SOLARIZE,
    "posterize": POSTERIZE,
    "invert": SOLARIZE,
}
# An adjustment goes by its place in this list, so that an array can hold one for each row.
ADJUSTMENTS = tuple(_TONE_KIND_OF)
_TONE_KINDS = np.array(list(_TONE_KIND_OF.values()))
_BRIGHTNESS = ADJUSTMENTS.index("brightness")
_CONTRAST = ADJUSTMENTS.index("contrast")
_SATURATION = ADJUSTMENTS.index("saturation")
_HUE = ADJUSTMENTS.index("hue")
_SOLARIZE = ADJUSTMENTS.index("solarize")
_POSTERIZE = ADJUSTMENTS.index("posterize")
_INVERT = ADJUSTMENTS.index("invert")

_LARGEST_FACTOR = 1e6
_MOST_HUE = 0.5  # of a turn, either way


def check_grey_or_rgb(images: Images) -> None:
    """Raise an error unless the images have one channel or three."""
    if images.channels not in (1, 3):
        raise images.error(f"it needs a grey or RGB image, and this has {images.channels} channels")


def adjust(
    images: Images, adjustment: int | NDArray[np.int64], amount: float | NDArray[Any], where: Choice = True
) -> Tone:
    """Return the Tone that makes one of ADJUSTMENTS, given by its number, in the rows `where` it applies.

    `amount` is what torchvision takes for that adjustment: a factor, a turn of the hue, a threshold or a count of
    bits. Inverting ignores it. Each argument is one value for all rows, or an array with one for each.
    """
    white = images.full_brightness()
    is_saturation = adjustment == _SATURATION
    if images.channels != 3:
        needs_colour = np.logical_or(is_saturation, adjustment == _HUE)
        if (needs_colour & where).any():
            check_grey_or_rgb(images)
        where = where & ~needs_colour  # a grey image has no saturation or hue to change

    is_posterize = adjustment == _POSTERIZE
    levels = 2.0 ** np.where(is_posterize, amount, 0)
    value_span = white + 1 if images.dtype in LARGEST else white

    # Tone's docstring says what its two parameters mean for each kind.
    first = np.where(adjustment == _INVERT, -np.inf, amount)  # to invert is to solarize every value
    first = np.where(is_posterize, levels / value_span, first)
    second = np.where(is_saturation, 1 - first, levels - 1)  # which is 0 unless the row is posterized
    return Tone(_TONE_KINDS[adjustment], first, second, where)


def _factor_range(name: str, value: Range) -> tuple[float, float]:
    """Check (low, high) of a factor on brightness, contrast or saturation."""
    return low_and_high(name, value, least=0, most=_LARGEST_FACTOR)


def _hue_range(name: str, value: Range) -> tuple[float, float]:
    """Check (low, high) of a shift of the hue."""
    return low_and_high(name, value, least=-_MOST_HUE, most=_MOST_HUE)


def _factor_jitter(name: str, value: Range) -> tuple[float, float] | None:
    """Check a `_factor_range`, or how far one goes to either side of 1. Return None if it changes nothing."""
    ends = reals(name, value, (1, 2))
    bounds = _factor_range(name, ends if len(ends) == 2 else (max(1 - ends[0], 0), 1 + ends[0]))
    return None if bounds == (1, 1) else bounds


def _hue_jitter(name: str, value: Range) -> tuple[float, float] | None:
    """Check a `_hue_range`, or how far one goes to either side of 0. Return None if it changes nothing."""
    bounds = _hue_range(name, symmetric_range(name, value))
    return None if bounds == (0, 0) else bounds


@dataclass(frozen=True)
class ColorJitter(Step):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Each amount is drawn uniformly from its range, and None leaves that property alone. Saturation and hue need an
    image with one or three channels.

    Args:
        brightness: The range of the factor on every value: (low, high), both 0 or more, or one number b for
            (max(1 - b, 0), 1 + b). A factor of 0 gives black, and 1 changes nothing.
        contrast: The range of the factor on each value's distance from the image's mean grey, in the same forms.
        saturation: The range of the factor on each colour's distance from its own grey, in the same forms.
        hue: The range of the shift round HSV's colour circle, in whole turns: (low, high) within -0.5 to 0.5, or one
            number h for (-h, h).

    >>> image = np.uint8([[[40, 80, 200]]])
    >>> pf.Pipeline(pf.ColorJitter(brightness=(1.5, 1.5)))(image).tolist()
    [[[60, 120, 255]]]
    """

    brightness: Range | None = None
    contrast: Range | None = None
    saturation: Range | None = None
    hue: Range | None = None

    def __post_init__(self) -> None:
        factors = optional(_factor_jitter)
        self._check(brightness=factors, contrast=factors, saturation=factors, hue=optional(_hue_jitter))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        all_ranges: dict[int, Any] = {
            _BRIGHTNESS: self.brightness,
            _CONTRAST: self.contrast,
            _SATURATION: self.saturation,
            _HUE: self.hue,
        }
        ranges = {adjustment: bounds for adjustment, bounds in all_ranges.items() if bounds}
        if not ranges:
            return []
        adjustments = np.array(list(ranges))
        amounts = np.array([rng.between(low, high) for low, high in ranges.values()])  # (adjustments, rows)
        rows = np.arange(len(images.samples))
        # Each row has its own order, so the first Tone holds every row's first adjustment, and so on.
        return [adjust(images, adjustments[picks], amounts[picks, rows]) for picks in rng.order(len(ranges))]


@dataclass(frozen=True)
class Grayscale(Step):
    """Make the image grey: 0.299 of red, 0.587 of green and 0.114 of blue.

    Args:
        num_output_channels: 1 for a single channel, or 3 to repeat it in three.

    >>> red_green_blue = np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255]]])
    >>> pf.Pipeline(pf.Grayscale())(red_green_blue).tolist()
    [[[76], [150], [29]]]
    """

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        self._check(num_output_channels=whole)
        one_of("num_output_channels", self.num_output_channels, (1, 3))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        grey = adjust(images, _SATURATION, 0)  # first, since it refuses the images that cannot be made grey
        if images.channels == 1:
            return [Channels(3)] if self.num_output_channels == 3 else []
        return [Tone(grey.kind, grey.first, grey.second, to_grey=self.num_output_channels == 1)]


@dataclass(frozen=True)
class RandomGrayscale(Sometimes):
    """Make some of the images grey, as `Grayscale` does. They keep their number of channels.

    Args:
        p: The probability that an image is made grey, from 0 to 1.

    >>> red = np.uint8([[[255, 0, 0]]])
    >>> pf.Pipeline(pf.RandomGrayscale(p=1))(red).tolist()
    [[[76, 76, 76]]]
    """

    p: float = 0.1

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [adjust(images, _SATURATION, 0, where=rng.chance(self.p))]


@dataclass(frozen=True)
class RandomInvert(Sometimes):
    """Swap dark and light in some of the images: each value becomes white minus itself.

    Args:
        p: The probability that an image is inverted, from 0 to 1.

    >>> pf.Pipeline(pf.RandomInvert(p=1))(np.uint8([[0, 100, 255]])).ravel().tolist()
    [255, 155, 0]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [adjust(images, _INVERT, 0, where=rng.chance(self.p))]


@dataclass(frozen=True)
class RandomSolarize(Step):
    """Invert the values from a threshold up, in some of the images.

    Args:
        threshold: The lowest value that is inverted, in the pixels' own scale: 0 to 255 for uint8, and 0 to 1 for
            floats. One that is plainly for the other scale is an error.
        p: The probability that an image is solarized, from 0 to 1.

    >>> pf.Pipeline(pf.RandomSolarize(128, p=1))(np.uint8([[0, 100, 200, 255]])).ravel().tolist()
    [0, 100, 55, 0]
    """

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check(threshold=real, p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        white = images.full_brightness()
        is_too_high = white == 1 and self.threshold > 1
        is_too_low = white > 1 and 0 < self.threshold < 1
        if is_too_high or is_too_low:
            raise images.error(f"the pixels go from 0 to {white:g} here, and the threshold is for another scale")
        return [adjust(images, _SOLARIZE, self.threshold, where=rng.chance(self.p))]


@dataclass(frozen=True)
class RandomPosterize(Step):
    """Keep only the highest bits of each value, in some of the images.

    Args:
        bits: How many bits to keep, from 0 to 8. That leaves `2 ** bits` levels in each channel.
        p: The probability that an image is posterized, from 0 to 1.

    >>> pf.Pipeline(pf.RandomPosterize(bits=2, p=1))(np.uint8([[50, 100, 150, 250]])).ravel().tolist()
    [0, 64, 128, 192]
    """

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check(bits=partial(whole, least=0, most=8), p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [adjust(images, _POSTERIZE, self.bits, where=rng.chance(self.p))]


def permutation(rng: Rng, images: Images, where: Choice = True) -> ColorMatrix:
    """Return the primitive that puts each row's channels in a random order."""
    orders = rng.order(images.channels).T
    return ColorMatrix(np.eye(images.channels)[orders], where=where, clip=False)


@dataclass(frozen=True)
class RandomChannelPermutation(Step):
    """Put each image's channels in a random order.

    >>> shuffled = pf.Pipeline(pf.RandomChannelPermutation())(np.uint8([[[10, 20, 30]]]))
    >>> sorted(shuffled.ravel().tolist())
    [10, 20, 30]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [permutation(rng, images)]


@dataclass(frozen=True)
class RandomPhotometricDistort(Step):
    """Change brightness, contrast, saturation, hue and the order of the channels, each in some of the images.

    Contrast comes either before saturation and hue, or after them. `ColorJitter` explains the amounts.

    Args:
        brightness: (low, high) of the factor on brightness, both 0 or more.
        contrast: (low, high) of the factor on contrast, both 0 or more.
        saturation: (low, high) of the factor on saturation, both 0 or more.
        hue: (low, high) of the shift of the hue in whole turns, within -0.5 to 0.5.
        p: The probability of each of the five changes, from 0 to 1.

    >>> grey = np.full((1, 1, 3), 100, np.uint8)
    >>> pf.Pipeline(pf.RandomPhotometricDistort(brightness=(1.5, 1.5), p=1))(grey).tolist()
    [[[150, 150, 150]]]
    """

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check(brightness=_factor_range, contrast=_factor_range, saturation=_factor_range, hue=_hue_range)
        self._check(p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        def change(name: str, has_turn: Choice = True) -> Primitive:
            amount = rng.between(*getattr(self, name))
            return adjust(images, ADJUSTMENTS.index(name), amount, where=rng.chance(self.p) & has_turn)

        is_contrast_early = rng.chance(0.5)
        return [
            change("brightness"),
            change("contrast", is_contrast_early),
            change("saturation"),
            change("hue"),
            change("contrast", ~is_contrast_early),
            permutation(rng, images, where=rng.chance(self.p)),
        ]
