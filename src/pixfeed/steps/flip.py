"""Mirrors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Flip, Images, Primitive
from pixfeed.steps.base import Sometimes

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class RandomHorizontalFlip(Sometimes):
    """Swap left and right, with probability `p`."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(horizontal=rng.chance(self.p))]


@dataclass(frozen=True)
class RandomVerticalFlip(Sometimes):
    """Swap top and bottom, with probability `p`."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(vertical=rng.chance(self.p))]
