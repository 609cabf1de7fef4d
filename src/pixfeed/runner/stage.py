"""A stage: steps that fuse into one plan."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from pixfeed.backends.placement import runs_on_gpu
from pixfeed.fields.names import OBJECT_SHAPES
from pixfeed.fields.outlines.column import FROM_POLYGONS
from pixfeed.fields.schema import Schema
from pixfeed.plan.primitives import Images
from pixfeed.runner.drawing import Draws, PlacedStep, draw, placed
from pixfeed.runner.unfolding import before_views, first_barrier, is_join, stage_starts, unfolded
from pixfeed.steps.barriers.base import Barrier, barriers_in
from pixfeed.steps.base import Step, every_step
from pixfeed.support.fork_safety import cached_property

_TRIAL_SIDE = 2048


class Stage:
    """Steps that fuse into one plan, and the barrier that comes just before them, if any.

    A pipeline is one stage unless it has barriers, such as `Map` or `MixUp`, which need finished pixels.
    `later` are all the steps that may come after this stage.

    A stage that makes several views is given all the remaining steps. If a barrier is among them, each view goes on by
    itself through its own `view_stages`.
    """

    def __init__(self, barrier: PlacedStep | None, steps: Sequence[PlacedStep], later: Sequence[PlacedStep]) -> None:
        self.barrier = barrier
        self.steps = tuple(steps)
        self.later = tuple(later)
        views = _view_steps(self.steps)
        self.view_stages: list[list[Stage]] = []
        if views and barriers_in([item.step for item in steps]):
            self.steps = self.steps[: len(before_views(steps)) + 1]
            after_views = len(steps) - len(self.steps)
            cuts = [first_barrier(view[: len(view) - after_views]) for view in views]
            tails = [tuple(unfolded(view[cut:])) for view, cut in zip(views, cuts, strict=True)]
            views = [view[:cut] for view, cut in zip(views, cuts, strict=True)]
            self.view_stages = [stages_of(tail) or [Stage(None, (), ())] for tail in tails]
            self.later = tuple(item for tail in tails for item in tail)
        self.has_views = bool(views)  # then each field that follows the image is a list, with an item for each view
        self.views = views or [self.steps]
        self.makers = tuple(item.step.follower for item in self.steps if item.step.makes)
        self.makes = tuple(name for item in self.steps for name in item.step.makes)
        self.multiplies = any(item.step.multiplies for item in self.steps)
        self.joins = tuple(filter(is_join, self.steps))
        later_barriers = barriers_in([item.step for item in self.later])
        self.is_before_user_code = any(step.runs_user_code for step in later_barriers)
        self.is_before_python_work = not all(step.works_in_place for step in later_barriers)  # a turn for each sample

    @property
    def between_joins(self) -> list[tuple[PlacedStep, ...]]:
        """The steps before the first join, and those after each."""
        numbers = [number for number, item in enumerate(self.steps) if is_join(item)]
        return [self.steps[before + 1 : after] for before, after in pairwise([-1, *numbers, len(self.steps)])]

    def needs(self, wanted: Collection[str], available: Collection[str], schema: Schema) -> list[str]:
        """Which of the `available` fields must come in, for the `wanted` to come out."""
        return _needed(self.steps, wanted, available, schema)

    def needed_later(self, wanted: Collection[str], available: Collection[str], schema: Schema) -> list[str]:
        """Which of the `available` fields must come out, for the later steps to give the `wanted`."""
        return _needed(self.later, wanted, available, schema)

    @cached_property
    def needs_host(self) -> bool:
        """Whether it must run on the CPU. Pixels never come back from a GPU, so later steps count too."""
        steps = [item.step for item in (*self.steps, *self.later) if not is_join(item)]  # a GPU paints collages too
        return any(map(_needs_host, every_step(steps)))


def stages_of(steps: Sequence[PlacedStep]) -> list[Stage]:
    """Cut steps into stages, as far as the one that makes several views."""
    stages = []
    for first, end in pairwise(sorted({0, *stage_starts(steps), len(steps)})):
        if isinstance(steps[first].step, Barrier) and not is_join(steps[first]):
            stages.append(Stage(steps[first], steps[first + 1 : end], steps[end:]))
        else:
            stages.append(Stage(None, steps[first:end], steps[end:]))
    return stages


def _view_steps(steps: Sequence[PlacedStep]) -> list[tuple[PlacedStep, ...]]:
    """Each view's whole list of steps, if one of the steps makes several views."""
    for position, holder in enumerate(steps):
        views = []
        first = 0
        for number, own_steps in enumerate(holder.step.view_steps):
            inner = unfolded([holder.inner(inner) for inner in range(first, first + len(own_steps))])
            after = (step.in_view(number) for step in steps[position + 1 :])
            views.append((*steps[:position], *inner, *after))
            first += len(own_steps)
        if views:
            return views
    return []


def _needed(
    steps: Sequence[PlacedStep], wanted: Collection[str], available: Collection[str], schema: Schema
) -> list[str]:
    """The fields that are wanted and that no step makes, those that the steps decide by, and what they depend on."""
    kinds = schema.kinds(available)
    names = set(wanted)
    for step in every_step([item.step for item in steps]):
        needs = step.needs_for(wanted)
        names.difference_update(step.makes)
        names.update(name for name in needs if name in FROM_POLYGONS)
        for name, kind in kinds.items():
            is_needed_shape = kind.name in (*OBJECT_SHAPES, "mask") and kind.name in needs  # under whatever name
            if is_needed_shape or (name in needs and kind.follows_pixels):
                names.add(name)
    for name in names & {*kinds, *FROM_POLYGONS}:
        names.update(schema.kind(name).depends_on(kinds))
    return [name for name in available if name in names]


def _needs_host(step: Step) -> bool:
    """The table of operations decides, by those that the step draws for a trial image."""
    if isinstance(step, Barrier):
        return not step.works_in_place
    side = np.array([_TRIAL_SIDE])
    first = np.zeros(1, np.int64)
    with suppress(Exception):  # it may not suit this image; the back end then finds out from the real plan
        draft = draw(placed([step]), Images(side, side, 3, "uint8", 255, first), Draws(0, 0, first))
        return not runs_on_gpu(draft.finish())
    return False
