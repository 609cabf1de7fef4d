"""Steps that resample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, Rescale, Window
from pixfeed.steps.base import Step
from pixfeed.steps.options import Size, check_filter, height_and_width
from pixfeed.support.arguments import reals, several, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_ATTEMPTS = 10


def drawn_rectangles(
    rng: Rng,
    images: Images,
    scale: Sequence[float],
    log_ratio: tuple[float, float],
    least: int,
    most_height: NDArray[np.int64],
    most_width: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """The first of ten heights and widths that fits, and whether any does. `log_ratio` is of width / height."""
    area = rng.uniforms(_ATTEMPTS, scale[0], scale[1]) * (images.height * images.width)[:, None]
    ratio = np.exp(rng.uniforms(_ATTEMPTS, *log_ratio))
    heights, widths = np.rint(np.sqrt(area / ratio)), np.rint(np.sqrt(area * ratio))
    fits = (np.minimum(heights, widths) >= least) & (heights <= most_height[:, None]) & (widths <= most_width[:, None])
    first = np.arange(len(fits)), fits.argmax(axis=1)
    found = fits[first]
    return (heights[first] * found).astype(np.int64), (widths[first] * found).astype(np.int64), found


@dataclass(frozen=True)
class Resize(Step):
    """Resize to (height, width), or the short side to one number, with the long side rounded down.

    `max_size` caps the long side; with `size=None` it sets it. `interpolation` is "nearest", "bilinear" or "bicubic".
    """

    size: Size | None
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        self._set(**check_filter(self.interpolation, self.antialias))
        if self.size is not None:
            sides = height_and_width(self.size)
            self._set(size=sides if len(several("size", self.size)) == 2 else sides[0])
        if self.max_size is not None or self.size is None:
            if isinstance(self.size, tuple):
                raise ValueError(f"max_size needs size to be one number or None, not {self.size}")
            self._set(max_size=whole("max_size", self.max_size, self.size + 1 if isinstance(self.size, int) else 1))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if isinstance(self.size, Sequence):
            return [Rescale(self.size[0], self.size[1], self.interpolation, self.antialias)]
        short, long = np.minimum(images.height, images.width), np.maximum(images.height, images.width)
        if self.size is not None:
            short, long = np.full_like(short, self.size), self.size * long // short
        if self.max_size is not None:
            capped = np.minimum(long, self.max_size) if self.size is not None else np.full_like(long, self.max_size)
            short, long = np.maximum(capped * short // long, 1), capped
        tall = images.width <= images.height
        return [Rescale(np.where(tall, long, short), np.where(tall, short, long), self.interpolation, self.antialias)]


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Crop a share of the area drawn from `scale`, with width / height drawn log-uniformly from `ratio`; then resize.

    After ten draws that do not fit, it takes the largest centre crop whose ratio is allowed.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size), **check_filter(self.interpolation, self.antialias))
        self._set(scale=reals("scale", self.scale, (2,)), ratio=reals("ratio", self.ratio, (2,)))
        if not (0 <= self.scale[0] <= self.scale[1] and self.scale[1] > 0):
            raise ValueError(f"scale must be (low, high) with 0 <= low <= high and 0 < high, not {self.scale}")
        if not 0 < self.ratio[0] <= self.ratio[1]:
            raise ValueError(f"ratio must be (low, high) with 0 < low <= high, not {self.ratio}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        full_height, full_width, (narrowest, widest) = images.height, images.width, self.ratio
        logs = math.log(narrowest), math.log(widest)
        height, width, found = drawn_rectangles(rng, images, self.scale, logs, 1, full_height, full_width)
        top, left = rng.up_to(full_height - height), rng.up_to(full_width - width)
        if np.count_nonzero(found) < len(found):
            height = np.where(found, height, np.rint(full_width / narrowest).clip(1, full_height).astype(np.int64))
            width = np.where(found, width, np.rint(full_height * widest).clip(1, full_width).astype(np.int64))
            top, left = (
                np.where(found, top, (full_height - height) // 2),
                np.where(found, left, (full_width - width) // 2),
            )
        return [
            Window(top, left, height, width),
            Rescale(*height_and_width(self.size), self.interpolation, self.antialias),
        ]
