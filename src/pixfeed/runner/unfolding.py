"""Take steps out of the choices that hold barriers, since a stage can only end between two steps of one list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pixfeed.runner.drawing import Draws, PlacedStep, branches_of
from pixfeed.steps.barriers.base import Barrier, barriers_in
from pixfeed.steps.barriers.joining import Joining
from pixfeed.steps.base import Step, every_step

_ANY_DRAWS = Draws(0, 0, np.zeros(1, np.int64))


def unfolded(steps: Sequence[PlacedStep], draws: Draws | None = None) -> Iterator[PlacedStep]:
    """Yield the steps, with what each such choice holds in its place.

    Where each sample may choose for itself, every branch's steps are there, each for the rows that choose it. A choice
    that mixes samples is made once for a batch, by the first of its `draws`; with none, it stays as it is.
    """
    for item in steps:
        barriers = barriers_in([item.step])
        if not barriers or isinstance(item.step, Barrier) or item.step.view_steps:
            yield item
        elif all(barrier.goes_anywhere for barrier in barriers):
            for number, branch in enumerate(branches_of(item, _ANY_DRAWS)):
                only_in = (*item.only_in, (item, number))
                yield from unfolded([replace(item.inner(inner), only_in=only_in) for inner in branch.steps])
        elif draws:
            for branch in branches_of(item, draws._replace(positions=draws.positions[:1])):
                if branch.where[0]:
                    for inner in unfolded([item.inner(inner) for inner in branch.steps], draws):
                        yield replace(inner, is_for_batch=True)
        else:
            yield item


def is_join(item: PlacedStep) -> bool:
    """Whether it joins samples with partners from the whole source, which it does within a stage."""
    return isinstance(item.step, Joining) and not item.is_for_batch


def stage_starts(steps: Sequence[PlacedStep]) -> list[int]:
    """Return the numbers of the steps that need a new stage, as far as the one that makes several views.

    Those are barriers. And a stage that joins samples has one row for each, and draws before it knows their targets. So
    it holds no step that makes more images or fields, nor after a join one that decides by the targets.
    """
    starts = []
    has_join = False
    has_maker = False
    for number, item in enumerate(steps[: len(before_views(steps)) + 1]):
        held = list(every_step([item.step]))
        if is_join(item):
            is_start = has_maker
        elif barriers_in(held) and not item.step.view_steps:
            is_start = True
        else:
            is_start = has_join and any(map(_needs_joined_samples, held))
        if is_start:
            starts.append(number)
        has_join = is_join(item) or (has_join and not is_start)
        has_maker = bool(item.step.makes) or (has_maker and not is_start)
    return starts


def _needs_joined_samples(step: Step) -> bool:
    return bool(step.multiplies or step.view_steps or step.makes or (step.needs and step.takes_stream))


def first_barrier(steps: Sequence[PlacedStep]) -> int:
    """Return the number of the first step that is or holds a barrier, or else the number of steps."""
    return next((number for number, item in enumerate(steps) if barriers_in([item.step])), len(steps))


def before_views(steps: Sequence[PlacedStep]) -> Sequence[PlacedStep]:
    """Return the steps that come before the one that makes several views. From there on, each view goes its own way."""
    return steps[: next((number for number, item in enumerate(steps) if item.step.view_steps), len(steps))]
