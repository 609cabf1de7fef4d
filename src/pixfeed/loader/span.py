"""A span: consecutive batches that are planned together as one job, with stand-ins for their bad samples."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample, SampleError, SizesDiffer
from pixfeed.fields.pictures import Pictures
from pixfeed.loader.bad_samples import Replaced, check_worth_trying
from pixfeed.loader.grouping.grouper import SortsImages
from pixfeed.loader.order import Batches
from pixfeed.loader.runtime import Runtime
from pixfeed.loader.sampled_order import SampledOrder
from pixfeed.loader.spec import LoaderSpec
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.partners import BEYOND_PASS, lineage_of
from pixfeed.runner.planned_stage import Finished
from pixfeed.runner.reading import read_columns
from pixfeed.sources.base import Source
from pixfeed.support.phases import Phases

_PIECE_SAMPLES = 64


class Setback(NamedTuple):
    """What bad samples mean for their batch."""

    error: SampleError  # the first
    transient: bool  # whether making the batch again may mend it
    replaced: list[Replaced] | None  # the stand-ins to make it again with; None if it may have none


class Span:
    """The samples of some batches, with a stand-in at each position that is `replaced`.

    With `piece`, it has only that slice of them, and serves to find the bad samples there. If the steps join samples,
    `indices` has each one's partners after it.
    """

    job: Job  # once it is planned

    def __init__(
        self,
        spec: LoaderSpec,
        batches: Batches,
        runtime: Runtime,
        replaced: Sequence[Replaced] = (),
        piece: slice | None = None,
    ) -> None:
        self.spec = spec
        self.batches = batches
        self.runtime = runtime
        self._is_piece = piece is not None
        positions, self.bounds = spec.order.positions(batches)
        self._draws = Draws(spec.order.seed, batches.pass_number, positions[piece or slice(None)])
        self._lineage = lineage_of(spec.program.joins, self._draws)
        self._positions = self._lineage.draws.positions
        self._rows = self._lineage.first_pieces()  # of `indices`, by the number that an error carries
        self.indices = self._first_indices()
        self._named = partial(_named, spec.source, self.indices, self._rows)  # no method, or its job would refer to it
        self.replaced: list[Replaced] = []
        self._replace([one for one in replaced if one.position in self._positions])

    def _first_indices(self) -> NDArray[np.int64]:
        """The samples at the positions, before any has a stand-in."""
        order = self.spec.order
        own = order.indices(self.batches.pass_number, self._draws.positions)
        if not self._lineage.joins:
            return own
        indices = order.partners(self.batches.pass_number, self._positions)
        indices[self._positions < BEYOND_PASS] = own
        return indices

    def _replace(self, replaced: list[Replaced]) -> None:
        """Put the next stand-in at each of these positions."""
        if not replaced:
            return
        order = self.spec.order
        pass_number = self.batches.pass_number
        self.replaced += replaced
        check_worth_trying(self.replaced, order)
        tries = Counter(one.position for one in self.replaced)
        for position in {one.position for one in replaced}:
            sample = (self._positions == position).argmax()  # in groups, positions do not ascend
            if position < BEYOND_PASS:
                self.indices[sample] = order.stand_in(pass_number, position, tries[position])
            else:
                [self.indices[sample]] = order.partners(pass_number, np.array([position]), tries[position])

    def plan(self) -> Setback | None:
        """Read the samples' headers and fields, and plan the job."""
        spec = self.spec
        program = spec.program
        options = JobOptions(
            decoding=spec.decoding,
            device=self.runtime.device,
            threads=self.runtime.threads,
            finds_all_errors=spec.replaces,
            workers=spec.workers,
            named=self._named,
        )
        try:
            inputs = self._read_headers() if program.needs_images else None
            columns = read_columns(spec.source, self.indices, program, inputs)
            if "is_padding" in program.first_wanted:
                columns["is_padding"] = spec.order.is_padding(self._positions)
            if "label" in columns:
                columns["label"] = spec.output.labels(columns["label"])
            self.job = Job(program, inputs, columns, self._draws, options)
            is_stacked_as_planned = spec.output.ragged == "error" and not program.first.later
            if self.job.first and is_stacked_as_planned and not self._is_piece:
                self.job.first.check_sizes(self.bounds)
        except BadSample as error:
            return self.setback(error, 0, len(self._draws.positions))
        return None

    def _read_headers(self) -> Inputs:
        """Files that are no images get their stand-ins here, so that the rest are read only once."""
        source = self.spec.source
        inputs = Inputs(source.locate(self.indices), self.spec.decoding, lists_failures=self.spec.replaces)
        while inputs.failures:
            samples = np.array([error.sample for error in inputs.failures])
            self._replace(self._as_replaced(inputs.failures))
            try:
                stand_ins = source.locate(self.indices[samples])
            except BadSample:  # asking for all of them raises it again, with the sample's number among those
                return self._read_headers()
            inputs.substitute(samples, Inputs(stand_ins, self.spec.decoding, lists_failures=True, samples=samples))
        return inputs

    def make(self, bounds: Sequence[int]) -> Phases[list[Finished | BadSample]]:
        """Make the batches that start and end at these samples, with the loader's caches."""
        order = self.spec.order
        totals = self.runtime.totals
        caches = self.runtime.caches
        share = (bounds[-1] - bounds[0]) * order.world_size / max(order.size, 1)
        in_pass = caches.mark_of_pass(order.seed, self.batches.pass_number, share)
        lend_caches = partial(self._lend_caches, in_pass) if caches else None
        results = yield from self.job.batches(bounds, self.runtime.batch_format, lend_caches)
        totals["samples"] += bounds[-1] - bounds[0]
        self.job.add_to_totals(totals, [bounds[0], bounds[-1]])
        return results

    def _lend_caches(
        self, in_pass: int, pictures: Pictures, rows: slice, files: NDArray[np.int64] | None = None
    ) -> AbstractContextManager[None]:
        """The caches know an image by its sample's index. The source's numbered files come after those."""
        samples = pictures.inputs.samples[rows]
        keys = self.indices[self._rows[samples]] if files is None else len(self.spec.source) + files
        return self.runtime.caches.lent_to(pictures, rows, keys, in_pass)

    def replaced_in(self, first: int, end: int) -> list[Replaced]:
        return [one for one in self.replaced if one.position % BEYOND_PASS in self._draws.positions[first:end]]

    def setback(self, error: BadSample, first: int, end: int) -> Setback:
        """What to do about this error, and its others, in the batch of these samples."""
        by_sample = {one.sample: one for one in reversed([error, *error.others])}
        errors = [by_sample[sample] for sample in sorted(by_sample)]
        for one in errors:
            if one.transient:
                return Setback(self._named(one), True, None)
        if isinstance(errors[0], SizesDiffer):  # which is no one sample's fault
            named = self._named(errors[0])
            return Setback(SampleError(named.name, named.index, named.cause + _why_ungrouped(self.spec)), False, None)
        if not self.spec.replaces:
            return Setback(self._named(errors[0]), False, None)
        return Setback(self._named(errors[0]), False, self.replaced_in(first, end) + self._as_replaced(errors))

    def _as_replaced(self, errors: list[BadSample]) -> list[Replaced]:
        replaced = []
        for error in errors:
            named = self._named(error)
            named.__cause__ = None  # its traceback would keep the job's memory for as long as the loader lists it
            replaced.append(Replaced(int(self._positions[self._rows[error.sample]]), named))
        return replaced


def _why_ungrouped(spec: LoaderSpec) -> str:
    """More words for an error about sizes, if a sampler has kept a step from grouping the images."""
    sorting = [item.step for item in spec.program.steps if isinstance(item.step, SortsImages)]
    if not sorting or not isinstance(spec.order, SampledOrder):
        return ""
    name = type(sorting[0]).__name__
    return f". A sampler decides the batches, so {name} cannot group them: give shuffle or weights in its place"


def _named(source: Source, indices: NDArray[np.int64], rows: NDArray[np.int64], error: BadSample) -> SampleError:
    index = int(indices[rows[error.sample]])
    cause = str(error)
    if isinstance(error, SizesDiffer):
        cause = cause.format(source.name(int(indices[rows[error.other]])))
    named = SampleError(source.name(index), index, cause)
    named.__cause__ = error.__cause__
    return named


def planned_span(spec: LoaderSpec, batches: Batches, runtime: Runtime, replaced: Sequence[Replaced] = ()) -> Span:
    """With stand-ins for the samples that planning finds bad, if it may have any. Raises SampleError."""
    attempts = 0
    while True:
        span = Span(spec, batches, runtime, replaced)
        with runtime.caches.recalling():
            setback = span.plan()
        if setback is None:
            return span
        if setback.replaced is None:
            raise setback.error
        attempts += 1
        # Planning stops at the first bad sample. Once there prove to be several, small pieces find the rest sooner.
        replaced = _found_in_pieces(span, setback.replaced) if attempts == 2 else setback.replaced


def _found_in_pieces(span: Span, known: Sequence[Replaced]) -> list[Replaced]:
    found = []
    for first in range(0, span.bounds[-1], _PIECE_SAMPLES):
        replaced: Sequence[Replaced] | None = known
        while replaced:
            piece = Span(span.spec, span.batches, span.runtime, replaced, slice(first, first + _PIECE_SAMPLES))
            setback = piece.plan()
            replaced = setback.replaced if setback else None
        found += piece.replaced
    return found
