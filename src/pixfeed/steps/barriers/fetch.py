"""The barrier that stands first when Python code gives the samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.support.phases import Phases


@dataclass(frozen=True)
class Fetch(Barrier):
    """Turn a batch of bare indices into samples, by `function(index)`. A sample's own fields overrule the batch's."""

    function: Callable[[int], dict[str, Any]]
    needs_workers: bool = True  # or else the function is safe on any thread

    runs_user_code = True

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        return (self.function,) if self.needs_workers else ()

    def run(self, batch: Batch) -> Phases[None]:
        indices = batch.fields["index"].tolist()
        if self.needs_workers:
            samples = yield from batch.call_each(self.function, indices)
        else:
            samples = yield from batch.for_each(lambda row: self.function(indices[row]))
        for name, column in batch.fields.items():
            values = column if isinstance(column, list) else column.tolist()
            for sample, value in zip(samples, values, strict=True):
                sample.setdefault(name, value)
        batch.take_samples(samples)
