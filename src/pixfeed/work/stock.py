"""Plans drawn ahead for a Pipeline's next calls. One plan costs more than a small image, and many cost little more."""

import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.backend import Execution
from pixfeed.dtypes import numpy_dtype
from pixfeed.errors import RowError
from pixfeed.reading.inputs import Inputs
from pixfeed.stored import Pending, checked_pixels
from pixfeed.work.brief import Placed
from pixfeed.work.drawing import Chance, draw

_MOST = 256  # plans at once; more as the same kind of image keeps coming
_MOST_KINDS = 64
_LARGE = 1 << 22  # values; a thread may have scratch memory to give back after so many


@dataclass(frozen=True)
class _Lot:
    process: int  # a forked child must not repeat its parent's draws
    count: int
    rows: Iterator[tuple[int, tuple[int, int, int], bool]]  # number, output shape, and whether it is large
    execution: Execution | None = None
    dtype: Any = None


def _lay_out(width: Any, channels: int, table: NDArray[np.void]) -> None:
    table["channels"], table["row_pitch"], table["pixel_pitch"], table["plane_pitch"] = (
        channels,
        width * channels,
        channels,
        1,
    )


class Stock:
    """Threads may share it: each plan is taken by one step of a list's iterator."""

    def __init__(self, steps: tuple[Placed, ...]) -> None:
        self._steps = steps
        self._lots: dict[tuple[tuple[int, ...], np.dtype[Any]], _Lot] = {}

    def run(self, image: NDArray[Any]) -> NDArray[Any] | None:
        """The steps on a C-contiguous array, with fresh draws; or None, if the caller must plan for it alone."""
        lot, process = self._lots.get(key := (image.shape, image.dtype)), os.getpid()
        row = next(lot.rows, None) if lot and lot.process == process else None
        if row is None or lot is None:
            if len(self._lots) > _MOST_KINDS:
                self._lots.clear()
            lot = self._lots[key] = self._drawn(image, min(4 * lot.count, _MOST)) if lot else _Lot(process, 1, iter(()))
            row = next(lot.rows, None)
        if row is None or lot.execution is None:
            return None
        number, shape, is_large = row
        out = np.empty(shape, lot.dtype)
        return out if lot.execution.run_alone(number, image.ctypes.data, out.ctypes.data, is_large) else None

    def _drawn(self, image: NDArray[Any], count: int) -> _Lot:
        (height, width, channels), empty = (
            checked_pixels("the image", image, "HWC").shape,
            _Lot(os.getpid(), 1, iter(())),
        )
        inputs = Inputs(Pending(np.full(count, height), np.full(count, width), channels, image.dtype.name), False)
        try:
            plan = draw(self._steps, inputs.images, Chance(secrets.randbits(63), 0, np.arange(count))).finish()
        except RowError:
            return empty
        if plan.grouping != "single" or not image.dtype.isnative:
            return empty
        execution = Execution([plan], inputs)
        _lay_out(width, channels, inputs.table["picture"])
        _lay_out(plan.width, plan.channels, execution.targets[0])
        sizes = enumerate(zip(plan.height.tolist(), plan.width.tolist(), strict=True))
        rows = [(n, (h, w, plan.channels), max(image.size, h * w * channels) > _LARGE) for n, (h, w) in sizes]
        return replace(empty, count=count, rows=iter(rows), execution=execution, dtype=numpy_dtype(plan.dtype))
