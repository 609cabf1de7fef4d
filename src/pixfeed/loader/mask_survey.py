"""Decide once for a source what its masks are padded with."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.errors import BadSample
from pixfeed.fields.mask_fill import fill_for
from pixfeed.fields.schema import Schema
from pixfeed.runner.program import Program
from pixfeed.runner.reading import run_on_source
from pixfeed.sources.base import Source
from pixfeed.steps.barriers.base import Barrier, barriers_in
from pixfeed.steps.base import Step
from pixfeed.workers.processes import WorkerOptions, apart

_LOOKED_AT = 64


class MaskSurvey:
    """Looks at masks from all over a source, when a fill is first needed.

    A `Map` may turn class numbers into a binary mask, or the reverse, so the masks after each one are surveyed anew.
    """

    def __init__(self, source: Source, steps: Sequence[Step], schema: Schema, decoding: Decoding) -> None:
        self._source = source
        self._steps = [step for step in steps if not any(barrier.mixes_samples for barrier in barriers_in([step]))]
        are_maps = [isinstance(step, Barrier) and step.runs_user_code for step in self._steps]
        self._ends = [0, *(number + 1 for number, is_map in enumerate(are_maps) if is_map)]  # of the steps up to each
        self._schema = replace(schema, mask_fill=0, class_count=0)
        self._decoding = decoding
        self._fills: dict[tuple[str, int], int] = {}

    def fill(self, name: str, maps_passed: int) -> int:
        """For the field `name`, as it is after so many Maps."""
        if (name, maps_passed) not in self._fills:
            self._fills[name, maps_passed] = fill_for(self._masks(name, maps_passed))
        return self._fills[name, maps_passed]

    def finish_apart(self, workers: WorkerOptions) -> None:
        """Look at a data set's masks now. A thread could not run its code without upsetting the global generators."""
        source = self._source
        names = [name for name in source.field_names if self._schema.kind(name).name == "mask"]
        if names and source.fetch_step and source.fetch_step.needs_workers:
            self._fills = apart(partial(self._all_fills, names), workers)

    def _all_fills(self, names: list[str]) -> dict[tuple[str, int], int]:
        return {(name, count): self.fill(name, count) for name in names for count in range(len(self._ends))}

    def _masks(self, name: str, maps_passed: int) -> Iterator[NDArray[Any]]:
        source = self._source
        steps = self._steps[: self._ends[maps_passed]]
        program = Program(steps, self._schema, (name,), source.field_names, fetch=source.fetch_step)
        program.make_costly_fields()
        for index in np.unique(np.linspace(0, len(source) - 1, _LOOKED_AT).astype(np.int64)).tolist():
            with suppress(BadSample, KeyError):  # a bad sample is reported when its turn comes
                yield run_on_source(source, index, program, self._decoding)[name]
