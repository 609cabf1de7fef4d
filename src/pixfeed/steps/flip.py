"""Steps that mirror the image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Flip, Images, Primitive
from pixfeed.steps.base import Sometimes

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class RandomHorizontalFlip(Sometimes):
    """Swap left and right, in some of the images.

    Args:
        p: The probability that an image is flipped, from 0 to 1.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> pf.Pipeline(pf.RandomHorizontalFlip(p=1))(image)[..., 0].tolist()
    [[3, 2, 1], [6, 5, 4]]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(horizontal=rng.chance(self.p))]


@dataclass(frozen=True)
class RandomVerticalFlip(Sometimes):
    """Swap top and bottom, in some of the images.

    Args:
        p: The probability that an image is flipped, from 0 to 1.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> pf.Pipeline(pf.RandomVerticalFlip(p=1))(image)[..., 0].tolist()
    [[4, 5, 6], [1, 2, 3]]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(vertical=rng.chance(self.p))]
