"""A route: the native way from a source of images to a DataLoader's batches."""

from dataclasses import replace
from typing import Any, NamedTuple

from torch.utils.data import default_collate

from pixfeed.fields.schema import Schema
from pixfeed.for_torch.assembling import Assembly, Ending, has_channels_first
from pixfeed.for_torch.collating import Collate
from pixfeed.for_torch.handing_over import AS_IT_IS
from pixfeed.for_torch.slow_way import OwnBatch, SlowWay
from pixfeed.for_torch.traced_wholes import TracedWholes
from pixfeed.loader.order import Order
from pixfeed.loader.spec import LoaderSpec, Options
from pixfeed.runner.program import Program
from pixfeed.sources.base import Source
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.steps.base import Step, are_same, every_step
from pixfeed.steps.views import Views
from pixfeed.translation.translate import translation_of


class Route(NamedTuple):
    """A source, the steps for its images, and what becomes of each view's pixels as they go into their items."""

    source: Source
    steps: tuple[Step, ...]
    endings: tuple[Ending, ...]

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
        return has_channels_first(self.endings)

    @property
    def foreign_endings(self) -> list[Foreign]:
        return [ending for ending in self.endings if isinstance(ending, Foreign)]

    def is_like(self, other: "Route") -> bool:
        return self.source is other.source and self.endings == other.endings and are_same(self.steps, other.steps)

    def program(self, collate_fn: Collate, hand_over: Collate, fetch: Fetch | None = None) -> Program:
        """Return the program that makes a collated batch."""
        names = self.source.field_names
        finish = Assembly(self.endings, self.has_views, collate_fn, hand_over)
        return Program(self.steps, Schema(), ("image", *names), names, False, fetch or self.source.fetch_step, finish)


class Declined(Exception):
    """There is no short cut, for the reason that it gives."""


def spec_for(
    route: Route, slow_way: SlowWay, collate_fn: Collate, hand_over: Collate, keeps_truncated: bool
) -> LoaderSpec:
    """Return the spec that makes a route's batches. It has yet to be given its order."""
    is_stacked = collate_fn is default_collate and not route.foreign_endings
    options = Options(
        layout="NCHW" if route.channels_first else "NHWC",
        ragged="error" if is_stacked else "list",
        truncated="keep" if keeps_truncated else "error",
    )
    # A tuple of stacked images and labels needs no collating, and small batches of those are made many at a time.
    is_plain = is_stacked and hand_over == AS_IT_IS and "label" in route.source.field_names
    needs_collating = not (is_plain and route.endings != ("pil",) and not route.has_views)
    if not needs_collating:
        options = replace(options, to="torch", fields=("image", "label"))
    spec = options.spec(route.source, route.steps, Order(len(route.source), 1, False, 0, False))
    program = route.program(collate_fn, hand_over) if needs_collating else spec.program
    fallback = Program((), Schema(), ("index",), (), finish=OwnBatch(slow_way, hand_over))
    return replace(spec, program=program, fallback=fallback)


def route_of(source: Source, transform: Any, form: str) -> Route:
    """Return the route that stands for a transform of images in this form. Raises Declined."""
    steps, final_form = translation_of(transform, form)
    if any(getattr(step, "mixes_samples", False) or step.makes for step in every_step(steps)):
        raise Declined("its transform is made for whole batches")
    if steps and steps[-1].view_steps:
        views, endings = zip(*(_ended(view, final_form or form) for view in steps[-1].view_steps), strict=True)
        return Route(source, (*steps[:-1], Views(*views)), endings)
    ending: Ending = final_form or form
    if final_form is None:  # or else a conversion has followed any such step
        steps, ending = _ended(steps, form)
    view_count = max((len(step.view_steps) for step in steps), default=0)
    return Route(source, steps, (ending,) * max(view_count, 1))


def _ended(steps: tuple[Step, ...], form: str) -> tuple[tuple[Step, ...], Ending]:
    """Take off a last step that runs as it is, since what that gives must go into the item untouched."""
    if steps and isinstance(steps[-1], Foreign):
        return steps[:-1], steps[-1]
    return steps, form
