"""Run steps over a job's images to draft its plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import RowError
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.randomness import Rng
from pixfeed.steps.base import Step
from pixfeed.targets.given import Given
from pixfeed.targets.moved import Moved


@dataclass(frozen=True)
class Chance:
    """All that a job's draws depend on."""

    seed: int
    epoch: int
    positions: NDArray[np.int64]  # the samples' places in the pass's order


def draw(steps: Sequence[Step], images: Images, chance: Chance, given: Given | None = None) -> Draft:
    draft = Draft(images)
    for number, step in enumerate(steps):
        now = (
            draft.images()
            if given is None
            else replace(draft.images(), targets=lambda: Moved(given, draft).for_steps())
        )
        try:
            for primitive in step.draw(Rng(chance.seed, chance.epoch, number, chance.positions, draft.copies), now):
                draft.add(primitive)
        except RowError as error:
            raise RowError(error.row // draft.copies, f"steps[{number}], {step}: {error}") from None
    return draft
