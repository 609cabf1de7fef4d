"""Draw the plans of a Pipeline's calls before those are made.

Drawing for one call costs more than working on a small image, and drawing for many costs little more than for one. So
the steps draw for the next calls too. Those get the very rows that they would have drawn themselves, so nothing here
changes a result. If the steps look at the image's size, that is done for each size that keeps coming.

If sizes do not come again, such steps are cut into a *head*, which ends by giving every image one size, and a *tail*,
which can then be drawn ahead. If calls cannot be foreseen, the tail is the last steps that draw nothing at random.
Nor can masks be foreseen, so the head of a call with a mask goes as far as the last step that decides by that.

A head that is drawn for one call alone is still slow. `leading_crop.py` spares the usual one, for an image by itself.
"""

import functools
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.between_arrays import run_between_arrays
from pixfeed.decoders.locations import has_channels_first
from pixfeed.errors import BadSample
from pixfeed.pipeline.call_draft import CallDraft
from pixfeed.pipeline.call_masks import CallMask
from pixfeed.pipeline.call_plan import CallPlan
from pixfeed.pipeline.drawn import Drawn, Shape
from pixfeed.pipeline.leading_crop import LeadingCrop, leading_crop
from pixfeed.pipeline.series import Series
from pixfeed.pipeline.stretch import Stretch, sources_like
from pixfeed.plan.draft import Draft
from pixfeed.runner.drawing import Drawing, PlacedStep
from pixfeed.steps.base import Step, every_step

_PATIENCE = 8  # calls that are drawn alone, before the steps are cut in two
_TRIAL_ROWS = 32
_RECENT_SIZES = 16  # a size that comes again within so many new ones is worth drawing ahead for


class PlansAhead:
    """Plans for steps that make one array of an image, with no barrier. Threads may share it."""

    def __init__(self, steps: Sequence[PlacedStep]) -> None:
        self._steps = steps
        self._whole = Stretch(steps, writes_output=True)
        self._cuts: dict[bool, tuple[Stretch, Stretch] | None] = {}  # by whether calls can be foreseen
        self._latest: tuple[tuple[Series, Shape, Any], Drawn] | None = None  # what `_whole` last drew, and for what
        self._cropping: tuple[LeadingCrop, PlansAhead] | None = None  # with the plans for its views
        self._new_sizes: deque[Shape] = deque(maxlen=_RECENT_SIZES)
        length = max((number for number, step in enumerate(steps, 1) if _reads_masks(step.step)), default=0)
        self._head_by_mask = steps[:length]
        self._tail_after_mask = Stretch(steps[length:], writes_output=True)

    def run(self, image: NDArray[Any], series: Series, call: int) -> NDArray[Any] | None:
        """Return an image after the steps, or None as `plan` does. One that is like the last costs least."""
        shape = image.shape
        if self._latest:
            start, drawn = self._latest
            row = drawn.rows.get(call, drawn.any_row)
            if row is not None and start == (series, shape, image.dtype) and (result := drawn.shape(row, shape)):
                out = np.empty(result, drawn.dtype)
                return out if run_between_arrays(None, 0, drawn.table, row, image, out, drawn.expects) else None
        if self._cropping and _is_plainly_an_image(shape) and self._is_drawn_alone(image, series, call):
            crop, later_plans = self._cropping
            if (view := crop.view(image, series, call)) is not None:
                return later_plans.run(view, series, call)
        plan = self.plan(image, series, call)
        return plan.image(image) if plan else None

    def _is_drawn_alone(self, image: NDArray[Any], series: Series, call: int) -> bool:
        """Tell whether a call has no row yet, and rows for the next calls would be wasted. It notes the size."""
        can_foresee = series.foresee is not None
        cut = self._cuts.get(can_foresee)
        if (cut[0] if cut else self._whole).has_drawn(image, series, call):
            return False
        if can_foresee and image.shape in self._new_sizes:
            return False
        self._new_sizes.append(image.shape)
        return True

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
        draft = CallDraft(sources_like(image.shape, image.dtype, 1))
        drawing = Drawing(draft, series.draws(call), mask=mask)
        drawing.add(self._head_by_mask)
        return Drawn(
            draft, (call,), writes_output=False, is_random=True, decides_by_targets=drawing.has_asked_for_targets
        )

    def _cut(self, image: NDArray[Any], can_foresee: bool) -> None:
        self._whole.calls_alone = 0
        length = _head_length(self._steps, image, can_foresee)
        head = Stretch(self._steps[:length], writes_output=False)
        tail = Stretch(self._steps[length:], writes_output=True)
        self._cuts[can_foresee] = (head, tail) if length else None
        if self._cropping is None and (crop := leading_crop(self._steps, image)):
            self._cropping = crop, PlansAhead(crop.later_steps)


def _reads_masks(step: Step) -> bool:
    return any("mask" in one.needs for one in every_step([step]))


@functools.lru_cache
def _is_plainly_an_image(shape: Shape) -> bool:
    return 0 not in shape and (len(shape) == 2 or (len(shape) == 3 and not has_channels_first(shape)))


def _head_length(steps: Sequence[PlacedStep], image: NDArray[Any], can_foresee: bool) -> int:
    """Find by a trial how many of the steps the head should have, or 0 if they are best left whole."""
    images = sources_like(image.shape, image.dtype, _TRIAL_ROWS)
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
