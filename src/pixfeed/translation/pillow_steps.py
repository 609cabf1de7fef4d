"""Pillow's conventions and its Gaussian blur, for the translations of transforms that call Pillow."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import BoxBlur, Choice, Conventions, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.options import low_and_high, probability

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

PILLOW = Conventions(resamples_alone=True, as_pillow=True)

_BLUR_PASSES = 3  # along each axis


def gaussian_blur(sigma: NDArray[np.float64], where: Choice) -> list[Primitive]:
    """Return Pillow's Gaussian blur, which is three box blurs along each axis whose variances add up to sigma's.

    The box's radius is from Gwosdek and others, "Theoretical Foundations of Gaussian Convolution by Extended Box
    Filtering" (2011). It is worked out in float32, as in Pillow, since that decides how ties are rounded.
    """
    variance = sigma.astype(np.float32) ** 2 / _BLUR_PASSES
    whole = np.floor((np.sqrt(12 * variance + 1) - 1) / 2)
    fraction = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))
    radius = whole + fraction
    return [BoxBlur(radius, vertical, where) for vertical in (False, True) for _ in range(_BLUR_PASSES)]


@dataclass(frozen=True)
class PillowBlur(Step):
    """Blur some of the images with Pillow's `GaussianBlur`, whose `sigma` is drawn from (low, high)."""

    sigma: tuple[float, float]
    p: float

    def __post_init__(self) -> None:
        self._check(sigma=partial(low_and_high, least=0), p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return gaussian_blur(rng.between(*self.sigma), rng.chance(self.p))
