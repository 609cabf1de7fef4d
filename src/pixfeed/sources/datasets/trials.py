"""Find out whether a data set can be traced, by trying that on a few of its items."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pixfeed.sources.datasets.costs import why_not_worth_it
from pixfeed.sources.datasets.shared_state import own_generators_of, state_of
from pixfeed.sources.datasets.stand_ins import Recording, Touched
from pixfeed.sources.datasets.tracing import Pattern, Trace, Tracer
from pixfeed.support.global_generators import global_states, seed_all
from pixfeed.translation.translate import checked_steps
from pixfeed.workers.processes import WorkerOptions, apart, can_look_apart

_TRIED = 6  # items
_NO_TRANSFORM = "its code calls no transform that pixfeed knows"


class Finding(NamedTuple):
    """What a trial has shown: how the data set is to be traced, or else why it cannot be."""

    reason: str = ""
    opens_files: bool = False
    traces: dict[int, Trace] | None = None  # of the items that had the pattern, by index
    draws: bool = False  # whether its code draws random numbers, apart from the transforms that are put off

    @property
    def pattern(self) -> Pattern | None:
        return next(iter(self.traces.values())).pattern if self.traces else None

    @property
    def has_files(self) -> bool:
        """Whether the decoding is put off too."""
        return any(isinstance(trace.image, bytes) for trace in (self.traces or {}).values())


def spread(length: int, count: int) -> list[int]:
    """Return a few indices from all over a data set."""
    indices: list[int] = np.unique(np.linspace(0, length - 1, count).astype(np.int64)).tolist()
    return indices


class Trials:
    """Keeps a tracer that is up to date with a data set, and tries it anew whenever its transforms have changed.

    `finish` is for `Tracer.trace`.
    """

    tracer: Tracer
    finding: Finding

    def __init__(self, dataset: Any, workers: WorkerOptions, finish: Callable[[Any], Any] | None = None) -> None:
        self._dataset = dataset
        self._workers = workers
        self._finish = finish
        self._tried: Tracer | None = None

    def refresh(self) -> None:
        """Look at the data set again."""
        tracer = Tracer(self._dataset, opens_files=True)
        if self._tried is None or not tracer.is_like(self._tried):
            self.finding = self._try(tracer)
            self._tried = tracer
        is_for_pixels = self.finding.traces and not self.finding.opens_files
        self.tracer = Tracer(self._dataset, opens_files=False) if is_for_pixels else tracer

    def why_not_worth_it(self) -> str:
        """Return the reason, if tracing as the finding says would gain nothing."""
        assert self.finding.traces
        _, image, pattern = next(iter(self.finding.traces.values()))
        assert pattern and image is not None
        return why_not_worth_it(checked_steps(self.tracer.steps_of(pattern), pattern.form), image, is_traced=True)

    def _try(self, tracer: Tracer) -> Finding:
        """Even with no workers, the trial has a process of its own, since it may leave tokens in the data set."""
        if not (tracer.transforms or (tracer.has_stand_ins and self._finish)):
            return Finding(_NO_TRANSFORM)
        if not can_look_apart(self._workers):
            return Finding("a trial would need a worker process")
        for opens_files in (True, False):
            try:
                finding: Finding = apart(partial(_trial, self._dataset, opens_files, self._finish), self._workers, True)
            except Exception as error:
                finding = Finding(f"a trial raised {type(error).__name__}: {error}")
            if finding.traces:
                break
        return finding


def _trial(dataset: Any, opens_files: bool, finish: Callable[[Any], Any] | None) -> Finding:
    tracer = Tracer(dataset, opens_files)
    indices = spread(len(dataset), _TRIED)
    try:
        before = global_states()
        own_before = own_generators_of(dataset)
        traces = {index: tracer.trace(index, finish) for index in indices}
        draws = global_states() != before
        if own_generators_of(dataset) != own_before:  # an item could not be made again with the same draws
            return Finding("its code draws from a generator of its own")
        patterns = [trace.pattern for trace in traces.values()]
        commonest = max(patterns, key=patterns.count)
        if commonest is None:
            return Finding(_NO_TRANSFORM)
        if patterns.count(commonest) < math.ceil(len(patterns) / 2):
            return Finding("its items go through different transforms")
        traces = {index: trace for index, trace in traces.items() if trace.pattern == commonest}
        if tracer.may_rewind or _steers_generators(partial(tracer.trace, min(traces), finish)):
            return Finding("its code seeds or rewinds a global generator, which steps do not draw from")
        if _shares_state(dataset, tracer, commonest, indices):
            return Finding("its code shares state with a transform that runs as it is")
    except Touched as error:
        return Finding(str(error))
    return Finding("", opens_files, traces, draws)


def _shares_state(dataset: Any, tracer: Tracer, pattern: Pattern, indices: list[int]) -> bool:
    """Tell whether the code can get at an untranslated transform that is put off, or its state keeps changing."""
    transforms = tracer.foreign_transforms(pattern)
    if not transforms or tracer.can_reach(transforms):
        return bool(transforms)
    states = []
    for index in indices * 2:
        dataset[index]
        states.append(state_of(transforms))
    return any(state != states[0] for state in states)


def _steers_generators(trace: Callable[[Recording], Trace]) -> bool:
    """Tell whether the code decides what its transforms draw, as it does to give a mask its image's crop.

    If it does not, each generator's state at a transform depends on the sample's seed, and its state at the end on
    whatever each transform has done to it.
    """

    def states(seed: int, nudged_call: int | None = None) -> list[list[Any]]:
        """The generators' states at each call of a transform, and at the end."""
        found: list[list[Any]] = []

        def note() -> None:
            found.append(global_states())
            if len(found) - 1 == nudged_call:
                seed_all(seed + 1)

        seed_all(seed)
        trace(Recording(note))
        note()
        return found

    def share_any(one: list[Any], other: list[Any]) -> bool:
        return any(first == second for first, second in zip(one, other, strict=True))

    *at_calls, at_end = states(0)
    if any(map(share_any, at_calls, states(2))):
        return True
    return any(share_any(at_end, states(0, call)[-1]) for call in {0, len(at_calls) - 1})
