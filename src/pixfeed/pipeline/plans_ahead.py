"""Draw the plans of a Pipeline's calls before those are made.

Drawing for one call costs more than working on a small image, and drawing for many costs little more than for one. So
the steps draw for the next calls too. Those get the very rows that they would have drawn themselves, so nothing here
changes a result. If the steps look at the image's size, that is done for each size that keeps coming.

If sizes do not come again, such steps are cut into a *head*, which ends by giving every image one size, and a *tail*,
which can then be drawn ahead. If calls cannot be foreseen, the tail is the last steps that draw nothing at random.
Nor can masks be foreseen, so the head of a call with a mask goes as far as the last step that decides by that.
"""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.between_arrays import run_between_arrays
from pixfeed.decoders.locations import PIXEL_TYPES, has_channels_first
from pixfeed.errors import BadSample
from pixfeed.pipeline.call_draft import CallDraft, like
from pixfeed.pipeline.call_masks import CallMask
from pixfeed.pipeline.call_plan import CallPlan
from pixfeed.pipeline.drawn import Drawn, Shape
from pixfeed.pipeline.series import Series
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import LARGEST, Images
from pixfeed.runner.drawing import Drawing, PlacedStep
from pixfeed.steps.base import Step, every_step

_MOST_ROWS = 512
_GROWTH = 8  # each time that a size's rows run out, so many times as many are drawn
_MOST_SIZES = 64  # that have rows drawn ahead
_MOST_SEEN = 128  # sizes; one that stays away for so many others is taken to be new
_PATIENCE = 8  # calls that are drawn alone, before the steps are cut in two
_TRIAL_ROWS = 32
_TYPE_NAMES = {np.dtype(name): name for name in PIXEL_TYPES}


class _Stretch:
    """Consecutive steps, and what they have drawn ahead.

    That is kept by the `kind` of pixels that they start with; and by their size and by the series too, once the steps
    have turned out to depend on those.
    """

    def __init__(self, steps: Sequence[PlacedStep], writes_output: bool) -> None:
        self._steps = steps
        self._writes_output = writes_output
        self._depends_on_size = False
        # A user's step may draw from a generator of its own.
        self._is_random = not all(map(_is_pixfeeds, every_step([item.step for item in steps])))
        self._kept: dict[Hashable, Drawn] = {}
        self._next_counts: dict[Hashable, int] = {}
        self.calls_alone = 0

    def drawn_for(
        self, shape: Shape, kind: Hashable, head: Drawn | None, series: Series, call: int
    ) -> tuple[Drawn, int]:
        """Return what the steps draw for a call, and its place in that. Raises BadSample.

        They start with pixels of this shape, which the `head` has made; or else a source has, whose type is the `kind`.
        """
        key = (kind, shape if self._depends_on_size else shape[2:], self._is_random and series)
        drawn = self._kept.get(key)
        if drawn and (row := drawn.rows.get(call, drawn.any_row)) is not None:
            return drawn, row

        count = self._next_counts.pop(key, 1)
        calls = series.foresee(call, count) if series.foresee else (call,)
        self.calls_alone += count == 1
        draft = head.draft.tail(shape, len(calls)) if head else CallDraft(_sources(shape, kind, len(calls)))
        drawing = Drawing(draft, series.draws(*calls))
        drawing.add(self._steps)
        if drawing.is_random:  # never by `|=`, by which one thread could undo what another has learnt
            self._is_random = True
        if draft.depends_on_size:
            self._depends_on_size = True
        drawn = Drawn(draft, calls, self._writes_output, self._is_random, drawing.has_asked_for_targets)
        if series.foresee or not self._is_random:
            self._keep((kind, shape if self._depends_on_size else shape[2:], self._is_random and series), drawn)
        return drawn, 0

    def plan_after(self, head: Drawn, head_row: int, image: NDArray[Any], series: Series, call: int) -> CallPlan | None:
        """Return a call's plan, in which these steps follow a row of the `head`. Raises BadSample."""
        between = head.shape(head_row, image.shape)
        if between is None or head.draft.grouping != "single":
            return None
        tail, row = self.drawn_for(between, head.state, head, series, call)
        result = tail.shape(row, between)
        return CallPlan(image, result, head, head_row, tail, row) if result else None

    def _keep(self, key: Hashable, drawn: Drawn) -> None:
        if len(self._kept) >= _MOST_SIZES:
            self._kept = {}
            self._next_counts = {}
        if len(self._next_counts) >= _MOST_SEEN:
            self._next_counts = {}
        self._next_counts[key] = max(min(_GROWTH * len(drawn.rows), _MOST_ROWS // drawn.draft.copies), 1)
        if len(drawn.rows) > 1 or drawn.any_row is not None:
            self._kept[key] = drawn


class PlansAhead:
    """Plans for steps that make one array of an image, with no barrier. Threads may share it."""

    def __init__(self, steps: Sequence[PlacedStep]) -> None:
        self._steps = steps
        self._whole = _Stretch(steps, writes_output=True)
        self._cuts: dict[bool, tuple[_Stretch, _Stretch] | None] = {}  # by whether calls can be foreseen
        self._latest: tuple[tuple[Series, Shape, Any], Drawn] | None = None  # what `_whole` last drew, and for what
        length = max((number for number, step in enumerate(steps, 1) if _reads_masks(step.step)), default=0)
        self._head_by_mask = steps[:length]
        self._tail_after_mask = _Stretch(steps[length:], writes_output=True)

    def run(self, image: NDArray[Any], series: Series, call: int) -> NDArray[Any] | None:
        """Return an image after the steps, or None as `plan` does. One that is like the last costs least."""
        shape = image.shape
        if self._latest:
            start, drawn = self._latest
            row = drawn.rows.get(call, drawn.any_row)
            if row is not None and start == (series, shape, image.dtype) and (result := drawn.shape(row, shape)):
                out = np.empty(result, drawn.dtype)
                return out if run_between_arrays(None, 0, drawn.table, row, image, out, drawn.expects) else None
        plan = self.plan(image, series, call)
        return plan.image(image) if plan else None

    def plan(self, image: NDArray[Any], series: Series, call: int, mask: CallMask | None = None) -> CallPlan | None:
        """Return a call's plan; or None if the caller must use the runner, which takes more and explains failures."""
        shape = image.shape
        if not _is_plainly_an_image(shape):
            return None
        can_foresee = series.foresee is not None
        try:
            if mask and self._head_by_mask:
                head = self._drawn_by_mask(image, mask, series, call)
                return self._tail_after_mask.plan_after(head, 0, image, series, call)
            if cut := self._cuts.get(can_foresee):
                head, head_row = cut[0].drawn_for(shape, image.dtype, None, series, call)
                return cut[1].plan_after(head, head_row, image, series, call)
            whole, row = self._whole.drawn_for(shape, image.dtype, None, series, call)
        except BadSample:
            return None
        if self._whole.calls_alone > _PATIENCE and can_foresee not in self._cuts:
            self._cut(image, can_foresee)
        self._latest = (series, shape, image.dtype), whole
        result = whole.shape(row, shape)
        return CallPlan(image, result, None, 0, whole, row) if result else None

    def _drawn_by_mask(self, image: NDArray[Any], mask: CallMask, series: Series, call: int) -> Drawn:
        draft = CallDraft(_sources(image.shape, image.dtype, 1))
        drawing = Drawing(draft, series.draws(call), mask=mask)
        drawing.add(self._head_by_mask)
        return Drawn(
            draft, (call,), writes_output=False, is_random=True, decides_by_targets=drawing.has_asked_for_targets
        )

    def _cut(self, image: NDArray[Any], can_foresee: bool) -> None:
        self._whole.calls_alone = 0
        length = _head_length(self._steps, image, can_foresee)
        head = _Stretch(self._steps[:length], writes_output=False)
        tail = _Stretch(self._steps[length:], writes_output=True)
        self._cuts[can_foresee] = (head, tail) if length else None


def _reads_masks(step: Step) -> bool:
    return any("mask" in one.needs for one in every_step([step]))


def _is_pixfeeds(step: Step) -> bool:
    return type(step).__module__.startswith("pixfeed.")


@functools.lru_cache(_MOST_SEEN)
def _is_plainly_an_image(shape: Shape) -> bool:
    return 0 not in shape and (len(shape) == 2 or (len(shape) == 3 and not has_channels_first(shape)))


def _sources(shape: Shape, dtype: Any, count: int) -> Images:
    """Describe so many arrays. Raises BadSample if kernels cannot read their type."""
    name = _TYPE_NAMES.get(dtype)
    if name is None:
        raise BadSample(0, f"it is {dtype}")
    return like(shape, count, shape[2] if shape[2:] else 1, name, LARGEST.get(name))


def _head_length(steps: Sequence[PlacedStep], image: NDArray[Any], can_foresee: bool) -> int:
    """Find by a trial how many of the steps the head should have, or 0 if they are best left whole."""
    images = _sources(image.shape, image.dtype, _TRIAL_ROWS)
    images.height[:] += 3 * images.samples
    images.width[:] += 2 * images.samples
    draft = Draft(images)
    draws = Series(0).draws(*range(_TRIAL_ROWS))
    up_to_last_random = 0
    for length, step in enumerate(steps, 1):
        drawing = Drawing(draft, draws)
        try:
            drawing.add([step])
        except BadSample:
            return 0
        if draft.grouping != "single":
            return 0
        after = draft.images()
        if can_foresee and np.ptp(after.height) == np.ptp(after.width) == 0:
            return length
        if drawing.is_random:
            up_to_last_random = length
    return 0 if can_foresee else up_to_last_random
