"""Quarter turns and their mirror images. They move whole pixels, so no value changes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Flip, Images, Primitive
from pixfeed.steps.base import Occasional

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class RandomRotate90(Occasional):
    """Turn the image by none, one, two or three quarters, which are equally likely.

    Args:
        p: The probability that a turn is drawn, from 0 to 1.

    >>> turn = pf.Pipeline(pf.RandomRotate90())
    >>> sorted({turn(np.zeros((2, 3), np.uint8), seed).shape for seed in range(9)})
    [(2, 3, 1), (3, 2, 1)]
    """

    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        quarters = rng.up_to(3)  # anticlockwise
        return [Flip(vertical=(quarters == 1) | (quarters == 2), horizontal=quarters >= 2, diagonal=quarters % 2 == 1)]


@dataclass(frozen=True)
class Transpose(Occasional):
    """Swap the rows and columns of some of the images. That is a mirror image, so left and right keypoints swap too.

    Args:
        p: The probability that an image is transposed, from 0 to 1.

    >>> pf.Pipeline(pf.Transpose(p=1))(np.uint8([[1, 2, 3], [4, 5, 6]]))[..., 0].tolist()
    [[1, 4], [2, 5], [3, 6]]
    """

    p: float = 0.5

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(diagonal=True)]


@dataclass(frozen=True)
class D4(Occasional):
    """Give the image one of a square's eight symmetries, which are equally likely: four turns, mirrored or not.

    Args:
        p: The probability that a symmetry is drawn, from 0 to 1.

    >>> symmetry = pf.Pipeline(pf.D4())
    >>> len({symmetry(np.uint8([[1, 2], [3, 4]]), seed).tobytes() for seed in range(99)})
    8
    """

    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(vertical=rng.chance(0.5), horizontal=rng.chance(0.5), diagonal=rng.chance(0.5))]
