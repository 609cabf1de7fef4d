"""Plan several batches at once, and cut them into pieces for the worker threads.

Python's share of the work is per job and per chunk, never per image.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pixfeed.columns import Column, sliced
from pixfeed.cuda.device import Device
from pixfeed.errors import RowError, SampleError, SizesDiffer
from pixfeed.loader.caches import Caches
from pixfeed.loader.look import Look
from pixfeed.loader.order import Order, Span
from pixfeed.loader.output import Output
from pixfeed.native.pool import Pool
from pixfeed.reading.inputs import Inputs
from pixfeed.sources.base import Source
from pixfeed.work.drawing import Chance
from pixfeed.work.phases import Phases
from pixfeed.work.route import Route, needs_host
from pixfeed.work.trip import Stage, Trip
from pixfeed.work.work import Work, chunks_of

_GROUP_SECONDS, _GROUP_VALUES, _GROUP_BATCHES = 0.01, 3 << 20, 64  # small batches run together until one is reached


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a batch's content."""

    source: Source
    route: Route
    order: Order
    output: Output
    exif: bool

    def first_on(self, device: Device | None) -> Device | None:
        """Where the steps before any barrier run."""
        return None if needs_host(self.route.whole.steps) else device

    @property
    def is_staged(self) -> bool:
        return bool(self.route.rest) or self.source.is_fetched


class Batch(NamedTuple):
    value: Any
    dropped: Counter[str] | None


@dataclass(frozen=True)
class Failure:
    """Stands in the place of a batch, so that every batch before it is delivered first."""

    error: Exception
    transient: bool = False  # planning the batch again may mend it


class Job:
    """The plan and the fields of a span of batches. Making it raises if any of its samples is bad."""

    def __init__(self, recipe: Recipe, span: Span, device: Device | None = None) -> None:
        self.device = device
        self.recipe, source, brief = recipe, recipe.source, recipe.route.first
        positions, self.bounds = recipe.order.positions(span)
        self.indices, self.chance = (
            recipe.order.indices(span.epoch, positions),
            Chance(recipe.order.seed, span.epoch, positions),
        )
        self.work: Work | None = None
        if source.is_fetched:
            return
        try:
            inputs = Inputs(source.locate(self.indices), recipe.exif) if brief.needs_plan else None
            self.columns = self._columns(inputs)
            self.work = (
                Work(brief, inputs, self.columns, self.chance, device=recipe.first_on(device)) if inputs else None
            )
            if self.work and recipe.output.ragged == "error" and not recipe.is_staged:
                self.work.check_sizes(self.bounds)
        except RowError as error:
            raise self.sample_error(error) from error.__cause__

    def _columns(self, inputs: Inputs | None) -> dict[str, Column]:
        source, brief = self.recipe.source, self.recipe.route.first
        columns = source.fields(brief.needed(source.field_names), self.indices, inputs.images if inputs else None)
        if "label" in columns:
            columns["label"] = self.recipe.output.labels(columns["label"])
        return {name: self.indices.copy() for name in ("index", "image_id") if name in brief.names} | columns

    def sample_error(self, error: RowError) -> SampleError:
        source, index, cause = self.recipe.source, int(self.indices[error.row]), str(error)
        if isinstance(error, SizesDiffer):
            remedy = 'End the steps with a fixed size, as Resize((h, w)) does, or set ragged to "pad" or "list"'
            remedy = "Give them one size before they are mixed" if error.for_mixing else remedy
            cause = f"{cause.format(source.name(int(self.indices[error.row + error.other])))}. {remedy}"
        named = SampleError(source.name(index), index, cause)
        named.__cause__ = error.__cause__
        return named

    def run(self, first: int, end: int, caches: Caches) -> list[RowError]:
        assert self.work is not None
        if not (self.work.execution and (caches.index or caches.decoded)):
            return self.work.run(first, end)
        with caches.lent_to(self.work.inputs, slice(first, end), self.indices[first:end]):
            return self.work.run(first, end)

    def looks(self, work: Work) -> list[Look]:
        output, classes = self.recipe.output, self.recipe.source.classes
        rest = output.layout, output.names, classes
        return [Look(v.plan.gain, v.plan.bias, v.plan.reversed, *rest, v.skeleton, work.is_listed) for v in work.views]

    def groups(self) -> list["Group"]:
        """Runs of batches that are worth starting together."""
        bounds = self.bounds
        if self.recipe.is_staged:
            return [StagedGroup(self, list(batch), []) for batch in pairwise(bounds)]
        if not (self.work and self.work.canvases):
            return [Group(self, bounds, [])]
        elapsed, plans = self.work.elapsed, [view.plan for view in self.work.views]
        sizes = sum((p.height * p.width * p.channels).reshape(-1, p.copies).sum(axis=1) for p in plans)
        seconds, values = elapsed[bounds].tolist(), np.append(0, np.cumsum(sizes))[bounds].tolist()
        groups, first = [], 0
        for end in range(1, len(bounds)):
            full = seconds[end] - seconds[first] >= _GROUP_SECONDS or values[end] - values[first] >= _GROUP_VALUES
            if full or end - first == _GROUP_BATCHES or end == len(bounds) - 1:
                groups.append(Group(self, bounds[first : end + 1], chunks_of(elapsed, bounds[first], bounds[end])))
                first = end
        return groups


class Group:
    """Whole batches that get their memory together, and the chunks of their samples that workers take."""

    def __init__(self, job: Job, bounds: list[int], chunks: list[tuple[int, int]]) -> None:
        self._job, self._batches, self._chunks = job, list(pairwise(bounds)), chunks

    @property
    def width(self) -> int:
        """How many threads it can keep busy."""
        return max(len(self._chunks), 1)

    def phases(self, memory: Pool, caches: Caches, threads: int) -> Phases[list[Batch | Failure]]:
        """They end with the batches up to the first bad sample, and then its error."""
        job, work, output = self._job, self._job.work, self._job.recipe.output
        if work is None:
            fields = [{name: sliced(column, *batch) for name, column in job.columns.items()} for batch in self._batches]
            return [Batch(output.batch(one, [], job.device), None) for one in fields]
        room, looks = output.room(memory), job.looks(work)
        made = [work.allocate(first, end, room) for first, end in self._batches]
        errors = yield [partial(job.run, *chunk, caches) for chunk in self._chunks]
        error = min(errors, key=lambda e: e.row, default=None)
        results: list[Batch | Failure] = []
        for (first, end), arrays in zip(self._batches, made, strict=True):
            if error and error.row < end:
                return [*results, Failure(job.sample_error(error), error.transient)]
            results.append(
                Batch(output.batch(work.collect(first, end, arrays), looks, job.device), work.dropped(first, end))
            )
        return results


class StagedGroup(Group):
    """One batch that is fetched in Python or has barriers to cross."""

    @property
    def width(self) -> int:
        return max(self._batches[0][1] - self._batches[0][0] >> 1, 1)

    def phases(self, memory: Pool, caches: Caches, threads: int) -> Phases[list[Batch | Failure]]:
        job, recipe, [(first, end)] = self._job, self._job.recipe, self._batches
        chance, indices = (
            replace(job.chance, positions=job.chance.positions[first:end]),
            job.indices[first:end].tolist(),
        )
        trip = Trip(recipe.route, chance, recipe.output.room(memory), threads, recipe.exif, job.device)
        try:
            if job.work:
                fields, work = yield from trip.phases(Stage(job.work, first, end, partial(job.run, caches=caches)))
            else:
                fields, work = yield from trip.from_items(
                    lambda row: {"image_id": indices[row]} | recipe.source.fetch(indices[row]) | {"index": indices[row]}
                )
        except RowError as error:
            error.shift(first)
            return [Failure(job.sample_error(error), error.transient)]
        fields |= {"label": recipe.output.labels(fields["label"])} if "label" in fields else {}
        return [Batch(recipe.output.batch(fields, job.looks(work), job.device), trip.dropped)]


def plan_span(recipe: Recipe, span: Span, device: Device | None) -> list[Group | Failure]:
    try:
        return [*Job(recipe, span, device).groups()]
    except Exception as error:
        if len(span.starts) == 1:
            return [Failure(error)]
    middle = len(span.starts) // 2
    groups = plan_span(recipe, Span(span.epoch, span.starts[:middle]), device)
    if isinstance(groups[-1], Failure):
        return groups
    return groups + plan_span(recipe, Span(span.epoch, span.starts[middle:]), device)
