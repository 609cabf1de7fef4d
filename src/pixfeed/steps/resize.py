"""Steps that resample the image to another size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pixfeed.plan.primitives import Images, PerRow, Primitive, Rescale
from pixfeed.steps.base import Step
from pixfeed.steps.draws import drawn_from, drawn_whole
from pixfeed.steps.options import (
    Pair,
    Size,
    antialiasing,
    low_and_high,
    optional,
    positive_range,
    resize_filter,
    whole_pair,
    wholes,
)
from pixfeed.steps.rectangles import draw_window, scaled_sides
from pixfeed.support.arguments import positive, several, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class Resize(Step):
    """Resize the image to a given size, or in proportion.

    Args:
        size: The new (height, width) in pixels; or one number for the short side, with the long side in proportion
            and rounded down; or None, for `max_size` to set the long side. (height, None) sets only the height, as
            for lines of text, and (None, width) only the width; the other side is in proportion, and rounded down.
        interpolation: "nearest", "bilinear", "bicubic", "lanczos", "box" or "hamming", or Pillow's or torchvision's
            constant for one of those.
        max_size: The most pixels that the long side may have. An image that would pass it shrinks further, in
            proportion. It needs `size` to be None, or one number that is smaller. If `size` sets only one side, this
            limits the other, by squeezing it.
        antialias: Whether the filter widens when the image shrinks, as Pillow's does. False gives PyTorch's and
            OpenCV's filters.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.Resize(150))(image).shape
    (150, 200, 3)
    >>> pf.Pipeline(pf.Resize(None, max_size=100))(image).shape
    (75, 100, 3)
    >>> pf.Pipeline(pf.Resize((30, None)))(image).shape
    (30, 40, 3)
    """

    size: Size | Sequence[int | None] | None
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(
            interpolation=resize_filter,
            antialias=antialiasing,
            max_size=whole if self.size is None else optional(whole),
        )
        if self.size is None:
            return
        given = several("size", self.size, (1, 2))
        if len(given) == 1:
            self._set(size=whole("size", given[0]))
            self._check(max_size=optional(partial(whole, least=given[0] + 1)))
        elif given.count(None) == 1:
            self._set(size=tuple(optional(whole)("size", side) for side in given))
        else:
            self._check(size=whole_pair)
            if self.max_size is not None:
                raise ValueError(f"max_size needs size to be one number or None, not {self.size}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if isinstance(self.size, Sequence):
            return [Rescale(*self._both_sides(self.size, images), self.interpolation, self.antialias)]

        short = np.minimum(images.height, images.width)
        long = np.maximum(images.height, images.width)
        if self.size is not None:
            long = self.size * long // short
            short = np.full_like(short, self.size)
        if self.max_size is not None:
            new_long = np.full_like(long, self.max_size) if self.size is None else np.minimum(long, self.max_size)
            short = np.maximum(new_long * short // long, 1)
            long = new_long

        is_tall = images.width <= images.height
        height = np.where(is_tall, long, short)
        width = np.where(is_tall, short, long)
        return [Rescale(height, width, self.interpolation, self.antialias)]

    def _both_sides(self, size: Sequence[Any], images: Images) -> tuple[PerRow, PerRow]:
        height, width = size
        if width is None:
            return height, (height * images.width // images.height).clip(1, self.max_size)
        if height is None:
            return (width * images.height // images.width).clip(1, self.max_size), width
        return height, width


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Crop a rectangle of random area, shape and place, and resize it.

    After ten draws that do not fit the image, it takes the largest centre crop whose shape is allowed.

    Args:
        size: The result's size in pixels: (height, width), or one number for a square.
        scale: (low, high) of the crop's area, as a share of the image's, drawn uniformly. Low may be 0.
        ratio: (low, high) of the crop's width over its height, both above 0, drawn log-uniformly.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when the crop shrinks, as for `Resize`.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.RandomResizedCrop(224, scale=(0.5, 1)))(image).shape
    (224, 224, 3)
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(size=whole_pair, scale=partial(low_and_high, least=0), ratio=positive_range)
        self._check(interpolation=resize_filter, antialias=antialiasing)
        positive("the top of scale", self.scale[1])

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        window = draw_window(rng, images, self.scale, self.ratio)
        new_height, new_width = cast(Pair, self.size)
        return [window, Rescale(new_height, new_width, self.interpolation, self.antialias)]


@dataclass(frozen=True)
class RandomResize(Step):
    """Resize the image in proportion, so that its short side has a random length. The long side is rounded down.

    Args:
        min_size: The least length of the short side, in pixels.
        max_size: One more than its greatest length, as in torchvision.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when the image shrinks, as for `Resize`.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.RandomResize(150, 151))(image).shape
    (150, 200, 3)
    """

    min_size: int
    max_size: int
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(min_size=whole, interpolation=resize_filter, antialias=antialiasing)
        self._check(max_size=partial(whole, least=self.min_size + 1))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        size = drawn_whole(rng, (self.min_size, self.max_size - 1))
        short = np.minimum(images.height, images.width)
        height = size * images.height // short
        width = size * images.width // short
        return [Rescale(height, width, self.interpolation, self.antialias)]


@dataclass(frozen=True)
class RandomShortestSize(Step):
    """Resize the image in proportion, so that its short side has one of several lengths. Both sides are rounded down.

    Args:
        min_size: The lengths to draw from, in pixels, or only one.
        max_size: The most pixels that the long side may have. An image that would pass it shrinks further.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when the image shrinks, as for `Resize`.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.RandomShortestSize([480, 512, 544], max_size=600))(image).shape
    (450, 600, 3)
    """

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(min_size=wholes, max_size=optional(whole), interpolation=resize_filter, antialias=antialiasing)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        factor = drawn_from(rng, self.min_size) / np.minimum(images.height, images.width)
        if self.max_size is not None:
            factor = np.minimum(factor, self.max_size / np.maximum(images.height, images.width))
        return [Rescale(*scaled_sides(images, factor), self.interpolation, self.antialias)]


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Resize the image in proportion, to a random multiple of the size at which it would just fit a target.

    Args:
        target_size: The size to fit, in pixels. As in torchvision, it acts as (width, height). One number is a square.
        scale_range: (low, high) of the factor on the size that fits, both above 0.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when the image shrinks, as for `Resize`.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.ScaleJitter(200, scale_range=(0.5, 0.5)))(image).shape
    (75, 100, 3)
    """

    target_size: Size
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(
            target_size=whole_pair, scale_range=positive_range, interpolation=resize_filter, antialias=antialiasing
        )

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        target_width, target_height = cast(Pair, self.target_size)  # torchvision reads them this way round
        factor_to_fit = np.minimum(target_height / images.height, target_width / images.width)
        factor = factor_to_fit * rng.between(*self.scale_range)
        height, width = scaled_sides(images, factor)
        return [Rescale(height, width, self.interpolation, self.antialias)]
