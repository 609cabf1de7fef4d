"""Blur, sharpness, noise and erasing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import GAUSSIAN, LARGEST, SHARPEN, Erase, Filter, Images, Noise, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.options import Fill, Range, Size, fill_values, low_and_high, not_negative, probability
from pixfeed.steps.resize import drawn_rectangles
from pixfeed.support.arguments import flag, one_of, real, reals, several, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_WIDEST_KERNEL = 1001


@dataclass(frozen=True)
class GaussianBlur(Step):
    """Blur with an odd `kernel_size`, one number or (width, height), and a `sigma`, fixed or from (low, high)."""

    kernel_size: Size
    sigma: Range = (0.1, 2.0)

    def __post_init__(self) -> None:
        sides = [
            whole("kernel_size", side, most=_WIDEST_KERNEL) for side in several("kernel_size", self.kernel_size, (1, 2))
        ]
        if not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size must be odd, not {self.kernel_size}")
        sigmas = reals("sigma", self.sigma, (1, 2))
        self._set(kernel_size=(sides[0], sides[-1]), sigma=low_and_high("sigma", (sigmas[0], sigmas[-1]), above=0))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        width, height = several("kernel_size", self.kernel_size)
        return [Filter(GAUSSIAN, rng.between(*reals("sigma", self.sigma)), height // 2, width // 2)]


@dataclass(frozen=True)
class RandomAdjustSharpness(Step):
    """With probability `p`, sharpen: a factor of 0 smooths, 1 changes nothing, and 2 doubles the detail."""

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(sharpness_factor=not_negative("sharpness_factor", self.sharpness_factor), p=probability("p", self.p))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Filter(SHARPEN, self.sharpness_factor, 1, 1, rng.chance(self.p))]


@dataclass(frozen=True)
class GaussianNoise(Step):
    """Add normal noise to every value. `mean` and `sigma` are shares of full brightness.

    `clip` keeps floats between black and white, so it must be off after `Normalize`. Integers are always clipped.
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        self._set(mean=real("mean", self.mean), sigma=not_negative("sigma", self.sigma), clip=flag("clip", self.clip))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        white = images.full_brightness() if self.clip else LARGEST.get(images.dtype) or images.white or 1
        return [Noise(self.mean * white, self.sigma * white, rng.uniforms(1)[:, 0], self.clip)]


@dataclass(frozen=True)
class RandomErasing(Step):
    """With probability `p`, fill a rectangle with a share of the area from `scale`, and height / width from `ratio`.

    `value` is one number, one per channel, or "random": standard normal noise, or on integers noise about mid-grey.
    Targets are left as they are. `inplace` is accepted as in torchvision, and changes nothing.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Fill | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        self._set(p=probability("p", self.p), ratio=low_and_high("ratio", self.ratio, above=0))
        self._set(scale=tuple(probability("scale", share) for share in low_and_high("scale", self.scale)))
        values = (one_of("value", self.value, ("random",)),) if isinstance(self.value, str) else fill_values(self.value)
        self._set(value=values if values[1:] else values[0])

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        logs = -math.log(self.ratio[1]), -math.log(self.ratio[0])
        height, width, found = drawn_rectangles(rng, images, self.scale, logs, 0, images.height - 1, images.width - 1)
        top, left = rng.up_to(images.height - height), rng.up_to(images.width - width)
        where, white = found & rng.chance(self.p), LARGEST.get(images.dtype)
        if isinstance(self.value, str):
            noise = Noise(white / 2 if white else 0, white / 4 if white else 1, rng.uniforms(1)[:, 0], False)
            return [Erase(top, left, height, width, noise, where)]
        return [Erase(top, left, height, width, fill_values(self.value), where)]
