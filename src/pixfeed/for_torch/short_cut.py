"""Make a data set's batches natively, where that is sure to give what its own code would."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders.inputs import Inputs
from pixfeed.for_torch.confirming import OwnItems, difference, own_items
from pixfeed.for_torch.route import Declined, Route, route_of
from pixfeed.for_torch.slow_way import fetches_batches
from pixfeed.for_torch.traced_wholes import TracedWholes
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.reading import read_columns
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.costs import why_not_worth_it
from pixfeed.sources.datasets.dataset import ListFollower
from pixfeed.sources.datasets.face import unwrapped
from pixfeed.sources.datasets.hugging_face import is_hugging_faces
from pixfeed.sources.datasets.listed import is_torchs
from pixfeed.sources.datasets.shared_state import state_of
from pixfeed.sources.datasets.tracing import Trace
from pixfeed.sources.datasets.trials import Trials, spread
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.workers.processes import WorkerOptions, apart

_CONFIRMED = 3  # items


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

    def settings_of_transforms(self) -> list[Any]:
        """Return what the route's transforms hold now. It is far quicker to compare than their translation."""
        if self.route is None:
            return []
        if self.route.source is self._traced:
            transforms = [getattr(self._dataset, "transform", None), *self._trials.tracer.transforms]
        else:
            transforms = [self._lists.present_transform]
        return [list(map(id, transforms)), state_of(transforms)]

    def _likely_route(self, reads_lists: bool) -> Route:
        dataset = self._dataset
        if not hasattr(dataset, "__len__") or not len(dataset):
            raise Declined("it has no length, or no samples")
        if fetches_batches(dataset) and not is_hugging_faces(_whole(dataset)):
            raise Declined("it has a __getitems__ of its own")
        try:
            self._lists.refresh(reads_lists)
            return self._listed_route(self._lists.source) if self._lists.source else self._traced_route()
        except (TypeError, ValueError) as error:
            raise Declined(str(error)) from None

    def _listed_route(self, source: Source) -> Route:
        route = route_of(source, self._lists.transform, "pil")
        with suppress(OSError):  # a file that is missing is reported when its turn comes
            first_image = source.locate(np.zeros(1, np.int64)).content(0)
            if reason := why_not_worth_it([*route.steps, *route.foreign_endings], first_image, is_traced=False):
                raise Declined(reason)
        return route

    def _traced_route(self) -> Route:
        trials = self._trials
        trials.refresh()
        pattern = trials.finding.pattern
        if pattern is None or (reason := trials.why_not_worth_it()):
            raise Declined(trials.finding.reason or reason)
        if trials.finding.draws and fetches_batches(self._dataset):
            raise Declined("its function draws random numbers, perhaps once for a whole batch")
        if self._traced is None or (self._traced.pattern, len(self._traced)) != (pattern, len(self._dataset)):
            self._traced = TracedWholes(self._dataset, trials)
        return route_of(self._traced, trials.tracer.steps_of(pattern), pattern.form)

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


def _whole(dataset: Any) -> Any:
    dataset = unwrapped(dataset)
    return _whole(dataset.dataset) if is_torchs(dataset, "Subset") else dataset
