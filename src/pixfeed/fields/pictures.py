"""Pictures that a back end reads by itself: the images, a field's files, or the frames of clips."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.base import Backend
from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cpu.ranges import check_ranges
from pixfeed.backends.cuda.device import Device
from pixfeed.backends.placement import backend_for
from pixfeed.decoders.decoding import DEFAULT, Decoding
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample
from pixfeed.plan.table import Plan

# Gives what to enter while these inputs of the pictures run, given their files' numbers unless they are the samples'
# own images. A loader lends its caches this way.
AroundChunk: TypeAlias = Callable[["Pictures", slice, NDArray[np.int64] | None], AbstractContextManager[None]]

_UNNUMBERED = -(2**62)  # so that it stays negative whatever is added


class Pictures:
    """Some samples' pictures, each of which is decoded once for the plans of all the views.

    First `add` the plans, and then `start`. From then on it is used as a back end is, by samples and their rows.
    """

    backend: Backend
    device: Device | None = None  # on which they are made

    def __init__(self, inputs: Inputs, numbers: NDArray[np.int64] | None = None, frames: int | None = None) -> None:
        self.inputs = inputs
        self.frames = frames  # for clips, how many consecutive inputs each sample has
        self.plans: list[Plan] = []
        self.may_leave_host = True  # whether a GPU may make them
        self._numbers = numbers
        self._each = frames or 1

    def add(self, plan: Plan) -> int:
        """Take a plan for one picture of each sample, and return its number."""
        if self.frames:
            self.may_leave_host &= plan.copies == 1  # a GPU takes a row's number to be its slot
            plan = _for_every_frame(plan, self.frames)
        self.plans.append(plan)
        return len(self.plans) - 1

    def start(self, device: Device | None) -> None:
        """Make the back end. `device` is the stage's. Raises BadSample."""
        self.check_ranges(self.plans)
        self.device = device if self.may_leave_host else None
        try:
            self.backend = backend_for(self.plans, self.inputs, self.device)
        except BadSample as error:
            raise self.named(error) from None

    def check_ranges(self, plans: Sequence[Plan]) -> None:
        """Raise BadSample for a picture whose values are not where one of these plans expects them."""
        try:
            check_ranges(plans, self.inputs, 0, len(self.inputs))
        except BadSample as error:
            raise self.named(error) from None

    def keep_only(self, rows: NDArray[np.int64]) -> None:
        """Leave out all but these inputs. Each plan must have a row for each input."""
        self.inputs = self.inputs.take(rows)
        self.plans = [_for_rows(plan, rows) for plan in self.plans]
        if self._numbers is not None:
            self._numbers = self._numbers[rows]

    def named(self, error: BadSample) -> BadSample:
        """An error of the inputs, as its sample's."""
        return error

    def output(self, number: int, rows: range, batch_format: BatchFormat) -> Any:
        """The array or tensor for these rows of the plan with this number. Clips have an axis for their frames."""
        if not self.frames:
            return self.backend.output(number, rows, batch_format)
        frames = self.backend.output(number, range(rows.start * self.frames, rows.stop * self.frames), batch_format)
        return frames.reshape(len(rows), self.frames, *frames.shape[1:])

    def costs(self) -> NDArray[np.float64]:
        """Rough seconds for each sample."""
        costs = self.backend.costs()
        return costs.reshape(-1, self.frames).sum(axis=1) if self.frames else costs

    def run(self, first: int, end: int, around_chunk: AroundChunk | None) -> list[BadSample]:
        """Write these samples' rows. Returns an error for each picture that failed."""
        rows = slice(first * self._each, end * self._each)
        with self.lent(rows, around_chunk):
            errors = self.backend.run(rows.start, rows.stop)
        return list(map(self.named, errors))

    def lent(self, rows: slice, around_chunk: AroundChunk | None) -> AbstractContextManager[None]:
        """What to enter while these inputs run."""
        numbers = None if self._numbers is None else self._numbers[rows]
        return around_chunk(self, rows, numbers) if around_chunk else nullcontext()


class FieldPictures(Pictures):
    """Pictures beside the samples' own images. Making this reads their headers, and raises BadSample.

    Args:
        stored: where they are.
        decoding: how those that are files become pixels.
        samples: the number that each sample's errors carry.
        describe: gives the words for a row's picture, with which its errors start.
        numbers: those of their files, if their source has any.
        frames: for clips, how many consecutive rows each sample has.
    """

    def __init__(
        self,
        stored: Stored,
        samples: NDArray[np.int64],
        describe: Callable[[int], str],
        decoding: Decoding = DEFAULT,
        numbers: NDArray[np.int64] | None = None,
        frames: int | None = None,
    ) -> None:
        self._samples = samples.repeat(frames or 1)
        self._describe = describe
        try:
            inputs = Inputs(stored, decoding)
        except BadSample as error:
            raise self.named(error) from error.__cause__
        super().__init__(inputs, np.full(len(inputs), _UNNUMBERED) if numbers is None else numbers, frames)

    def error(self, cause: str, row: int) -> BadSample:
        """An error to raise for the picture in this row."""
        return self.named(BadSample(row, cause))

    def named(self, error: BadSample) -> BadSample:
        """Make an error that carries a row into one for that row's sample."""
        error.args = (f"{self._describe(error.sample)}: {error}",)
        error.sample = int(self._samples[error.sample])
        return error


def _for_rows(plan: Plan, kept: NDArray[np.int64]) -> Plan:
    """A plan of only these rows, which each have a source of their own."""
    rows = plan.rows[kept]
    rows["source"] = np.arange(len(rows))
    rows["slot"] = rows["source"]
    return plan._replace(
        rows=rows,
        operations=plan.operations.take(kept, axis=0),
        regions=plan.regions.take(kept),
        height=plan.height[kept],
        width=plan.width[kept],
    )


def _for_every_frame(plan: Plan, frames: int) -> Plan:
    """A plan with a source for each frame. Its slots, and its sizes with them, have a row's frames side by side."""
    sample, frame, copy = np.indices((len(plan.regions), frames, plan.copies)).reshape(3, -1)
    old_rows = sample * plan.copies + copy
    rows = plan.rows[old_rows]
    rows["source"] = sample * frames + frame
    rows["slot"] = old_rows * frames + frame
    return plan._replace(
        rows=rows,
        operations=plan.operations.take(old_rows, axis=0),
        regions=plan.regions.repeat(frames),
        height=plan.height.repeat(frames),
        width=plan.width.repeat(frames),
    )
