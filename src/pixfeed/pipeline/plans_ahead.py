"""A Pipeline's short way for bare arrays.

Planning one call costs more than working on a small image, and planning many costs little more than one. So for each
shape of image that keeps coming, the plans for the next calls are drawn ahead. They are the very plans that those calls
would have drawn.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cpu.ranges import check_ranges
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import Pending, checked_pixels
from pixfeed.errors import BadSample
from pixfeed.plan.table import Plan
from pixfeed.runner.drawing import Draws, PlacedStep, draw
from pixfeed.support.dtypes import numpy_dtype

_MOST_PLANS = 512
_GROWTH = 8  # each time that a shape's plans run out, so many times as many are drawn
_MOST_SHAPES = 32
_RARE = 64  # calls; plans are not drawn ahead for a shape that stays away so long
_LARGE = 1 << 22  # values; a thread may have scratch memory to give back after so many

_Output = tuple[tuple[int, ...], bool]  # its shape, and whether it or the image is large


class _Plans(NamedTuple):
    """For one shape of image, a plan for each call from number `first_call` on. With no back end, they failed."""

    first_call: int
    outputs: list[_Output]
    backend: CpuBackend | None = None
    dtype: Any = None
    checks_range: bool = False


def _outputs(plan: Plan, image_size: int) -> list[_Output] | None:
    """One for each call, or None if a call's crops have different sizes."""
    leading_axes = () if plan.grouping == "single" else (plan.copies,)

    def output(height: int, width: int) -> _Output:
        is_large = max(height * width * plan.channels, image_size) > _LARGE
        return (*leading_axes, height, width, plan.channels), is_large

    heights = plan.height.tolist()
    widths = plan.width.tolist()
    if heights.count(heights[0]) == widths.count(widths[0]) == len(heights):  # as they nearly always are
        return [output(heights[0], widths[0])] * (len(heights) // plan.copies)
    outputs = list(map(output, heights, widths))
    firsts = outputs[:: plan.copies]
    return firsts if all(outputs[copy :: plan.copies] == firsts for copy in range(1, plan.copies)) else None


class PlansAhead:
    """Threads may share it, since each call has a number of its own, and so a plan of its own."""

    def __init__(self, steps: tuple[PlacedStep, ...], seed: int, stream: int) -> None:
        self._steps = steps
        self._seed = seed
        self._stream = stream
        self._by_shape: dict[tuple[tuple[int, ...], np.dtype[Any]], _Plans] = {}

    def run(self, image: NDArray[Any], call: int) -> NDArray[Any] | None:
        """The steps on a C-contiguous array; or None if the caller must use the runner, which explains failures."""
        key = (image.shape, image.dtype)
        plans = self._by_shape.get(key)
        if plans is None or not 0 <= call - plans.first_call < len(plans.outputs):
            self._forget_rare_shapes()
            plans = self._draw(image, call, self._next_count(plans, call))
            self._by_shape[key] = plans
        first_call, outputs, backend, dtype, checks_range = plans
        if backend is None:
            return None
        number = call - first_call
        shape, is_large = outputs[number]
        out = np.empty(shape, dtype)
        if not backend.run_alone(number, image, out, is_large):
            return None
        if checks_range:
            try:
                check_ranges(backend.plans, backend.inputs, number, number + 1)
            except BadSample:
                return None
        return out

    def _forget_rare_shapes(self) -> None:
        """Shapes that keep coming have the most plans, and rare ones must not push those out."""
        if len(self._by_shape) > _MOST_SHAPES:
            commonest = sorted(self._by_shape.copy().items(), key=lambda entry: -len(entry[1].outputs))
            self._by_shape = dict(commonest[: _MOST_SHAPES // 2])

    @staticmethod
    def _next_count(last: _Plans | None, call: int) -> int:
        if last is None or last.backend is None or call - last.first_call - len(last.outputs) > _RARE:
            return 1
        most = _MOST_PLANS // last.backend.plans[0].copies
        return max(min(_GROWTH * len(last.outputs), most), 1)

    def _draw(self, image: NDArray[Any], first_call: int, count: int) -> _Plans:
        height, width, channels = checked_pixels("the image", image, "HWC").shape
        heights, widths = np.array([[height], [width]]).repeat(count, axis=1)
        inputs = Inputs(Pending(heights, widths, channels, image.dtype.type.__name__))
        draws = Draws(self._seed, self._stream, first_call + np.arange(count))
        failed = _Plans(first_call, [((), False)])
        try:
            plan = draw(self._steps, inputs.images, draws).finish()
        except BadSample:
            return failed
        outputs = _outputs(plan, image.size)
        if outputs is None or not image.dtype.isnative:
            return failed
        backend = CpuBackend([plan], inputs)
        backend.prepare_for_arrays()
        return _Plans(first_call, outputs, backend, numpy_dtype(plan.dtype), bool(plan.expects))
