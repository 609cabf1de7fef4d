"""Cut a job into runs of batches, and those into pieces for the worker threads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pixfeed.backends.cuda.device import Device
from pixfeed.errors import BadSample
from pixfeed.loader.bad_samples import Replaced
from pixfeed.loader.engine import DEVICE_SCALE, Engine
from pixfeed.loader.job import BadRows, Job, Recipe
from pixfeed.loader.order import Span
from pixfeed.runner.phases import Phases
from pixfeed.runner.trip import Stage, Trip
from pixfeed.runner.work import chunks_of
from pixfeed.support.columns import sliced

_GROUP_SECONDS, _GROUP_VALUES, _GROUP_BATCHES = 0.01, 3 << 20, 64  # small batches run together until one is reached
_PIECE_ROWS = 64


class Batch(NamedTuple):
    value: Any
    dropped: Counter[str] | None
    replaced: Sequence[Replaced]


@dataclass(frozen=True)
class Failure:
    """Stands in the place of a batch, so that every batch before it is delivered first."""

    error: Exception
    transient: bool = False  # planning the batch again may mend it


class Group:
    """Some of a job's batches, by number, that get their memory together."""

    def __init__(self, job: Job, numbers: range) -> None:
        self._job, self._numbers = job, numbers
        self._batches = [(job.bounds[number], job.bounds[number + 1]) for number in numbers]
        self._rows = first, end = self._batches[0][0], self._batches[-1][1]
        self._chunks = chunks_of(job.work.elapsed, first, end) if job.work and job.work.canvases else []
        # How many threads it can keep busy.
        self.width = max(end - first >> 1 if job.recipe.works_by_sample else len(self._chunks), 1)

    def phases(self, engine: Engine) -> Phases[list[Batch | Failure]]:
        """A batch in which samples turn out bad is made again with their stand-ins, if it may have any."""
        job, results = self._job, list[Batch | Failure]()
        if job.device:
            yield [list]  # a worker carries on from here, so that the consumer does not wait for PyTorch to allocate
        for number, result in zip(self._numbers, (yield from self._attempt(engine)), strict=True):
            while isinstance(result, BadRows):
                if result.replaced is None:
                    result = Failure(result.error, result.transient)
                else:
                    span = Span(job.span.pass_number, (job.span.starts[number],))
                    [again] = plan_span(job.recipe, span, job.device, result.replaced)
                    result = again if isinstance(again, Failure) else (yield from again._attempt(engine))[0]
            results.append(result)
        return results

    def _attempt(self, engine: Engine) -> Phases[Sequence[Batch | Failure | BadRows]]:
        results = yield from self._staged(engine) if self._job.recipe.is_staged else self._direct(engine)
        self._job.count(*self._rows, engine.totals)
        return results

    def _direct(self, engine: Engine) -> Phases[Sequence[Batch | BadRows]]:
        job, work, output = self._job, self._job.work, self._job.recipe.output
        if work is None:
            fields = [{name: sliced(column, *rows) for name, column in job.columns.items()} for rows in self._batches]
            return [
                Batch(output.batch(one, [], job.device), None, job.replaced_in(*rows))
                for one, rows in zip(fields, self._batches, strict=True)
            ]
        room, looks, results = output.room(engine.memory), job.looks(work), list[Batch | BadRows]()
        made = [work.allocate(first, end, room) for first, end in self._batches]
        errors = yield [partial(job.run, *chunk, engine.caches) for chunk in self._chunks]
        for (first, end), arrays in zip(self._batches, made, strict=True):
            if own := [error for error in errors if first <= error.sample < end]:
                results.append(job.bad_rows(own, first, end))
            else:
                batch = output.batch(work.collect(first, end, arrays), looks, job.device)
                results.append(Batch(batch, work.dropped(first, end), job.replaced_in(first, end)))
        return results

    def _staged(self, engine: Engine) -> Phases[Sequence[Batch | BadRows]]:
        """One batch that is fetched in Python or has barriers to cross."""
        job, recipe, (first, end) = self._job, self._job.recipe, self._rows
        chance, indices = (
            replace(job.chance, positions=job.chance.positions[first:end]),
            job.indices[first:end].tolist(),
        )
        room = recipe.output.room(engine.memory)
        trip = Trip(
            recipe.route,
            chance,
            room,
            engine.threads,
            recipe.exif,
            job.device,
            finds_all_errors=recipe.replaces,
            has_default_fields=not recipe.output.as_tuple,
        )
        try:
            if job.work:
                stage = Stage(job.work, first, end, partial(job.run, caches=engine.caches))
                fields, work = yield from trip.phases(stage)
            else:
                fields, work = yield from trip.from_items(recipe.source.fetch, indices)
        except BadSample as error:
            error.shift(first)
            return [job.bad_rows([error], first, end)]
        fields |= {"label": recipe.output.labels(fields["label"])} if "label" in fields else {}
        batch = recipe.output.batch(fields, job.looks(work), job.device)
        return [Batch(batch, trip.dropped, job.replaced_in(first, end))]


def _groups(job: Job) -> list[Group | Failure]:
    """Runs of batches that are worth starting together."""
    bounds = job.bounds
    if job.recipe.is_staged:
        return [Group(job, range(number, number + 1)) for number in range(len(bounds) - 1)]
    if not (job.work and job.work.canvases):
        return [Group(job, range(len(bounds) - 1))]
    plans = [view.plan for view in job.work.views]
    sizes = sum((p.height * p.width * p.channels).reshape(-1, p.copies).sum(axis=1) for p in plans)
    seconds, values = job.work.elapsed[bounds].tolist(), np.append(0, np.cumsum(sizes))[bounds].tolist()
    groups, first, most_values = list[Group | Failure](), 0, _GROUP_VALUES * (DEVICE_SCALE if job.device else 1)
    for end in range(1, len(bounds)):
        full = seconds[end] - seconds[first] >= _GROUP_SECONDS or values[end] - values[first] >= most_values
        if full or end - first == _GROUP_BATCHES or end == len(bounds) - 1:
            groups.append(Group(job, range(first, end)))
            first = end
    return groups


def planned_job(recipe: Recipe, span: Span, device: Device | None, replaced: Sequence[Replaced] = ()) -> Job:
    """With stand-ins for the samples that planning finds bad, if it may have any. Raises SampleError."""
    for attempt in count():
        job = Job(recipe, span, device, replaced)
        bad = job.plan()
        if not bad:
            break
        if bad.replaced is None:
            raise bad.error
        # Planning stops at the first bad sample. Once there prove to be several, small pieces find the rest sooner.
        replaced = _found_in_pieces(job, bad.replaced) if attempt == 1 else bad.replaced
    return job


def _found_in_pieces(job: Job, known: Sequence[Replaced]) -> list[Replaced]:
    found = []
    for first in range(0, len(job.indices), _PIECE_ROWS):
        rows = slice(first, first + _PIECE_ROWS)
        piece = Job(job.recipe, job.span, job.device, known, rows)
        while (bad := piece.plan()) and bad.replaced:
            piece = Job(job.recipe, job.span, job.device, bad.replaced, rows)
        found += piece.replaced
    return found


def plan_span(
    recipe: Recipe, span: Span, device: Device | None, replaced: Sequence[Replaced] = ()
) -> list[Group | Failure]:
    """Its batches up to the first that cannot be planned, and then the reason."""
    try:
        return _groups(planned_job(recipe, span, device, replaced))
    except Exception as error:
        if len(span.starts) == 1:
            return [Failure(error)]
    middle = len(span.starts) // 2
    groups = plan_span(recipe, Span(span.pass_number, span.starts[:middle]), device)
    if isinstance(groups[-1], Failure):
        return groups
    return groups + plan_span(recipe, Span(span.pass_number, span.starts[middle:]), device)
