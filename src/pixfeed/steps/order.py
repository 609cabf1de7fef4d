"""A step that shuffles other steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Branch, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.choice import checked_branch

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class RandomOrder(Step):
    """Apply all the `transforms`, in a random order. If any of them mixes samples, it draws once for a batch.

    Args:
        transforms: What to shuffle, each a step or a list of steps that stay together.

    >>> step = pf.RandomOrder([pf.RandomInvert(1), pf.RandomHorizontalFlip(1)])
    >>> pf.Pipeline(step)(np.uint8([[0, 55]])).ravel().tolist()
    [200, 255]
    """

    transforms: Sequence[Any]

    def __post_init__(self) -> None:
        parts = list(self.transforms) if isinstance(self.transforms, Iterable) else []
        if not parts:
            raise ValueError(f"transforms must be a list of one or more steps, not {self.transforms!r}")
        self._set(transforms=tuple(checked_branch(self, steps) for steps in parts))

    @property
    def inner(self) -> tuple[Step, ...]:
        return tuple(step for steps in self.transforms for step in steps)

    def with_inner(self, convert: Callable[[Sequence[Any]], tuple[Step, ...]]) -> Step:
        return replace(self, transforms=[convert(steps) for steps in self.transforms])

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        bounds = accumulate(map(len, self.transforms), initial=0)
        parts = [range(first, end) for first, end in pairwise(bounds)]
        branches: list[Primitive] = []
        for chosen in self._turns(rng):
            branches += [Branch(chosen == number, part) for number, part in enumerate(parts)]
        return branches

    def _turns(self, rng: Rng) -> NDArray[np.int64]:
        """Return (turns, rows): the number of every row's first part, then of every row's second, and so on."""
        return rng.order(len(self.transforms))
