"""From whatever a user gives as a source to one."""

import os
from typing import Any

from pixfeed.sources.base import Source
from pixfeed.sources.datasets.dataset import Dataset
from pixfeed.sources.opening import open
from pixfeed.sources.pose.each_person import source_for
from pixfeed.sources.source_steps import steps_on
from pixfeed.sources.streams.stream import NO_RANDOM_ACCESS, Stream
from pixfeed.steps.base import Step
from pixfeed.workers.processes import WorkerOptions


def as_source(data: Any, workers: WorkerOptions | None = None) -> tuple[Source, Dataset | None]:
    """A source for what a user gives as one: a source, a path, or another library's data set.

    For the last, the second result is the wrapper that follows that data set's changes and holds its transform.
    Its code is looked at in `workers`.
    """
    if isinstance(data, Source):
        return data, None
    if isinstance(data, Stream):
        raise TypeError(NO_RANDOM_ACCESS)
    if isinstance(data, str | os.PathLike):
        return open(data), None
    type_name = type(data).__name__
    if hasattr(data, "__array__"):
        raise TypeError(f"source must be a path or a data set, not a bare {type_name}. Wrap arrays in pf.Arrays")
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        raise TypeError(f"source must be a path or a data set, not a {type_name} of paths. Wrap those in pf.Files")
    if isinstance(data, bytes) or not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise TypeError(f"source must be a path, or a data set with __len__ and __getitem__, not a {type_name}")
    dataset = Dataset(data, workers)
    return dataset.source, dataset


def with_steps(data: Any, steps: Any) -> tuple[Source, tuple[Step, ...]]:
    """The source for `data`, and the steps to run on it: the user's, checked, or the transform that it carries."""
    source, dataset = as_source(data)
    checked = steps_for(source, dataset, steps)
    return source_for(source, checked, may_renumber=True), checked


def steps_for(source: Source, dataset: Dataset | None, given: Any) -> tuple[Step, ...]:
    """The steps that a user has given, checked, after those for any transform that the source leaves out."""
    if dataset is not None:
        return dataset.steps_with(given)
    return steps_on(source, given, source.image_form or ("array" if source.in_memory else None))
