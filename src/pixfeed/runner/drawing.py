"""Have steps draw their primitives for some images, which drafts a plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.masks_so_far import MaskField, MasksSoFar
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.objects import Objects
from pixfeed.plan.draft import ALL, OWN_CONVENTIONS, Draft
from pixfeed.plan.primitives import Branch, Images, KeepObjects, Primitive, Targets
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.randomness import Rng

Rows = NDArray[np.int64] | None  # None stands for all

_WHETHER = -(2**31)  # the number, among a step's derived streams, of the one that says whether it applies


class Draws(NamedTuple):
    """All that some samples' random numbers depend on."""

    seed: int
    pass_number: int
    positions: NDArray[np.int64]  # the samples' places in the pass's order


@dataclass(frozen=True)
class PlacedStep:
    """A step with its place in the user's list, which decides its stream of random numbers."""

    step: Step
    stream: int
    path: tuple[int, ...]  # its number in the list, and then among the `inner` steps of each one that holds it
    # If it has been taken out of choices: each of those, outermost first, with the number of the branch that held it.
    only_in: "tuple[tuple[PlacedStep, int], ...]" = ()
    is_for_batch: bool = False  # whether it has been taken out of a choice that is made once for a batch

    def inner(self, number: int) -> "PlacedStep":
        steps = self.step.inner
        stream = _derived_stream(self.stream, _stream_number(steps, number))
        return PlacedStep(steps[number], stream, (*self.path, number))

    def in_view(self, view: int) -> "PlacedStep":
        """For a step that follows several views, each of which needs draws of its own."""
        return replace(self, stream=_derived_stream(self.stream, -1 - view))

    def __str__(self) -> str:
        place = f"steps[{self.path[0]}]"
        return f"inside {place}, {self.step}" if self.path[1:] else f"{place}, {self.step}"


def _stream_number(steps: Sequence[Step], number: int) -> int:
    return sum(step.takes_stream for step in steps[:number])


def _derived_stream(stream: int, number: int) -> int:
    return ((stream + 1) * 0x9E3779B1 + number + 2**32) % 2**62


def placed(steps: Sequence[Step]) -> tuple[PlacedStep, ...]:
    return tuple(PlacedStep(step, _stream_number(steps, number), (number,)) for number, step in enumerate(steps))


def rng_for(step: PlacedStep, draws: Draws, copies: int = 1, rows: Rows = None) -> Rng:
    return Rng(draws.seed, draws.pass_number, step.stream, draws.positions, copies, rows)


def draw(
    steps: Sequence[PlacedStep],
    images: Images,
    draws: Draws,
    objects: Objects | None = None,
    begun: Draft | None = None,
    mask: MaskField | None = None,
) -> Draft:
    """A new draft, or the one that is `begun`. Raises BadSample, with the step that could not handle it."""
    draft = begun or Draft(images)
    for step in steps:
        rows = chosen_rows(step, draws, draft.copies)
        if rows is None or len(rows):
            _draw_step(draft, step, draws, objects, mask, rows)
    return draft


def branches_of(choice: PlacedStep, draws: Draws, copies: int = 1, rows: Rows = None) -> list[Branch]:
    """Draw a choice that holds a barrier. It is not shown the images, which may differ from stage to stage."""
    samples = np.arange(len(draws.positions) * copies) if rows is None else rows
    sides = np.ones(len(samples), np.int64)
    primitives = choice.step.draw(rng_for(choice, draws, copies, rows), Images(sides, sides, 3, "uint8", 255, samples))
    return [primitive for primitive in primitives if isinstance(primitive, Branch)]


def chosen_rows(step: PlacedStep, draws: Draws, copies: int = 1) -> Rows:
    """Return the rows that a step applies to, if it has been taken out of choices."""
    rows = None
    for choice, number in step.only_in:
        where = branches_of(choice, draws, copies, rows)[number].where
        rows = np.flatnonzero(where) if rows is None else rows[where]
    return rows


def _draw_step(
    draft: Draft, step: PlacedStep, draws: Draws, objects: Objects | None, mask: MaskField | None, rows: Rows
) -> None:
    if isinstance(step.step, Occasional) and step.step.p < 1:
        rows = _rows_by_chance(draft, step, step.step.p, draws, rows)
        if not len(rows):
            return
    images = draft.images(ALL if rows is None else rows)
    if objects:
        images = replace(images, targets=lambda: _targets(objects, draft, rows))
    if mask and "mask" in step.step.needs:
        images = replace(images, masks=MasksSoFar(mask, draft, rows))
    try:
        primitives = step.step.draw(rng_for(step, draws, draft.copies, rows), images)
        _check_primitives(step, primitives, images, objects)
        for primitive in primitives:
            draft.add(primitive, ALL if rows is None else rows, step.step.conventions or OWN_CONVENTIONS)
    except BadSample as error:
        raise BadSample(error.sample, f"{step}: {error}") from None

    for branch in primitives:
        if isinstance(branch, Branch):
            chosen = np.flatnonzero(branch.where) if rows is None else rows[branch.where]
            if len(chosen):
                for number in branch.steps:
                    _draw_step(draft, step.inner(number), draws, objects, mask, chosen)


def is_chosen_by_chance(
    step: PlacedStep, p: float, draws: Draws, copies: int = 1, rows: Rows = None
) -> NDArray[np.bool_]:
    """Whether a step that applies with probability `p` does so to each of the rows."""
    stream = _derived_stream(step.stream, _WHETHER)
    return Rng(draws.seed, draws.pass_number, stream, draws.positions, copies, rows).chance(p)


def _rows_by_chance(draft: Draft, step: PlacedStep, p: float, draws: Draws, rows: Rows) -> NDArray[np.int64]:
    """Choose each of the rows with probability `p`."""
    where = is_chosen_by_chance(step, p, draws, draft.copies, rows)
    draft.add(Branch(where, range(0)))
    return np.flatnonzero(where) if rows is None else rows[where]


def _targets(objects: Objects, draft: Draft, rows: Rows) -> Targets:
    """Where these rows' boxes and people are by now."""
    targets = MovedObjects(objects, draft).for_steps()
    if rows is None:
        return targets
    boxes = None if targets.boxes is None else targets.boxes.take(rows)
    people = None if targets.people is None else targets.people[rows]
    keypoints = None if targets.keypoints is None else targets.keypoints.take(rows)
    return Targets(boxes, people, keypoints)


def _check_primitives(step: PlacedStep, primitives: Any, images: Images, objects: Objects | None) -> None:
    if not isinstance(primitives, list | tuple) or not all(isinstance(one, Primitive) for one in primitives):
        raise TypeError(
            f"{step}: draw must return a list of primitives from pixfeed.plan.primitives, and gave {primitives!r}"
        )
    lacks_boxes = objects and objects.boxes is None and objects.counts.any()
    if lacks_boxes and any(isinstance(one, KeepObjects) for one in primitives):
        raise images.error("it judges objects by their boxes, and there are none")
