"""A step that shuffles other steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.choice import SeveralBranches

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class RandomOrder(SeveralBranches):
    """Apply all the `transforms`, in a random order. If any of them mixes samples, it draws once for a batch.

    Args:
        transforms: What to shuffle, each a step or a list of steps that stay together.

    >>> step = pf.RandomOrder([pf.RandomInvert(1), pf.RandomHorizontalFlip(1)])
    >>> pf.Pipeline(step)(np.uint8([[0, 55]])).ravel().tolist()
    [200, 255]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [branch for chosen in self._turns(rng) for branch in self._branches(chosen)]

    def _turns(self, rng: Rng) -> NDArray[np.int64]:
        """Return (turns, rows): the number of every row's first branch, then of every row's second, and so on."""
        return rng.order(len(self.transforms))
