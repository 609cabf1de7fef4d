"""Steps that choose among other steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pixfeed.plan.primitives import Branch, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.listing import flattened
from pixfeed.steps.options import probability
from pixfeed.support.arguments import reals

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


def _branch(owner: Step, steps: Any) -> tuple[Step, ...]:
    found = flattened(steps, "transforms")
    for step in found:
        if step.reshapes:
            raise ValueError(f"{type(owner).__name__} cannot hold {step}: a batch's images must all have it, or none")
    return found


@dataclass(frozen=True)
class RandomApply(Step):
    """With probability `p`, apply all the `transforms` in order. If they mix samples, it draws once for a batch."""

    transforms: Sequence[Any]
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(transforms=_branch(self, self.transforms), p=probability("p", self.p))

    @property
    def inner(self) -> tuple[Step, ...]:
        return tuple(self.transforms)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Branch(rng.chance(self.p), range(len(self.transforms)))]


@dataclass(frozen=True)
class RandomChoice(Step):
    """Apply one of the `transforms`, which may be lists of steps, with the weights `p`.

    If any of them mixes samples, it draws once for a batch.
    """

    transforms: Sequence[Any]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.transforms, Iterable) or not (given := list(self.transforms)):
            raise ValueError(f"transforms must be a list of one or more steps, not {self.transforms!r}")
        self._set(transforms=tuple(_branch(self, steps) for steps in given))
        if self.p is not None:
            self._set(p=reals("p", self.p, (len(given),)))
            if min(self.p) < 0 or not sum(self.p):
                raise ValueError(f"p must be weights of 0 or more, and not all 0, not {self.p}")

    @property
    def inner(self) -> tuple[Step, ...]:
        return tuple(step for steps in self.transforms for step in steps)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        bounds = np.cumsum(self.p or [1] * len(self.transforms))
        chosen, ends = (
            bounds.searchsorted(rng.between(0, bounds[-1]), "right"),
            np.cumsum(list(map(len, self.transforms))),
        )
        return [Branch(chosen == n, range(end - len(self.transforms[n]), end)) for n, end in enumerate(ends.tolist())]
