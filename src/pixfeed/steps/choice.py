"""Steps that choose among other steps, or shuffle them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Branch, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.listing import flattened
from pixfeed.steps.options import probability
from pixfeed.support.arguments import reals

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


def _checked_branch(owner: Step, steps: Any) -> tuple[Any, ...]:
    """Return the steps of one branch of a choice, and refuse those that must apply to a whole batch."""
    branch = flattened(steps, "transforms")
    for step in branch:
        if isinstance(step, Step) and step.reshapes:
            raise ValueError(f"{type(owner).__name__} cannot hold {step}: a batch's images must all have it, or none")
    return branch


@dataclass(frozen=True)
class RandomApply(Step):
    """Apply all the `transforms` in order, or none of them. If they mix samples, it draws once for a batch.

    Args:
        transforms: A list of steps.
        p: The probability that they are applied, from 0 to 1.

    >>> step = pf.RandomApply([pf.RandomInvert(1), pf.RandomHorizontalFlip(1)], p=1)
    >>> pf.Pipeline(step)(np.array([[0, 55]], np.uint8)).ravel()
    array([200, 255], dtype=uint8)
    """

    transforms: Sequence[Any]
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(transforms=_checked_branch(self, self.transforms))
        self._check(p=probability)

    @property
    def inner(self) -> tuple[Step, ...]:
        return tuple(self.transforms)

    def with_inner(self, convert: Callable[[Sequence[Any]], tuple[Step, ...]]) -> Step:
        return replace(self, transforms=convert(self.transforms))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Branch(rng.chance(self.p), range(len(self.transforms)))]


@dataclass(frozen=True)
class _SeveralBranches(Step):
    """A step each of whose `transforms` is a branch: a step, or a list of steps that stay together."""

    transforms: Sequence[Any]

    def __post_init__(self) -> None:
        branches = list(self.transforms) if isinstance(self.transforms, Iterable) else []
        if not branches:
            raise ValueError(f"transforms must be a list of one or more steps, not {self.transforms!r}")
        self._set(transforms=tuple(_checked_branch(self, steps) for steps in branches))

    @property
    def inner(self) -> tuple[Step, ...]:
        return tuple(step for steps in self.transforms for step in steps)

    def with_inner(self, convert: Callable[[Sequence[Any]], tuple[Step, ...]]) -> Step:
        return replace(self, transforms=[convert(steps) for steps in self.transforms])

    def _branches(self, chosen: NDArray[np.int64]) -> list[Primitive]:
        """Return the primitives that send each row through the branch whose number it has `chosen`."""
        bounds = accumulate(map(len, self.transforms), initial=0)
        return [Branch(chosen == number, range(first, end)) for number, (first, end) in enumerate(pairwise(bounds))]


@dataclass(frozen=True)
class RandomChoice(_SeveralBranches):
    """Apply one of the `transforms`. If any of them mixes samples, it draws once for a batch.

    Args:
        transforms: The choices, each a step or a list of steps.
        p: A weight of 0 or more for each choice. By default they are equally likely.

    >>> step = pf.RandomChoice([pf.CenterCrop(2), pf.CenterCrop(4)], p=[0, 1])
    >>> pf.Pipeline(step)(np.zeros((6, 6, 3), np.uint8)).shape
    (4, 4, 3)
    """

    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p is not None:
            self._check(p=partial(reals, lengths=(len(self.transforms),)))
            if min(self.p) < 0 or not sum(self.p):
                raise ValueError(f"p must be weights of 0 or more, and not all 0, not {self.p}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        bounds = np.cumsum(self.p or [1] * len(self.transforms))
        chosen = bounds.searchsorted(rng.between(0, bounds[-1]), "right")
        return self._branches(chosen)


@dataclass(frozen=True)
class RandomOrder(_SeveralBranches):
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
