"""Have steps draw their primitives for some images, which drafts a plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.objects import Objects
from pixfeed.plan.draft import ALL, OWN_CONVENTIONS, Draft
from pixfeed.plan.images import Masks
from pixfeed.plan.primitives import Branch, Images, KeepObjects, Primitive, Targets
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.randomness import Rng
from pixfeed.support.fork_safety import cached_property

Rows = NDArray[np.int64] | None  # None stands for all

_WHETHER = -(2**31)  # the number, among a step's derived streams, of the one that says whether it applies
_CHOICE = Branch(np.zeros(0, np.bool_), range(0))  # a draft needs to know only that there has been one


class Draws(NamedTuple):
    """All that some samples' random numbers depend on."""

    seed: int
    pass_number: int
    positions: NDArray[np.int64]  # the samples' places in the pass's order


class DecidingMask(Protocol):
    """The samples' masks, for the steps that decide by them."""

    def so_far(self, draft: Draft, rows: Rows) -> Masks:
        """Return these rows' masks, as the draft leaves them."""


@dataclass(frozen=True)
class PlacedStep:
    """A step with its place in the user's list, which decides its stream of random numbers."""

    step: Step
    stream: int
    path: tuple[int, ...]  # its number in the list, and then among the `inner` steps of each one that holds it
    # If it has been taken out of choices: each of those, outermost first, with the number of the branch that held it.
    only_in: "tuple[tuple[PlacedStep, int], ...]" = ()
    is_for_batch: bool = False  # whether it has been taken out of a choice that is made once for a batch

    @cached_property
    def chance(self) -> float:
        """The probability that the step is asked to draw for a row."""
        return self.step.p if isinstance(self.step, Occasional) else 1

    def inner(self, number: int) -> "PlacedStep":
        return self._inner[number]

    @cached_property
    def _inner(self) -> list["PlacedStep"]:
        return [
            PlacedStep(one.step, _derived_stream(self.stream, one.stream), (*self.path, *one.path))
            for one in placed(self.step.inner)
        ]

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
    mask: DecidingMask | None = None,
) -> Draft:
    """A new draft, or the one that is `begun`. Raises BadSample, with the step that could not handle it."""
    drawing = Drawing(begun or Draft(images), draws, objects, mask)
    drawing.add(steps)
    return drawing.draft


class Drawing:
    """Steps' draws into one draft. It notes what those have depended on, besides the images."""

    def __init__(
        self, draft: Draft, draws: Draws, objects: Objects | None = None, mask: DecidingMask | None = None
    ) -> None:
        self.draft = draft
        self._draws = draws
        self._objects = objects
        self._mask = mask
        self.is_random = False
        self.has_asked_for_targets = False

    def add(self, steps: Sequence[PlacedStep]) -> None:
        """Draw these steps in turn. Raises BadSample, with the step that could not handle it."""
        for step in steps:
            rows = chosen_rows(step, self._draws, self.draft.copies)
            self.is_random |= rows is not None
            if rows is None or len(rows):
                self._add_step(step, rows)

    def _add_step(self, placed: PlacedStep, rows: Rows) -> None:
        draft = self.draft
        step = placed.step
        if placed.chance < 1:
            rows = self._rows_by_chance(placed, rows)
            if rows is not None and not len(rows):
                return
        selection = ALL if rows is None else rows
        images = draft.images(selection)
        masks = self._mask.so_far(draft, rows) if self._mask and "mask" in step.needs else None
        vars(images).update(targets=partial(self._targets, rows), masks=masks)  # it is new, and `replace` is slow
        rng = rng_for(placed, self._draws, draft.copies, rows)
        try:
            primitives = step.draw(rng, images)
            _check_primitives(placed, primitives, images, self._objects)
            for primitive in primitives:
                draft.add(primitive, selection, step.conventions or OWN_CONVENTIONS)
        except BadSample as error:
            raise BadSample(error.sample, f"{placed}: {error}") from None
        self.is_random |= rng.is_used

        for branch in primitives:
            if isinstance(branch, Branch):
                chosen = _among(rows, branch.where)
                if len(chosen):
                    for number in branch.steps:
                        self._add_step(placed.inner(number), chosen)

    def _rows_by_chance(self, step: PlacedStep, rows: Rows) -> NDArray[np.int64]:
        """Choose each of the rows with the step's probability."""
        where = is_chosen_by_chance(step, step.chance, self._draws, self.draft.copies, rows)
        self.draft.add(_CHOICE)
        self.is_random = True
        return _among(rows, where)

    def _targets(self, rows: Rows) -> Targets:
        """Where these rows' boxes and people are by now."""
        self.has_asked_for_targets = True
        if self._objects is None:
            return Targets()
        targets = MovedObjects(self._objects, self.draft).for_steps()
        if rows is None:
            return targets
        boxes = None if targets.boxes is None else targets.boxes.take(rows)
        people = None if targets.people is None else targets.people[rows]
        keypoints = None if targets.keypoints is None else targets.keypoints.take(rows)
        return Targets(boxes, people, keypoints)


def _among(rows: Rows, where: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Those of the rows that have a flag."""
    return np.asarray(where).ravel().nonzero()[0] if rows is None else rows[where]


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
        rows = _among(rows, branches_of(choice, draws, copies, rows)[number].where)
    return rows


def is_chosen_by_chance(
    step: PlacedStep, p: float, draws: Draws, copies: int = 1, rows: Rows = None
) -> NDArray[np.bool_]:
    """Whether a step that applies with probability `p` does so to each of the rows."""
    stream = _derived_stream(step.stream, _WHETHER)
    return Rng(draws.seed, draws.pass_number, stream, draws.positions, copies, rows).chance(p)


def _check_primitives(step: PlacedStep, primitives: Any, images: Images, objects: Objects | None) -> None:
    if not isinstance(primitives, list | tuple) or not all(isinstance(one, Primitive) for one in primitives):
        raise TypeError(
            f"{step}: draw must return a list of primitives from pixfeed.plan.primitives, and gave {primitives!r}"
        )
    if objects and objects.lack_boxes and any(isinstance(one, KeepObjects) for one in primitives):
        raise images.error("it judges objects by their boxes, and there are none")
