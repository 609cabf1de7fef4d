"""A job: some samples on their way through a program. Python's share of the work is per job and per chunk."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample, FieldsMissing
from pixfeed.fields.pictures import AroundChunk
from pixfeed.runner.drawing import Draws
from pixfeed.runner.later_stages import JobOptions, LaterStages, planned_stage
from pixfeed.runner.partners import lineage_of
from pixfeed.runner.planned_stage import Finished, PlannedStage, only_batch
from pixfeed.runner.program import Program
from pixfeed.support.columns import Column, slice_rows
from pixfeed.support.phases import Phases, run_here

_PLAIN_FORMAT = BatchFormat()


class Job:
    """Making this plans the first stage for all the samples, and raises BadSample for one that cannot be planned.

    Samples are numbered from 0 in the job, and errors carry those numbers. `inputs` are their images, unless the
    program needs none, and `columns` the fields that its first stage needs.

    If the program joins samples, those have rows for the partners too, and are numbered as `lineage_of` says. `draws`
    and the bounds of batches are always those of the final samples.
    """

    def __init__(
        self, program: Program, inputs: Inputs | None, columns: Mapping[str, Column], draws: Draws, options: JobOptions
    ) -> None:
        self._program = program
        self._columns = columns
        self._draws = draws
        self._options = options
        self.first: PlannedStage | None = None
        lineage = lineage_of(program.joins, draws)
        self._after_first = lineage.after(len(program.first.joins))
        if inputs is not None:
            wanted = program.first_wanted
            self.first = planned_stage(program.first, wanted, program.schema, inputs, columns, lineage, options)

    def add_to_totals(self, totals: dict[str, float], bounds: Sequence[int]) -> None:
        """Count the files that the first stage has decoded for the samples between these two bounds."""
        if self.first:
            self.first.add_to_totals(totals, *self._after_first.rows_for(bounds))

    def batches(
        self, bounds: Sequence[int], batch_format: BatchFormat, around_chunk: AroundChunk | None = None
    ) -> Phases[list[Finished | BadSample]]:
        """Make the batches that start and end at these samples. One that fails gives its first error."""
        if not self._program.has_later_stages:
            return (yield from self._first_stage(bounds, batch_format, around_chunk))
        results: list[Finished | BadSample] = []
        for first, end in pairwise(bounds):
            try:
                results.append((yield from self._all_stages(range(first, end), batch_format, around_chunk)))
            except BadSample as error:
                if any(isinstance(one, FieldsMissing) for one in (error, *error.others)):
                    self._program.make_costly_fields()
                results.append(error.with_traceback(None))  # which holds this frame, and would close a cycle
        return results

    def run(self, batch_format: BatchFormat = _PLAIN_FORMAT) -> Finished:
        """All the samples as one batch, on this thread. Raises BadSample."""
        return only_batch(run_here(self.batches([0, len(self._draws.positions)], batch_format)))

    def _first_stage(
        self, bounds: Sequence[int], batch_format: BatchFormat, around_chunk: AroundChunk | None
    ) -> Phases[list[Finished | BadSample]]:
        if self.first:
            return (yield from self.first.batches(bounds, batch_format, around_chunk))
        results: list[Finished | BadSample] = []
        for first, end in pairwise(bounds):
            fields = {name: slice_rows(column, first, end) for name, column in self._columns.items()}
            results.append(Finished(fields, None, None))
        return results

    def _all_stages(
        self, samples: range, batch_format: BatchFormat, around_chunk: AroundChunk | None
    ) -> Phases[Finished]:
        lineage = self._after_first.part(samples.start, samples.stop)
        later = LaterStages(self._program, lineage, batch_format, self._options)
        bounds = self._after_first.rows_for([samples.start, samples.stop])
        first_format = later.begin(self.first, bounds)
        results = yield from self._first_stage(bounds, first_format, around_chunk)
        return (yield from later.finish(results, around_chunk))
