"""Another library's data set: the quickest source that gives its items, and the work that this leaves out."""

from typing import Any

from pixfeed.sources.base import Source
from pixfeed.sources.datasets.holders import held_transforms
from pixfeed.sources.datasets.items import Items
from pixfeed.sources.datasets.listed import Listing, listing_of, source_of
from pixfeed.sources.datasets.traced_items import TracedItems, with_image_put_off
from pixfeed.sources.datasets.trials import Trials
from pixfeed.sources.source_steps import steps_on
from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.steps.base import Step, are_same
from pixfeed.steps.listing import flattened
from pixfeed.steps.views import Views
from pixfeed.translation.translate import checked_steps
from pixfeed.workers.processes import IN_THIS_PROCESS, WorkerOptions


class ListFollower:
    """Scripts change a data set between epochs: its transform, its labels, or a subset's indices. This follows them.

    Attributes:
        source: of the data set's lists, or None if they cannot be used.
        transform: that the source leaves out.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._listing: Listing | None = None
        self.source: Source | None = None
        self.transform: Any = ()

    @property
    def present_transform(self) -> Any:
        """What the listed data set has now, if there is one."""
        return self._listing.datasets[0].transform if self._listing else None

    def refresh(self, reads_lists: bool = True) -> None:
        """Look at the transform again. If it `reads_lists`, also make a new source if those have other samples."""
        listing = self._listing if self._listing and not reads_lists else listing_of(self._dataset)
        transform = _fusable(listing.datasets[0].transform) if listing else None
        if transform is None:
            listing = None
        if not (listing and self._listing and (listing is self._listing or listing.has_samples_of(self._listing))):
            self.source = listing and source_of(listing)
        self._listing = listing
        self.transform = () if transform is None else transform


def _fusable(transform: Any) -> Any:
    """Return a transform, or what it holds, if that begins with steps.

    One that begins by running as it is gets None. It is better given Pillow's own image, where the data set opens it.
    """
    if transform is None:
        return ()
    if not _begins_as_it_is(transform):
        return transform
    items = flattened(transform, "transform")
    held = held_transforms(items[0])
    has_views = held and isinstance(held[-1], Views)
    if held is None or _begins_as_it_is(held) or (has_views and len(items) > 1):
        return None
    return [held, items[1:]]


def _begins_as_it_is(transform: Any) -> bool:
    first = next(iter(checked_steps(transform, "pil")), None)
    firsts = [view[0] for view in first.view_steps if view] if first and first.view_steps else [first]
    return any(isinstance(step, Foreign) for step in firsts)


class Dataset:
    """Follows a data set's changes. With no `workers`, it is for a tool, and is never traced."""

    source: Source

    def __init__(self, dataset: Any, workers: WorkerOptions | None) -> None:
        self._dataset = dataset
        self._workers = workers
        self._lists = ListFollower(dataset)
        self._items: Items | None = None
        self._traced: TracedItems | None = None
        self._trials = workers and Trials(dataset, workers, with_image_put_off)
        self._transform: Any = ()
        self.why_slow = ""
        self.refresh()

    def __len__(self) -> int:
        return len(self._dataset)

    @property
    def slow_source(self) -> Items | None:
        """The source for a batch that cannot be traced, if there may be one."""
        return self._items if self.source is self._traced else None

    def refresh(self) -> None:
        """Look at the data set again. The source stays the same object for as long as it has the same samples."""
        self._lists.refresh()
        self._transform = self._lists.transform
        self.why_slow = ""
        if self._lists.source:
            self.source = self._lists.source
            return
        if self._items is None or len(self._items) != len(self._dataset):
            self._items = Items(self._dataset, self._workers or IN_THIS_PROCESS)
            self._traced = None
        self._items.composes.refresh()
        self.source = self._items
        if self._trials and self._items.runs_user_code:
            self._trace(self._trials, self._items)

    def _trace(self, trials: Trials, items: Items) -> None:
        trials.refresh()
        pattern = trials.finding.pattern
        self.why_slow = trials.finding.reason or TracedItems.objection(items, trials)
        if pattern and not self.why_slow:
            if self._traced is None or self._traced.pattern != pattern:
                self._traced = TracedItems(items, trials)
            self.source = self._traced
            self._transform = trials.tracer.steps_of(pattern)

    def steps_with(self, given: Any) -> tuple[Step, ...]:
        """Return the steps for the transform that the source leaves out, and then those for the given ones."""
        form = self.source.image_form
        own = checked_steps(self._transform, form)
        if own and are_same(own, checked_steps(given, form)):
            raise ValueError(
                f"the {type(self._dataset).__name__} has a transform of its own, and there are steps too that repeat "
                "it. Leave the steps out to use its transform, or set that to None"
            )
        return steps_on(self.source, [self._transform, given] if own else given, form)
