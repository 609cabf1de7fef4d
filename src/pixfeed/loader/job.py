"""Plan several batches at once. Python's share of the work is per job and per chunk, never per image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample, SampleError, SizesDiffer
from pixfeed.loader.bad_samples import Replaced, check_worth_trying
from pixfeed.loader.caches.caches import Caches
from pixfeed.loader.look import Look
from pixfeed.loader.order import Order, Span
from pixfeed.loader.output import Output
from pixfeed.runner.brief import Brief
from pixfeed.runner.drawing import Chance
from pixfeed.runner.route import Route, needs_host
from pixfeed.runner.work import Work
from pixfeed.sources.base import Source
from pixfeed.support.columns import Column


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a batch's content."""

    source: Source
    route: Route
    order: Order
    output: Output
    exif: bool | None
    replaces: bool  # whether bad samples get stand-ins

    def first_on(self, device: Device | None) -> Device | None:
        """Where the steps before any barrier run."""
        return None if needs_host(self.route.whole.steps) else device

    @property
    def is_staged(self) -> bool:
        return bool(self.route.rest) or self.source.is_fetched

    @property
    def works_by_sample(self) -> bool:
        """Whether Python takes a turn for each sample, so that a batch is cut into many pieces."""
        return self.source.is_fetched or needs_host(self.route.rest)


class BadRows(NamedTuple):
    error: SampleError  # the first
    transient: bool
    replaced: list[Replaced] | None  # with these added; None if they may have no stand-ins


class Job:
    """The plan and the fields of a span of batches, with a stand-in at each position that is `replaced`.

    With `rows`, it has only that piece of the span, and serves to find the bad samples there.
    """

    def __init__(
        self,
        recipe: Recipe,
        span: Span,
        device: Device | None,
        replaced: Sequence[Replaced] = (),
        rows: slice | None = None,
    ) -> None:
        self.recipe = recipe
        self.span = span
        self.device = device
        positions, self.bounds = recipe.order.positions(span)
        self._is_piece = rows is not None
        positions = positions[rows or slice(None)]
        self.chance = Chance(recipe.order.seed, span.pass_number, positions)
        self.indices = recipe.order.indices(span.pass_number, positions)
        self.replaced: list[Replaced] = []
        self._replace([one for one in replaced if positions[0] <= one.position <= positions[-1]])
        self.work: Work | None = None

    def _replace(self, replaced: list[Replaced]) -> None:
        """Put the next stand-in at each of these positions."""
        if not replaced:
            return
        self.replaced += replaced
        check_worth_trying(self.replaced, self.recipe.order)
        tries = Counter(one.position for one in self.replaced)
        for position in {one.position for one in replaced}:
            row = self.chance.positions.searchsorted(position)
            self.indices[row] = self.recipe.order.stand_in(self.span.pass_number, position, tries[position])

    def plan(self) -> BadRows | None:
        recipe = self.recipe
        if recipe.source.is_fetched:
            return None
        brief = recipe.route.first
        try:
            inputs = self._inputs() if brief.needs_plan else None
            self.columns = self._columns(brief, inputs)
            if inputs:
                self.work = Work(brief, inputs, self.columns, self.chance, device=recipe.first_on(self.device))
                if recipe.output.ragged == "error" and not recipe.is_staged and not self._is_piece:
                    self.work.check_sizes(self.bounds)
        except BadSample as error:
            return self.bad_rows([error], 0, len(self.indices))
        return None

    def _inputs(self) -> Inputs:
        """Read the headers. Files that are no images get their stand-ins here, so that the rest are read only once."""
        source = self.recipe.source
        inputs = Inputs(source.locate(self.indices), self.recipe.exif, lists_failures=self.recipe.replaces)
        while failures := inputs.failures:
            rows = np.array([error.sample for error in failures])
            self._replace(self._as_replaced(failures))
            try:
                stored = source.locate(self.indices[rows])
            except BadSample as error:
                error.sample = int(rows[error.sample])
                raise
            inputs.substitute(rows, Inputs(stored, self.recipe.exif, lists_failures=True, samples=rows))
        return inputs

    def replaced_in(self, first: int, end: int) -> list[Replaced]:
        positions = self.chance.positions
        return [one for one in self.replaced if positions[first] <= one.position <= positions[end - 1]]

    def bad_rows(self, errors: list[BadSample], first: int, end: int) -> BadRows:
        """What to do about these errors among those rows. Sizes that differ are no one sample's fault."""
        errors = [own for error in errors for own in (error, *error.others)]
        errors = [error for _, error in sorted({error.sample: error for error in reversed(errors)}.items())]
        if transient := next((error for error in errors if error.transient), None):
            return BadRows(self._sample_error(transient), True, None)
        if not self.recipe.replaces or isinstance(errors[0], SizesDiffer):
            return BadRows(self._sample_error(errors[0]), False, None)
        return BadRows(self._sample_error(errors[0]), False, self.replaced_in(first, end) + self._as_replaced(errors))

    def _as_replaced(self, errors: list[BadSample]) -> list[Replaced]:
        replaced = []
        for error in errors:
            named = self._sample_error(error)
            named.__cause__ = None  # its traceback would keep the job's memory for as long as the loader lists it
            replaced.append(Replaced(int(self.chance.positions[error.sample]), named))
        return replaced

    def count(self, first: int, end: int, totals: dict[str, float]) -> None:
        """Add up what these samples took."""
        totals["samples"] += end - first
        if self.work and self.work.inputs.encoded:
            self.work.inputs.add_to_totals(totals, first, end)

    def _columns(self, brief: Brief, inputs: Inputs | None) -> dict[str, Column]:
        source = self.recipe.source
        columns = source.fields(brief.needed(source.field_names), self.indices, inputs.images if inputs else None)
        if "label" in columns:
            columns["label"] = self.recipe.output.labels(columns["label"])
        return {name: self.indices.copy() for name in ("index", "image_id") if name in brief.names} | columns

    def _sample_error(self, error: BadSample) -> SampleError:
        source, index, cause = self.recipe.source, int(self.indices[error.sample]), str(error)
        if isinstance(error, SizesDiffer):
            remedy = 'End the steps with a fixed size, as Resize((h, w)) does, or set ragged to "pad" or "list"'
            remedy = "Give them one size before they are mixed" if error.for_mixing else remedy
            cause = f"{cause.format(source.name(int(self.indices[error.sample + error.other])))}. {remedy}"
        named = SampleError(source.name(index), index, cause)
        named.__cause__ = error.__cause__
        return named

    def run(self, first: int, end: int, caches: Caches) -> list[BadSample]:
        assert self.work is not None
        if not (self.work.execution and (caches.index or caches.decoded)):
            return self.work.run(first, end)
        with caches.lent_to(self.work.inputs, slice(first, end), self.indices[first:end]):
            return self.work.run(first, end)

    def looks(self, work: Work) -> list[Look]:
        output, classes = self.recipe.output, self.recipe.source.classes
        rest = output.layout, output.names, classes
        return [Look(v.plan.gain, v.plan.bias, v.plan.reversed, *rest, v.skeleton, work.is_listed) for v in work.views]
