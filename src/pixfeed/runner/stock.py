"""A Pipeline's short way for bare arrays.

Planning one call costs more than working on a small image, and planning many costs little more than one. So for each
shape of image that keeps coming, the plans for the next calls are drawn ahead, in lots. They are the very plans that
those calls would have drawn.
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
from pixfeed.runner.brief import Placed
from pixfeed.runner.drawing import Chance, draw
from pixfeed.support.dtypes import numpy_dtype

_MOST_PLANS = 512
_MOST_SHAPES = 32
_RARE = 64  # calls; plans are not drawn ahead for a shape that stays away so long
_LARGE = 1 << 22  # values; a thread may have scratch memory to give back after so many

_Output = tuple[tuple[int, ...], bool]  # its shape, and whether it or the image is large


class _Lot(NamedTuple):
    """Plans for one shape of image, for each of the calls from number `first` on."""

    first: int
    outputs: list[_Output]
    execution: CpuBackend | None = None
    dtype: Any = None
    checks_range: bool = False


def _lay_out(width: Any, channels: int, pictures: NDArray[np.void]) -> None:
    pictures["channels"] = channels
    pictures["row_pitch"] = width * channels
    pictures["pixel_pitch"] = channels
    pictures["plane_pitch"] = 1


def _outputs(plan: Plan, image_size: int) -> list[_Output] | None:
    """One for each call, or None if a call's crops have different sizes."""
    leading = () if plan.grouping == "single" else (plan.copies,)

    def output(height: int, width: int) -> _Output:
        return (*leading, height, width, plan.channels), max(height * width * plan.channels, image_size) > _LARGE

    heights = plan.height.tolist()
    widths = plan.width.tolist()
    if heights.count(heights[0]) == widths.count(widths[0]) == len(heights):  # as they nearly always are
        return [output(heights[0], widths[0])] * (len(heights) // plan.copies)
    outputs = list(map(output, heights, widths))
    firsts = outputs[:: plan.copies]
    return firsts if all(outputs[copy :: plan.copies] == firsts for copy in range(1, plan.copies)) else None


class Stock:
    """Threads may share it, since each call has a number of its own, and so a plan of its own."""

    def __init__(self, steps: tuple[Placed, ...], seed: int, stream: int) -> None:
        self._steps = steps
        self._seed = seed
        self._stream = stream
        self._lots: dict[tuple[tuple[int, ...], np.dtype[Any]], _Lot] = {}

    def run(self, image: NDArray[Any], call: int) -> NDArray[Any] | None:
        """The steps on a C-contiguous array; or None if the caller must take the long way, which explains failures."""
        key = (image.shape, image.dtype)
        lot = self._lots.get(key)
        if lot is None or not 0 <= call - lot.first < len(lot.outputs):
            if len(self._lots) > _MOST_SHAPES:
                # Shapes that keep coming have the largest lots, and rare ones must not push those out.
                largest = sorted(self._lots.copy().items(), key=lambda entry: -len(entry[1].outputs))
                self._lots = dict(largest[: _MOST_SHAPES // 2])
            lot = self._lots[key] = self._drawn(image, call, self._next_size(lot, call))
        first, outputs, execution, dtype, checks_range = lot
        if execution is None:
            return None
        shape, is_large = outputs[call - first]
        out = np.empty(shape, dtype)
        if not execution.run_alone(call - first, image, out, is_large):
            return None
        if checks_range:
            try:
                check_ranges(execution.plans, execution.inputs, call - first, call - first + 1)
            except BadSample:
                return None
        return out

    @staticmethod
    def _next_size(last: _Lot | None, call: int) -> int:
        if last is None or last.execution is None or call - last.first - len(last.outputs) > _RARE:
            return 1
        return max(min(8 * len(last.outputs), _MOST_PLANS // last.execution.plans[0].copies), 1)

    def _drawn(self, image: NDArray[Any], first: int, count: int) -> _Lot:
        height, width, channels = checked_pixels("the image", image, "HWC").shape
        heights, widths = np.array([[height], [width]]).repeat(count, axis=1)
        inputs = Inputs(Pending(heights, widths, channels, image.dtype.type.__name__), False)
        no_plan = _Lot(first, [((), False)])
        try:
            plan = draw(self._steps, inputs.images, Chance(self._seed, self._stream, first + np.arange(count))).finish()
        except BadSample:
            return no_plan
        outputs = _outputs(plan, image.size)
        if outputs is None or not image.dtype.isnative:
            return no_plan
        execution = CpuBackend([plan], inputs)
        _lay_out(width, channels, inputs.table["picture"])
        _lay_out(plan.width, plan.channels, execution.targets[0])
        return _Lot(first, outputs, execution, numpy_dtype(plan.dtype), bool(plan.expects))
