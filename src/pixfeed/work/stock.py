"""A Pipeline's short way for bare arrays.

It draws plans ahead where it can: one costs more than a small image, and many cost little more.
"""

import os
import secrets
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.backend import Execution
from pixfeed.dtypes import numpy_dtype
from pixfeed.errors import RowError
from pixfeed.reading.inputs import Inputs
from pixfeed.stored import Pending, checked_pixels
from pixfeed.work.brief import Placed
from pixfeed.work.drawing import Chance, draw

_MOST = 512  # plans at once; more as the same kind of image keeps coming
_MOST_KINDS = 32
_LARGE = 1 << 22  # values; a thread may have scratch memory to give back after so many


_stocks: "weakref.WeakSet[Stock]" = weakref.WeakSet()


class _Lot(NamedTuple):
    size: int
    rows: Iterator[tuple[int, tuple[int, ...], bool]] = iter(())  # number, output shape, and whether it is large
    execution: Execution | None = None
    dtype: Any = None


def _forget_all() -> None:
    """A forked child must not repeat its parent's draws."""
    for stock in _stocks:
        stock.lots.clear()


os.register_at_fork(after_in_child=_forget_all)


def _lay_out(width: Any, channels: int, table: NDArray[np.void]) -> None:
    table["channels"], table["row_pitch"], table["pixel_pitch"], table["plane_pitch"] = (
        channels,
        width * channels,
        channels,
        1,
    )


def _made(image: NDArray[Any], lot: _Lot, number: int, shape: tuple[int, ...], is_large: bool) -> NDArray[Any] | None:
    out = np.empty(shape, lot.dtype)
    return out if lot.execution and lot.execution.run_alone(number, image, out, is_large) else None


class Stock:
    """Threads may share it: each plan is taken by one step of a list's iterator."""

    def __init__(self, steps: tuple[Placed, ...]) -> None:
        self._steps = steps
        self.lots: dict[tuple[tuple[int, ...], np.dtype[Any]], _Lot] = {}
        _stocks.add(self)

    def run(self, image: NDArray[Any]) -> NDArray[Any] | None:
        """The steps on a C-contiguous array, with fresh draws; or None, if no plan is ready for its kind."""
        lot = self.lots.get(key := (image.shape, image.dtype))
        if lot is None or (row := next(lot.rows, None)) is None:
            if len(self.lots) > _MOST_KINDS:
                # Sizes that keep coming have the largest lots, and rare ones must not push those out.
                self.lots = dict(sorted(self.lots.copy().items(), key=lambda kind: -kind[1].size)[: _MOST_KINDS // 2])
            count = min(4 * lot.size, _MOST) if lot else 0
            lot = self.lots[key] = self._drawn(image, count, secrets.randbits(63)) if count else _Lot(1)
            row = next(lot.rows, None)
        return row and _made(image, lot, *row)

    def run_seeded(self, image: NDArray[Any], seed: int) -> NDArray[Any] | None:
        """The same with a plan of its own; or None, if the caller must take the long way, which explains failures."""
        row = next((lot := self._drawn(image, 1, seed)).rows, None)
        return row and _made(image, lot, *row)

    def _drawn(self, image: NDArray[Any], count: int, seed: int) -> _Lot:
        height, width, channels = checked_pixels("the image", image, "HWC").shape
        heights, widths = np.array([[height] * count, [width] * count])
        inputs = Inputs(Pending(heights, widths, channels, image.dtype.type.__name__), False)
        try:
            plan = draw(self._steps, inputs.images, Chance(seed, 0, np.arange(count))).finish()
        except RowError:
            return _Lot(1)
        sizes = list(zip(plan.height.tolist(), plan.width.tolist(), strict=True))
        firsts = sizes[:: plan.copies]
        if not image.dtype.isnative or any(sizes[copy :: plan.copies] != firsts for copy in range(1, plan.copies)):
            return _Lot(1)
        execution, leading = Execution([plan], inputs), () if plan.grouping == "single" else (plan.copies,)
        _lay_out(width, channels, inputs.table["picture"])
        _lay_out(plan.width, plan.channels, execution.targets[0])
        rows = [
            (number, (*leading, h, w, plan.channels), max(h * w * channels, image.size) > _LARGE)
            for number, (h, w) in enumerate(firsts)
        ]
        return _Lot(min(count, _MOST // plan.copies // 4 + 1), iter(rows), execution, numpy_dtype(plan.dtype))
