"""Run steps over a job's images to draft its plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.given import Given
from pixfeed.fields.moved import Moved
from pixfeed.plan.draft import ALL, OWN_CONVENTIONS, Draft
from pixfeed.plan.primitives import PRIMITIVES, Branch, Images, KeepObjects, Primitive, Targets
from pixfeed.runner.brief import Placed
from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class Chance:
    """All that a job's draws depend on."""

    seed: int
    pass_number: int
    positions: NDArray[np.int64]  # the samples' places in the pass's order

    def rng(self, placed: Placed, copies: int = 1, rows: NDArray[np.int64] | None = None) -> Rng:
        return Rng(self.seed, self.pass_number, placed.stream, self.positions, copies, rows)


def _targets(given: Given, draft: Draft, rows: NDArray[np.int64] | None) -> Targets:
    targets = Moved(given, draft).for_steps()
    if rows is None:
        return targets
    boxes, people = targets.boxes, targets.people
    return Targets(None if boxes is None else boxes.take(rows), None if people is None else people[rows])


def _check_primitives(placed: Placed, primitives: Any, given: Given | None) -> None:
    if not isinstance(primitives, list | tuple) or not all(isinstance(one, Primitive) for one in primitives):
        names = ", ".join(kind.__name__ for kind in PRIMITIVES)
        raise TypeError(f"{placed}: draw must return a list of primitives ({names}), and gave {primitives!r}")
    filters = any(isinstance(one, KeepObjects) for one in primitives)
    if filters and given and given.boxes is None and given.counts.any():
        raise BadSample(0, "it judges objects by their boxes, and there are none")


def _draw(draft: Draft, placed: Placed, chance: Chance, given: Given | None, rows: NDArray[np.int64] | None) -> None:
    images, branches = draft.images(ALL if rows is None else rows), []
    images = images if given is None else replace(images, targets=lambda: _targets(given, draft, rows))
    try:
        primitives = placed.step.draw(chance.rng(placed, draft.copies, rows), images)
        _check_primitives(placed, primitives, given)
        for primitive in primitives:
            draft.add(primitive, ALL if rows is None else rows, placed.step.conventions or OWN_CONVENTIONS)
            branches += [primitive] if isinstance(primitive, Branch) else []
    except BadSample as error:
        raise BadSample(error.sample, f"{placed}: {error}") from None
    for branch in branches:
        chosen = np.flatnonzero(branch.where) if rows is None else rows[branch.where]
        for number in branch.steps if len(chosen) else ():
            _draw(draft, placed.inner(number), chance, given, chosen)


def draw(steps: Sequence[Placed], images: Images, chance: Chance, given: Given | None = None) -> Draft:
    draft = Draft(images)
    for placed in steps:
        _draw(draft, placed, chance, given, None)
    return draft
