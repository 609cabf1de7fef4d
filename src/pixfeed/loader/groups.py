"""Cut a span into groups of batches that are started together, and hand their batches over."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pixfeed.errors import BadSample, SampleError
from pixfeed.loader.appearance import Appearance
from pixfeed.loader.bad_samples import Replaced
from pixfeed.loader.order import Batches
from pixfeed.loader.runtime import DEVICE_SCALE, Runtime
from pixfeed.loader.span import Setback, Span, planned_span
from pixfeed.loader.spec import LoaderSpec
from pixfeed.runner.planned_stage import Finished, PlannedStage
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.storage.errors import StoreUnavailable
from pixfeed.support.phases import Phases

# Small batches are grouped until they take this long, or until one more would pass a limit.
_GROUP_SECONDS = 0.01
_GROUP_VALUES = 3 << 20
_GROUP_BATCHES = 64


class Delivery(NamedTuple):
    """A batch as the user gets it, and what the loader must note when it hands it over."""

    batch: Any
    dropped: Counter[str] | None
    replaced: Sequence[Replaced]


class Failure(NamedTuple):
    """Stands in the place of a batch, so that every batch before it is delivered first."""

    error: Exception
    transient: bool = False  # whether planning the batch again may mend it


class Group(NamedTuple):
    """Some of a span's batches, by number, that get their memory together."""

    span: Span
    numbers: range
    width: int  # how many threads it can keep busy


def plan_groups(
    spec: LoaderSpec, batches: Batches, runtime: Runtime, replaced: Sequence[Replaced] = ()
) -> list[Group | Failure]:
    """These batches up to the first that cannot be planned, and then the reason."""
    try:
        span = planned_span(spec, batches, runtime, replaced)
        return [Group(span, numbers, _width(span, numbers)) for numbers in _grouped(span)]
    except StoreUnavailable as error:  # it has been waited for long enough, and fewer batches would fare no better
        return [Failure(error)]
    except Exception as error:
        if len(batches.starts) == 1:
            has_fallback = spec.fallback and isinstance(error, SampleError)
            return plan_groups(spec.fallen_back(), batches, runtime) if has_fallback else [Failure(error)]
    middle = len(batches.starts) // 2
    groups = plan_groups(spec, Batches(batches.pass_number, batches.starts[:middle]), runtime)
    if isinstance(groups[-1], Failure):
        return groups
    return groups + plan_groups(spec, Batches(batches.pass_number, batches.starts[middle:]), runtime)


def _grouped(span: Span) -> list[range]:
    """Runs of batches that are worth starting together."""
    count = len(span.bounds) - 1
    stage = span.job.first
    if span.spec.program.has_later_stages:
        return [range(number, number + 1) for number in range(count)]
    if stage is None or not stage.has_work:
        return [range(count)]

    seconds = stage.elapsed[span.bounds].tolist()
    values = _values_before(stage)[span.bounds].tolist()
    most_values = _GROUP_VALUES * (DEVICE_SCALE if span.runtime.device else 1)
    groups = []
    first = 0
    for end in range(1, count):
        is_long_enough = seconds[end] - seconds[first] >= _GROUP_SECONDS
        has_room = values[end + 1] - values[first] <= most_values and end - first < _GROUP_BATCHES
        if is_long_enough or not has_room:
            groups.append(range(first, end))
            first = end
    return [*groups, range(first, count)]


def _values_before(stage: PlannedStage) -> Any:
    """How many values the images have before each sample, and after the last."""
    plans = [view.plan for view in stage.views]
    sizes = sum((plan.height * plan.width * plan.channels).reshape(-1, plan.copies).sum(axis=1) for plan in plans)
    return np.append(0, np.cumsum(sizes))


def _width(span: Span, numbers: range) -> int:
    first = span.bounds[numbers.start]
    end = span.bounds[numbers.stop]
    finish = span.spec.program.finish
    if finish and barriers_in([finish.step])[0].user_functions:  # one worker takes the whole batch
        return 1
    if span.spec.program.first.is_before_python_work:
        return max((end - first) // 2, 1)
    return max(len(span.job.first.chunks(first, end)), 1) if span.job.first else 1


def make_group(group: Group) -> Phases[list[Delivery | Failure]]:
    """A batch in which samples turn out bad is made again with their stand-ins, if it may have any."""
    span = group.span
    if span.runtime.device:
        yield [list]  # a worker carries on from here, so that the consumer does not wait for PyTorch to allocate
    results: list[Delivery | Failure] = []
    for number, result in zip(group.numbers, (yield from _attempt(group)), strict=True):
        if isinstance(result, Setback):
            result = yield from _mended(span, number, result)
        results.append(result)
    return results


def _mended(span: Span, number: int, setback: Setback) -> Phases[Delivery | Failure]:
    """Make one of a span's batches again: by the fallback, and then with stand-ins, as far as it may have them."""
    spec = span.spec
    one_batch = Batches(span.batches.pass_number, (span.batches.starts[number],))
    while True:
        if spec.fallback:
            spec = spec.fallen_back()
            [group] = plan_groups(spec, one_batch, span.runtime)
        elif setback.replaced is None:
            return Failure(setback.error, setback.transient)
        else:
            [group] = plan_groups(spec, one_batch, span.runtime, setback.replaced)
        result = group if isinstance(group, Failure) else (yield from _attempt(group))[0]
        if not isinstance(result, Setback):
            return result
        setback = result


def _attempt(group: Group) -> Phases[list[Delivery | Failure | Setback]]:
    span = group.span
    output = span.spec.output
    bounds = span.bounds[group.numbers.start : group.numbers.stop + 1]
    made = yield from span.make(bounds)

    results: list[Delivery | Failure | Setback] = []
    appearances = None
    for (first, end), batch in zip(pairwise(bounds), made, strict=True):
        if isinstance(batch, BadSample):
            results.append(span.setback(batch, first, end))
            continue
        fields = batch.fields
        if span.spec.program.finish:
            results.append(Delivery(fields["batch"], batch.dropped, ()))
            continue
        if span.spec.program.first.later and "label" in fields:  # a barrier may have made it anew
            fields["label"] = output.labels(fields["label"])
        appearances = appearances or _appearances(span.spec, batch)  # a group's batches all come from one planned stage
        handed_over = output.batch(fields, appearances, span.runtime.device)
        results.append(Delivery(handed_over, batch.dropped, span.replaced_in(first, end)))
    return results


def _appearances(spec: LoaderSpec, batch: Finished) -> list[Appearance]:
    """One for each view."""
    if batch.stage is None:
        return []
    appearances = []
    for view in batch.stage.views:
        appearance = Appearance(
            gain=view.plan.gain,
            bias=view.plan.bias,
            reversed=view.plan.reversed,
            layout=spec.output.layout,
            names=spec.output.names,
            classes=spec.source.classes,
            skeleton=view.skeleton,
            is_view=batch.stage.has_views,
        )
        appearances.append(appearance)
    return appearances
