"""Make a data set's batches natively, where that is sure to give what its own code would."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import default_collate

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders.decoding import AS_PILLOW
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import Stored
from pixfeed.fields.schema import Schema
from pixfeed.for_torch.collating import Assembly, Collate, Collation, Whole
from pixfeed.for_torch.confirming import OwnItems, difference, own_items
from pixfeed.for_torch.slow_way import OwnBatch, SlowWay, fetches_batches
from pixfeed.loader.order import Order
from pixfeed.loader.spec import LoaderSpec, Options
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.program import Program
from pixfeed.runner.reading import read_columns
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.dataset import ListFollower
from pixfeed.sources.datasets.face import unwrapped
from pixfeed.sources.datasets.hugging_face import is_hugging_faces
from pixfeed.sources.datasets.listed import is_torchs
from pixfeed.sources.datasets.stand_ins import Recording, Touched
from pixfeed.sources.datasets.tracing import Trace, sendable
from pixfeed.sources.datasets.trials import Trials, costs_more_than_it_saves, spread
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.steps.base import Step, are_same, every_step
from pixfeed.support.global_generators import is_seeded_anew, sample_seed, seed_all
from pixfeed.translation.translate import translation_of
from pixfeed.workers.processes import WorkerOptions, apart

_CONFIRMED = 3  # items


class TracedWholes(Source):
    """A traced data set's images, each with its whole item. One that has another pattern is made the slow way."""

    decoding = AS_PILLOW

    def __init__(self, dataset: Any, trials: Trials) -> None:
        super().__init__(len(dataset), {})
        assert trials.finding.traces
        self._dataset = dataset
        self._trials = trials
        self._example = next(iter(trials.finding.traces.values()))
        self.pattern = self._example.pattern
        self.in_memory = not trials.finding.has_files

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("item",)

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return {}

    @property
    def fetch_step(self) -> Fetch:
        return Fetch(self._fetch)

    def _fetch(self, index: int) -> dict[str, Any]:
        """An item that fails is made again from the same draws, or a rare random branch would become rarer still."""
        tracer = self._trials.tracer
        recording = Recording()
        with suppress(Touched, Exception):  # its own code will say whether that is an error
            trace = tracer.trace(index, recording=recording)
            if trace.pattern is None or (trace.pattern == self.pattern and not is_seeded_anew()):
                return self.sample_of(trace)
        if is_seeded_anew():  # then its transforms must draw from that seed
            recording.put_off_turns.clear()
        seed_all(sample_seed.value or 0)
        return self.sample_of(tracer.trace(index, recording=Recording(replaying=recording)))

    def sample_of(self, trace: Trace) -> dict[str, Any]:
        """Return a trace as a sample. A whole item gets another's image, so that the steps have one to work on."""
        image = self._example.image if trace.image is None else trace.image
        assert image is not None
        return {"image": sendable(image), "item": Whole(trace.item, has_slots=trace.image is not None)}

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        raise NotImplementedError("its images are fetched")

    def name(self, index: int) -> str:
        return f"{type(self._dataset).__name__}[{index}]"


class Route(NamedTuple):
    """A source, the steps for its images, and the form in which those go into their items."""

    source: Source
    steps: tuple[Step, ...]
    forms: tuple[str | None, ...]  # by view; None where the last step runs as it is

    @property
    def way(self) -> str:
        """In words."""
        if not isinstance(self.source, TracedWholes):
            return "read from its lists"
        return "transformed by pixfeed" if self.source.in_memory else "decoded and transformed by pixfeed"

    @property
    def has_views(self) -> bool:
        return any(step.view_steps for step in self.steps)

    @property
    def channels_first(self) -> bool:
        return self.forms[0] not in ("pil", "array")

    def is_like(self, other: "Route") -> bool:
        return self.source is other.source and self.forms == other.forms and are_same(self.steps, other.steps)

    def program(self, collate_fn: Collate, hand_over: Collate, fetch: Fetch | None = None) -> Program:
        """Return the program that makes a collated batch."""
        assembly = Assembly(self.forms, self.has_views, collate_fn, self.channels_first)
        names = self.source.field_names
        finish = Collation(assembly, hand_over)
        return Program(self.steps, Schema(), ("image", *names), names, False, fetch or self.source.fetch_step, finish)


class Declined(Exception):
    """There is no short cut, for the reason that it gives."""


class ShortCut:
    """Follows a data set, and knows the route for its batches.

    Attributes:
        route: None if only the slow way is left.
        why_slow: the reason for that.
    """

    def __init__(self, dataset: Any, workers: WorkerOptions) -> None:
        self._dataset = dataset
        self._workers = workers
        self._lists = ListFollower(dataset)
        self._trials = Trials(dataset, workers)
        self._traced: TracedWholes | None = None
        self._tried: Route | None = None
        self._objection = ""  # to that
        self.route: Route | None = None
        self.why_slow = ""

    def refresh(self, reads_lists: bool = True) -> None:
        """Look at the data set again. A route that is new is first compared with the data set's own items."""
        try:
            route = self._likely_route(reads_lists)
            if self._tried is None or not route.is_like(self._tried):
                self._objection = self._objection_to(route)
                self._tried = route
            if self._objection:
                raise Declined(self._objection)
        except Declined as reason:
            self.route = None
            self.why_slow = str(reason)
        else:
            self.route = self._tried
            self.why_slow = ""

    def _likely_route(self, reads_lists: bool) -> Route:
        dataset = self._dataset
        if not hasattr(dataset, "__len__") or not len(dataset):
            raise Declined("it has no length, or no samples")
        if fetches_batches(dataset) and not is_hugging_faces(_whole(dataset)):
            raise Declined("it has a __getitems__ of its own")
        try:
            self._lists.refresh(reads_lists)
            if self._lists.source:
                return _route(self._lists.source, self._lists.transform, "pil")
            return self._traced_route()
        except (TypeError, ValueError) as error:
            raise Declined(str(error)) from None

    def _traced_route(self) -> Route:
        trials = self._trials
        trials.refresh()
        pattern = trials.finding.pattern
        if pattern is None or (reason := costs_more_than_it_saves(trials)):
            raise Declined(trials.finding.reason or reason)
        if trials.finding.draws and fetches_batches(self._dataset):
            raise Declined("its function draws random numbers, perhaps once for a whole batch")
        if self._traced is None or (self._traced.pattern, len(self._traced)) != (pattern, len(self._dataset)):
            self._traced = TracedWholes(self._dataset, trials)
        return _route(self._traced, trials.tracer.steps_of(pattern), pattern.form)

    def _objection_to(self, route: Route) -> str:
        """Return how a few items by this route differ from the data set's own, if they do."""
        traces = self._trials.finding.traces if route.source is self._traced else None
        indices = list(traces or spread(len(route.source), _CONFIRMED))[:_CONFIRMED]
        try:
            own: OwnItems = apart(partial(own_items, self._dataset, indices), self._workers)
            if traces and not self._trials.finding.draws:  # then all but the images must be the same
                skeletons = [traces[index].item for index in indices]
                if found := difference(own._replace(are_fixed=True), skeletons):
                    return found
            return difference(own, self._items_by(route, indices, traces))
        except Exception as error:
            return f"a trial raised {type(error).__name__}: {error}"

    def _items_by(self, route: Route, indices: list[int], traces: dict[int, Trace] | None) -> list[Any]:
        source = route.source
        fetch = None
        if traces and isinstance(source, TracedWholes):
            fetch = Fetch(lambda index: source.sample_of(traces[index]), needs_workers=False)
        program = route.program(list, lambda items: items, fetch)
        chosen = np.array(indices)
        inputs = Inputs(source.locate(chosen), source.decoding) if program.needs_images else None
        columns = read_columns(source, chosen, program, inputs)
        job = Job(program, inputs, columns, Draws(0, 0, np.arange(len(chosen))), JobOptions(source.decoding))
        items: list[Any] = job.run(BatchFormat(channels_first=route.channels_first, ragged="list")).fields["batch"]
        return items


def spec_for(
    route: Route, slow_way: SlowWay, collate_fn: Collate, hand_over: Collate, keeps_truncated: bool
) -> LoaderSpec:
    """Return the spec that makes a route's batches. It has yet to be given its order."""
    options = Options(
        layout="NCHW" if route.channels_first else "NHWC",
        ragged="error" if collate_fn is default_collate else "list",
        truncated="keep" if keeps_truncated else "error",
    )
    spec = options.spec(route.source, route.steps, Order(len(route.source), 1, False, 0, False))
    fallback = Program((), Schema(), ("index",), (), finish=OwnBatch(slow_way, hand_over))
    return replace(spec, program=route.program(collate_fn, hand_over), fallback=fallback)


def _whole(dataset: Any) -> Any:
    dataset = unwrapped(dataset)
    return _whole(dataset.dataset) if is_torchs(dataset, "Subset") else dataset


def _route(source: Source, transform: Any, form: str) -> Route:
    steps, final_form = translation_of(transform, form)
    if any(getattr(step, "mixes_samples", False) or step.makes for step in every_step(steps)):
        raise Declined("its transform is made for whole batches")
    if steps and steps[-1].view_steps:
        views = [_with_raw_end(view) for view in steps[-1].view_steps]
        forms = tuple(_form_after(view, final_form or form) for view in views)
        return Route(source, (*steps[:-1], type(steps[-1])(*views)), forms)
    count = max((len(step.view_steps) for step in steps), default=0)
    return Route(source, steps if final_form else _with_raw_end(steps), (final_form,) * max(count, 1))


def _with_raw_end(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Whatever a last transform that runs as it is gives goes into the item untouched."""
    if steps and isinstance(steps[-1], Foreign):
        return (*steps[:-1], replace(steps[-1], keeps_results=True))
    return steps


def _form_after(steps: tuple[Step, ...], form: str) -> str | None:
    return None if steps and isinstance(steps[-1], Foreign) else form
