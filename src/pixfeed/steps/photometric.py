"""Steps that shuffle an image's channels, alone or as part of SSD's change of colours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.plan.primitives import Choice, ColorMatrix, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.colour import ADJUSTMENTS, adjust, factor_range, hue_range
from pixfeed.steps.options import probability

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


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
        self._check(brightness=factor_range, contrast=factor_range, saturation=factor_range, hue=hue_range)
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
