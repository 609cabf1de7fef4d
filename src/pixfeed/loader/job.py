"""Plan several batches at once, and cut them into pieces for the worker threads.

Python's share of the work is per job and per chunk, never per image. A chunk runs for many times the 5 ms that it can
take to win the GIL back from a busy training loop.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pixfeed.columns import Column, sliced
from pixfeed.errors import RowError, SampleError
from pixfeed.loader.index_cache import IndexCache
from pixfeed.loader.look import Look
from pixfeed.loader.memory import BatchMemory
from pixfeed.loader.order import Order, Span
from pixfeed.loader.output import Output
from pixfeed.plan.table import Plan
from pixfeed.reading.inputs import Inputs
from pixfeed.sources.base import Source
from pixfeed.work.canvas import Arrays
from pixfeed.work.drawing import Chance
from pixfeed.work.work import Brief, Work

_CHUNK_SECONDS = 0.02
_GROUP_VALUES = 3 << 20  # small batches run together until they hold this many pixel values
_GROUP_BATCHES = 64


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a batch's content."""

    source: Source
    brief: Brief
    order: Order
    output: Output
    exif: bool


class Job:
    """The plan and the fields of a span of batches. Making it raises if any of its samples is bad."""

    def __init__(self, recipe: Recipe, span: Span) -> None:
        self.recipe, source, brief = recipe, recipe.source, recipe.brief
        positions, self.bounds = recipe.order.positions(span)
        self.indices = recipe.order.indices(span.epoch, positions)
        try:
            inputs = Inputs(source.locate(self.indices), recipe.exif) if brief.needs_plan else None
            self.columns = self._columns(inputs)
            chance = Chance(recipe.order.seed, span.epoch, positions)
            self.work = Work(brief, inputs, self.columns, chance) if inputs else None
        except RowError as error:
            raise self.sample_error(error) from error.__cause__
        if self.work and self.work.canvases:
            self._check_sizes(self.work.plan)

    def _columns(self, inputs: Inputs | None) -> dict[str, Column]:
        source, names = self.recipe.source, self.recipe.output.names
        columns = source.fields(
            self.recipe.brief.needed(source.field_names), self.indices, inputs.images if inputs else None
        )
        if "label" in columns:
            columns["label"] = self.recipe.output.labels(columns["label"])
        return {name: self.indices.copy() for name in ("index", "image_id") if name in names} | columns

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
        if not (self.work and self.work.canvases):
            return [Group(self, bounds, [])]
        plan = self.work.plan
        seconds = np.concatenate([[0], self.work.costs().cumsum()])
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
        self._made: list[Arrays | list[Arrays]] = []

    def allocate(self, memory: BatchMemory) -> None:
        if work := self._job.work:
            room = self._job.recipe.output.room(memory)
            self._made = [work.allocate(first, end, room) for first, end in self._batches]

    def run(self, first: int, end: int, cache: IndexCache | None) -> list[RowError]:
        """Run one chunk, on a worker. The call refers to the group, which keeps the memory that it writes alive."""
        work = self._job.work
        assert work is not None
        if cache is None or not work.inputs.encoded or "image" not in self._job.recipe.output.names:
            return work.run(first, end)
        with cache.lent_to(work.inputs.table["index"][first:end], self._job.indices[first:end]):
            return work.run(first, end)

    def results(self, errors: list[RowError]) -> list["Batch | Failure"]:
        """The finished batches, up to the first bad sample; then its error."""
        job, work, output = self._job, self._job.work, self._job.recipe.output
        if work is None:
            fields = [{name: sliced(column, *batch) for name, column in job.columns.items()} for batch in self._batches]
            return [Batch(output.batch(one, "", None), None) for one in fields]
        plan, classes = work.plan, job.recipe.source.classes
        look = Look(plan.gain, plan.bias, plan.reversed, output.layout, output.names, classes, work.skeleton)
        results: list[Batch | Failure] = []
        error = min(errors, key=lambda e: e.row, default=None)
        made, self._made = self._made, []
        for (first, end), arrays in zip(self._batches, made, strict=True):
            if error and error.row < end:
                return [*results, Failure(job.sample_error(error), error.transient)]
            results.append(
                Batch(output.batch(work.collect(first, end, arrays), plan.dtype, look), work.dropped(first, end))
            )
        return results


class Batch(NamedTuple):
    value: Any
    dropped: Counter[str] | None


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
