"""Plan several batches at once, and cut them into pieces for the worker threads.

Python's share of the work is per job and per chunk, never per image. A chunk runs for many times the 5 ms that it can
take to win the GIL back from a busy training loop.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.backend import Execution
from pixfeed.drawing import draw_plan
from pixfeed.errors import RowError, SampleError
from pixfeed.loader.index_cache import IndexCache
from pixfeed.loader.look import Look
from pixfeed.loader.memory import BatchMemory
from pixfeed.loader.order import Order, Span
from pixfeed.loader.output import Output
from pixfeed.plan.table import Plan
from pixfeed.reading.inputs import Inputs
from pixfeed.sources.base import Column, Source
from pixfeed.steps.base import Step

_CHUNK_SECONDS = 0.02
_GROUP_VALUES = 3 << 20  # small batches run together until they hold this many pixel values
_GROUP_BATCHES = 64


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a batch's content."""

    source: Source
    steps: tuple[Step, ...]
    order: Order
    output: Output
    exif: bool


def _repeated(column: Column, times: int) -> Column:
    return column.repeat(times, axis=0) if isinstance(column, np.ndarray) else [v for v in column for _ in range(times)]


class Job:
    """The plan and the fields of a span of batches. Making it raises if any of its samples is bad."""

    def __init__(self, recipe: Recipe, span: Span) -> None:
        self.recipe, source, names = recipe, recipe.source, recipe.output.names
        positions, self.bounds = recipe.order.positions(span)
        self.indices = recipe.order.indices(span.epoch, positions)
        self.fields = {name: source.field(name, self.indices) for name in source.field_names if name in names}
        if "label" in self.fields:
            self.fields["label"] = recipe.output.labels(self.fields["label"])
        self.fields["index"] = self.indices.copy()
        self.execution: Execution | None = None
        self.values_per_sample = 1  # in each field
        if "image" in names or "image_size" in names or any(step.multiplies for step in recipe.steps):
            try:
                inputs = Inputs(source.locate(self.indices), recipe.exif)
                plan = draw_plan(recipe.steps, inputs.images, self.fields, recipe.order.seed, span.epoch, positions)
            except RowError as error:
                raise self.sample_error(error) from error.__cause__
            self._check_sizes(plan)
            self._follow(plan)
            if "image" in names:
                self.execution = Execution(plan, inputs)

    def _follow(self, plan: Plan) -> None:
        """Make the fields line up with the plan's images."""
        if plan.grouping == "flat":
            self.values_per_sample = plan.copies
            self.fields = {name: _repeated(column, plan.copies) for name, column in self.fields.items()}
        if "image_size" in self.recipe.output.names:
            sizes = np.stack([plan.height, plan.width], axis=1)
            self.fields["image_size"] = sizes.reshape(-1, plan.copies, 2) if plan.grouping == "axis" else sizes

    def sample_error(self, error: RowError) -> SampleError:
        index = int(self.indices[error.row])
        named = SampleError(self.recipe.source.name(index), index, str(error))
        named.__cause__ = error.__cause__
        return named

    def _check_sizes(self, plan: Plan) -> None:
        height, width, copies = plan.height, plan.width, plan.copies
        differs = (height[1:] != height[:-1]) | (width[1:] != width[:-1])
        differs[[start * copies - 1 for start in self.bounds[1:-1]]] = False
        if self.recipe.output.ragged == "error" and differs.any():
            row = int(differs.argmax())
            other = f"{self.recipe.source.name(int(self.indices[row // copies]))} is {height[row]} x {width[row]}"
            remedy = 'End the steps with a fixed size, as Resize((h, w)) does, or set ragged to "pad" or "list"'
            cause = f"it is {height[row + 1]} x {width[row + 1]}, but in the same batch {other}. {remedy}"
            raise self.sample_error(RowError((row + 1) // copies, cause))

    def groups(self) -> list["Group"]:
        """Runs of batches that are worth starting together."""
        bounds = self.bounds
        if self.execution is None:
            return [Group(self, bounds, [])]
        plan = self.execution.plan
        seconds = np.concatenate([[0], self.execution.costs().cumsum()])
        elapsed = seconds[bounds].tolist()
        values = np.concatenate([[0], (plan.height * plan.width).cumsum() * plan.channels])[:: plan.copies][
            bounds
        ].tolist()
        groups, first = [], 0
        for end in range(1, len(bounds)):
            duration = elapsed[end] - elapsed[first]
            full = duration >= _CHUNK_SECONDS / 2 or values[end] - values[first] >= _GROUP_VALUES
            if full or end - first == _GROUP_BATCHES or end == len(bounds) - 1:
                count = math.ceil(duration / _CHUNK_SECONDS)
                cuts = [int(seconds.searchsorted(elapsed[first] + duration * n / count)) for n in range(1, count)]
                groups.append(
                    Group(self, bounds[first : end + 1], list(pairwise(sorted({bounds[first], *cuts, bounds[end]}))))
                )
                first = end
        return groups


class Group:
    """Whole batches that get their memory together, and the chunks of their samples that workers take."""

    def __init__(self, job: Job, bounds: list[int], chunks: list[tuple[int, int]]) -> None:
        self._job, self._batches, self.chunks = job, list(pairwise(bounds)), chunks
        self._images: list[Column] = []

    def allocate(self, memory: BatchMemory) -> None:
        execution, output = self._job.execution, self._job.recipe.output
        if execution is None:
            return
        plan = execution.plan

        def block(first: int, end: int) -> NDArray[Any]:
            heights, widths = plan.height[first:end], plan.width[first:end]
            padded = output.ragged != "error"
            height, width = (int(heights.max()), int(widths.max())) if padded else (heights.item(0), widths.item(0))
            images = output.allocate(memory, end - first, height, width, plan.channels, plan.dtype)
            if padded and ((heights != height) | (widths != width)).any():
                images.fill(0)
            execution.aim(first, output.channels_last(images))
            return images.reshape(-1, plan.copies, *images.shape[1:]) if plan.grouping == "axis" else images

        rows = plan.copies if plan.grouping == "axis" else 1  # in each item of a batch
        for first, end in self._batches:
            starts = range(first * plan.copies, end * plan.copies, rows)
            listed = output.ragged == "list"
            self._images.append(
                [block(row, row + rows)[0] for row in starts] if listed else block(starts.start, starts.stop)
            )

    def run(self, first: int, end: int, cache: IndexCache | None) -> list[RowError]:
        """Run one chunk, on a worker. The call refers to the group, which keeps the memory that it writes alive."""
        execution = self._job.execution
        assert execution is not None
        if cache is None or not execution.inputs.encoded:
            return execution.run(first, end)
        with cache.lent_to(execution.inputs.table["index"][first:end], self._job.indices[first:end]):
            return execution.run(first, end)

    def results(self, errors: list[RowError]) -> list[Any]:
        """The finished batches, up to the first bad sample; then its error."""
        job, output, each = self._job, self._job.recipe.output, self._job.values_per_sample
        plan = job.execution.plan if job.execution else None
        look = Look(plan.gain, plan.bias, output.layout, output.names, job.recipe.source.classes) if plan else None
        results: list[Any] = []
        error = min(errors, key=lambda e: e.row, default=None)
        images, self._images = self._images, []
        for number, (first, end) in enumerate(self._batches):
            if error and error.row < end:
                return [*results, Failure(job.sample_error(error), error.transient)]
            fields = {name: column[first * each : end * each] for name, column in job.fields.items()}
            if job.execution:
                fields["image"] = images[number]
            results.append(output.batch(fields, plan.dtype if plan else "", look))
        return results


@dataclass(frozen=True)
class Failure:
    """Stands in the place of a batch, so that every batch before it is delivered first."""

    error: Exception
    transient: bool = False  # planning the batch again may mend it


def plan_span(recipe: Recipe, span: Span) -> list[Group | Failure]:
    try:
        return [*Job(recipe, span).groups()]
    except Exception as error:
        if len(span.starts) == 1:
            return [Failure(error)]
    middle = len(span.starts) // 2
    groups = plan_span(recipe, Span(span.epoch, span.starts[:middle]))
    return (
        groups
        if isinstance(groups[-1], Failure)
        else groups + plan_span(recipe, Span(span.epoch, span.starts[middle:]))
    )
