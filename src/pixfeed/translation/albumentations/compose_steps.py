"""Steps that stand for what Albumentations' compositions do besides calling their transforms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, KeepObjects, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.choice import RandomOrder

if TYPE_CHECKING:
    from pixfeed.fields.schema import Schema
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class SomeOf(RandomOrder):
    """Apply `n` of the `transforms`.

    With `replace`, they are listed `n` times over, so that one which is chosen twice draws afresh.
    """

    n: int = 1
    replace: bool = False
    keeps_order: bool = True

    def _turns(self, rng: Rng) -> NDArray[np.int64]:
        if not self.replace:
            return self._ordered(rng.order(len(self.transforms))[: self.n])
        count = len(self.transforms) // self.n
        chosen = np.array([rng.up_to(count - 1) for _ in range(self.n)])
        return self._ordered(chosen) + count * np.arange(self.n)[:, None]

    def _ordered(self, chosen: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.sort(chosen, axis=0) if self.keeps_order else chosen


@dataclass(frozen=True)
class FilterBoxes(Step):
    """The filter of `BboxParams`. A box's visibility is the share of it that the last transform has left."""

    min_area: float = 0
    min_visibility: float = 0
    min_width: float = 0
    min_height: float = 0
    max_accept_ratio: float | None = None

    needs = ("boxes",)
    takes_stream = False

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        keep = KeepObjects(
            least_area=self.min_area,
            least_visibility=self.min_visibility,
            least_width=self.min_width,
            least_height=self.min_height,
            most_ratio=self.max_accept_ratio or np.inf,
            resets_visibility=True,
        )
        return [keep]


@dataclass(frozen=True)
class NameTargets(Step):
    """Says which kind each of a Compose's targets is, as pairs of a field's name and a kind's."""

    kinds: tuple[tuple[str, str], ...]

    takes_stream = False

    def adjust(self, schema: Schema) -> Schema:
        return schema.with_inferred(dict(self.kinds))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []
