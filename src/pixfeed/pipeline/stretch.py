"""Some consecutive steps of a Pipeline, and the rows that they have drawn for calls that are still to come."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import PIXEL_TYPES
from pixfeed.errors import BadSample
from pixfeed.pipeline.call_draft import CallDraft, like
from pixfeed.pipeline.call_plan import CallPlan
from pixfeed.pipeline.drawn import Drawn, Shape
from pixfeed.pipeline.series import Series
from pixfeed.plan.primitives import LARGEST, Images
from pixfeed.runner.drawing import Drawing, PlacedStep
from pixfeed.steps.base import Step, every_step

_MOST_ROWS = 512
_GROWTH = 8  # each time that a size's rows run out, so many times as many are drawn
_MOST_SIZES = 64  # that have rows drawn ahead
_MOST_SEEN = 128  # sizes; one that stays away for so many others is taken to be new
_TYPE_NAMES = {np.dtype(name): name for name in PIXEL_TYPES}


class Stretch:
    """Consecutive steps, and what they have drawn ahead. `calls_alone` counts the calls that were drawn singly."""

    def __init__(self, steps: Sequence[PlacedStep], writes_output: bool) -> None:
        self._steps = steps
        self._writes_output = writes_output
        self._depends_on_size = False
        self._is_random = not all(map(is_built_in, every_step([item.step for item in steps])))
        self._kept: dict[Hashable, Drawn] = {}
        self._next_counts: dict[Hashable, int] = {}
        self.calls_alone = 0

    def _key(self, shape: Shape, kind: Hashable, series: Series) -> Hashable:
        """Rows are kept by the size and by the series only once the steps have turned out to depend on those."""
        return kind, shape if self._depends_on_size else shape[2:], self._is_random and series

    def has_drawn(self, image: NDArray[Any], series: Series, call: int) -> bool:
        """Tell whether there is a row for a call, if these are the first steps."""
        drawn = self._kept.get(self._key(image.shape, image.dtype, series))
        return drawn is not None and drawn.rows.get(call, drawn.any_row) is not None

    def drawn_for(
        self, shape: Shape, kind: Hashable, head: Drawn | None, series: Series, call: int
    ) -> tuple[Drawn, int]:
        """Return what the steps draw for a call, and its place in that. Raises BadSample.

        They start with pixels of this shape, which the `head` has made; or else a source has, whose type is the `kind`.
        """
        key = self._key(shape, kind, series)
        drawn = self._kept.get(key)
        if drawn and (row := drawn.rows.get(call, drawn.any_row)) is not None:
            return drawn, row

        count = self._next_counts.pop(key, 1)
        calls = series.foresee(call, count) if series.foresee else (call,)
        self.calls_alone += count == 1
        draft = head.draft.tail(shape, len(calls)) if head else CallDraft(sources_like(shape, kind, len(calls)))
        drawing = Drawing(draft, series.draws(*calls))
        drawing.add(self._steps)
        if drawing.is_random:  # never by `|=`, by which one thread could undo what another has learnt
            self._is_random = True
        if draft.depends_on_size:
            self._depends_on_size = True
        drawn = Drawn(draft, calls, self._writes_output, self._is_random, drawing.has_asked_for_targets)
        if series.foresee or not self._is_random:
            self._keep(self._key(shape, kind, series), drawn)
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


def is_built_in(step: Step) -> bool:
    """Tell whether a step is one of pixfeed's, which draw from nothing but the `Rng` that they are given."""
    return type(step).__module__.startswith("pixfeed.")


def sources_like(shape: Shape, dtype: Any, count: int) -> Images:
    """Describe so many arrays. Raises BadSample if kernels cannot read their type."""
    name = _TYPE_NAMES.get(dtype)
    if name is None:
        raise BadSample(0, f"it is {dtype}")
    return like(shape, count, shape[2] if shape[2:] else 1, name, LARGEST.get(name))
