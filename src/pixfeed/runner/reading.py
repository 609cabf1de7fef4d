"""Start a job from a source's samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.deciding import HasImages, decided
from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.given_images import located
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InParts, Stored
from pixfeed.plan.primitives import Images
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.planned_stage import Finished
from pixfeed.runner.program import Program
from pixfeed.support.columns import Column
from pixfeed.support.phases import run_here
from pixfeed.workers.base import HERE
from pixfeed.workers.calls import Calls


class Readable(HasImages, Protocol):
    """All that the runner asks of a source. Sources stand above it, since `source[i]` runs a job."""

    hidden_fields: tuple[str, ...]

    @property
    def field_names(self) -> tuple[str, ...]: ...

    @property
    def decoding(self) -> Decoding: ...

    def name(self, index: int) -> str: ...

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]: ...


def read_columns(
    source: Readable, indices: NDArray[np.int64], program: Program, inputs: Inputs | None
) -> dict[str, Column]:
    """The fields that go into a program's first stage. A sample's index is its id, unless it has one of its own."""
    columns: dict[str, Column] = {
        name: indices.copy() for name in ("index", "image_id") if name in program.first_wanted
    }
    if "name" in program.first_wanted and "name" not in program.available:
        columns["name"] = [source.name(index) for index in indices.tolist()]
    if not inputs:
        return columns | source.fields(program.first_needs, indices, None)
    return columns | source.fields([*program.first_needs, *source.hidden_fields], indices, inputs.images)


class Originals(NamedTuple):
    """Samples as their source holds them."""

    stored: Stored
    inputs: Inputs
    columns: dict[str, Column]


def read_originals(source: Readable, indices: NDArray[np.int64]) -> Originals:
    """These samples' images, not yet decoded, and all their fields. Raises BadSample."""
    names = source.field_names
    fetch = source.fetch_step
    decoding = decided(source, source.decoding)
    if fetch is None:
        stored = source.locate(indices)
        inputs = Inputs(stored, decoding)
        return Originals(stored, inputs, source.fields(names, indices, inputs.images))
    calls = Calls(fetch.function, indices.tolist(), indices.tolist())
    samples = run_here(HERE.call_each(calls, range(len(indices)), "", lambda error: error))
    # Each by itself, so that a file among arrays stays a file.
    stored = InParts([(np.array([row]), located([sample["image"]], decoding)) for row, sample in enumerate(samples)])
    return Originals(stored, Inputs(stored, decoding), {name: [sample[name] for sample in samples] for name in names})


def run_on_source(source: Readable, index: int, program: Program, decoding: Decoding) -> dict[str, Any]:
    """The wanted fields of one of a source's samples, with the draws of seed 0. Raises BadSample."""
    indices = np.array([index])
    inputs = Inputs(source.locate(indices), decoding) if program.needs_images else None
    columns = read_columns(source, indices, program, inputs)
    job = Job(program, inputs, columns, Draws(0, 0, np.zeros(1, np.int64)), JobOptions(decoding, is_single=True))
    return only_sample(job.run())


def only_sample(batch: Finished) -> dict[str, Any]:
    """The fields of a batch of one sample, without the batch's axis."""
    sample = {}
    for name, values in batch.fields.items():
        is_by_sample = batch.stage is None or batch.stage.is_by_sample(name)
        sample[name] = values[0] if is_by_sample else [view[0] for view in values]
    return sample
