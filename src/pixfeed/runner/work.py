"""Plan every wanted field of some samples, and hand out the results a batch at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cpu.ranges import check_ranges
from pixfeed.backends.cuda.backend import CudaBackend
from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.fields.given import Given
from pixfeed.fields.rules import OBJECTS, POINTS
from pixfeed.runner.brief import Brief
from pixfeed.runner.canvas import Arrays, ImageCanvas
from pixfeed.runner.drawing import Chance
from pixfeed.runner.view import View
from pixfeed.support.columns import Column

Made: TypeAlias = list[Arrays | list[Arrays]]  # by view

_CHUNK_SECONDS = 0.02


class Work:
    """Making this draws and plans, and raises BadSample for a sample that cannot be planned.

    With `nested`, a sample's crops always get an axis of their own. With a `device`, its images are made there.
    """

    def __init__(
        self,
        brief: Brief,
        inputs: Inputs,
        columns: Mapping[str, Column],
        chance: Chance,
        nested: bool = False,
        device: Device | None = None,
    ) -> None:
        self.inputs, self.is_listed = inputs, brief.views is not None
        self.names = brief.names
        kinds = {brief.rules.kind(name) for name in columns}
        has_targets = "transform" in brief.names or not kinds.isdisjoint((*OBJECTS, *POINTS, "person"))
        given = Given(columns, brief.rules, len(chance.positions)) if has_targets else None
        self.views = [
            View(brief, steps, inputs.images, columns, given, chance, nested or self.is_listed)
            for steps in brief.views or [brief.steps]
        ]
        plans = [view.plan for view in self.views]
        self.execution: CpuBackend | None = None
        if "image" in brief.names:
            check_ranges(plans, inputs, 0, len(inputs.table))
            self.execution = CudaBackend(plans, inputs, device) if device else CpuBackend(plans, inputs)
        for number, view in enumerate(self.views):
            view.canvases[:0] = [ImageCanvas(self.execution, number)] if self.execution else []
        self.canvases = [canvas for view in self.views for canvas in view.canvases]

    @cached_property
    def elapsed(self) -> NDArray[np.float64]:
        """Rough seconds of work before each sample, and after the last."""
        costs = sum((canvas.costs() for canvas in self.canvases), np.zeros(len(self.inputs.table)))
        return np.concatenate([[0], costs.cumsum()])

    def check_sizes(self, bounds: Sequence[int]) -> None:
        """Refuse images of different sizes between these bounds."""
        for view in self.views if self.canvases else ():
            view.check_sizes(bounds)

    def allocate(self, first: int, end: int, room: BatchFormat) -> Made:
        """Memory for the batch of these samples. It must be kept alive while they run."""
        return [view.allocate(first, end, room) for view in self.views]

    def run(self, first: int, end: int) -> list[BadSample]:
        """Write these samples' rows. Returns an error for each sample that failed; the others are complete."""
        return [error for canvas in self.canvases for error in canvas.run(first, end)]

    def collect(self, first: int, end: int, made: Made) -> Arrays:
        """The fields of a batch that has run."""
        parts = [view.collect(first, end, own) for view, own in zip(self.views, made, strict=True)]
        if not self.is_listed:
            return parts[0]
        return {name: parts[0][name] if self.is_shared(name) else [part[name] for part in parts] for name in parts[0]}

    def is_shared(self, name: str) -> bool:
        """Whether the field is the sample's, and not a list with an item for each view."""
        return not self.is_listed or name in self.views[0].by_sample

    def dropped(self, first: int, end: int) -> Counter[str] | None:
        counts = [count for view in self.views if (count := view.dropped(first, end))]
        return sum(counts, Counter()) if counts else None


def chunks_of(elapsed: NDArray[np.float64], first: int, end: int) -> list[tuple[int, int]]:
    """Cut these samples into runs that last many times the 5 ms that it can take to win the GIL back."""
    start, duration = elapsed.item(first), elapsed.item(end) - elapsed.item(first)
    count = int(duration / _CHUNK_SECONDS) + 1
    return list(
        pairwise(
            sorted({first, end, *(int(elapsed.searchsorted(start + duration * n / count)) for n in range(1, count))})
        )
    )
