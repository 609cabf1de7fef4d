"""What a barrier is, and the batch that it is handed."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.draws import LARGEST_SEED
from pixfeed.support.phases import Phases, Result, for_each
from pixfeed.workers.base import Workers
from pixfeed.workers.calls import Calls

if TYPE_CHECKING:
    from pixfeed.backends.cuda.device import Device
    from pixfeed.fields.names import Fields
    from pixfeed.fields.schema import Schema
    from pixfeed.steps.randomness import Rng

_PIECES_PER_THREAD = 4  # for Python code, whose cost is unknown


@dataclass
class Batch:
    """A batch at a barrier, which replaces its `fields` and may add to its `schema`."""

    fields: Fields
    schema: Schema
    samples: range  # their numbers, for errors
    place: str  # of the barrier among the steps, for errors
    rng: Rng  # the barrier's, with a row for each sample
    # Runs a step that fuses on these rows of the batch, in their order, and gives the results as lists.
    apply: Callable[[Step, NDArray[np.int64]], Phases[Fields]]
    channels_first: bool
    device: Device | None
    threads: int
    workers: Workers
    named: Callable[[BadSample], Exception]  # gives an error the name of its sample
    finds_all_errors: bool  # or else users' code stops at its first
    keeps_lists: bool  # whether values from users' code stay as they are, and are not stacked
    asked_for: Collection[str]  # the fields that the user named, if any
    expected: Collection[str]  # the fields that the source says that it has
    withheld: Collection[str]  # those of them that were not made, since they are costly and nothing has asked for them
    rows: list[int]  # that the barrier applies to: all, unless it stands inside a choice
    is_last: bool  # whether no step follows
    is_finished: bool = False  # a barrier that is the last sets this if what it leaves is to be handed over as it is

    @property
    def photos(self) -> list[str]:
        """The names of the other fields that take every step as the image does."""
        return [name for name in self.fields if name != "image" and self.schema.kind(name) is self.schema.image_kind]

    def error(self, cause: str, row: int = 0) -> BadSample:
        """An error to raise for the sample in this row. What is wrong with every row is reported for the first."""
        return BadSample(self.samples[row], f"{self.place}: {cause}")

    def for_each(self, function: Callable[[int], Result], context: str = "") -> Phases[list[Result]]:
        """Call a function with each row, on all threads. What it raises is that sample's error, after `context`."""
        return for_each(function, self.samples, _PIECES_PER_THREAD * self.threads, context, self.finds_all_errors)

    def call_each(
        self, function: Callable[[Any], Any], arguments: Sequence[Any], combine: Callable[[Any], Any] | None = None
    ) -> Phases[list[Any]]:
        """Call one of the barrier's `user_functions` with an argument for each of the `rows`, in the workers.

        The global generators are seeded for each row, and in the same way if it is called again. With `combine`, the
        one result is what that makes of them all.
        """
        calls = Calls(function, arguments, seeds_from(copy.copy(self.rng), self.rows), combine, self.finds_all_errors)
        samples = [self.samples[row] for row in self.rows]
        return self.workers.call_each(calls, samples, f"{self.place}: " if self.place else "", self.named)

    def call_once(self, function: Callable[[Any], Any], argument: Any) -> Phases[Any]:
        """Like `call_each`, but one call for the whole batch, with the seed that `combine` would have."""
        calls = Calls(function, [argument], seeds_from(copy.copy(self.rng), []))
        [result] = yield from self.workers.call_each(calls, self.samples[:1], "", self.named)
        return result

    def take_samples(self, dicts: list[dict[str, Any]], listed: Collection[str] = ()) -> None:
        """Carry on with these samples. Plain values are stacked, but for the fields that stay `listed`."""
        from pixfeed.fields.samples import as_fields, with_plain_values_stacked  # not at the top: it loads Numba

        expected = [name for name in self.expected if name not in self.withheld]
        self.fields, self.schema = as_fields(dicts, self.samples, self.schema, expected)
        if not self.keeps_lists:
            self.fields = with_plain_values_stacked(self.fields, self.schema, listed)


class Barrier(Step):
    """A step that needs finished pixels: the steps before it run first, and those after it are planned afterwards."""

    # Whether it changes the batch's stacked arrays where they lie, on any device. Otherwise it gets lists, on the host.
    works_in_place: ClassVar[bool] = False
    runs_user_code: ClassVar[bool] = False  # which may read, add and remove any field
    mixes_samples: ClassVar[bool] = False  # so that what it makes of one depends on the others in its batch
    goes_anywhere: ClassVar[bool] = False  # whether it takes each image alone, and so may stand in a choice or a view

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        """What it gives to `Batch.call_each`. Workers are started with these, and know them by identity."""
        return ()

    @property
    def notes(self) -> list[str]:
        """What `explain` says about it."""
        return []

    def draw(self, rng: Rng, images: Images) -> Sequence[Primitive]:
        return []

    @abstractmethod
    def run(self, batch: Batch) -> Phases[None]:
        """Change the batch. Raises BadSample."""


def seeds_from(rng: Rng, rows: Any) -> list[int]:
    """Draw the seeds for `Calls`: one for each of these rows, and one for the batch."""
    seeds = rng.uniforms(2, 0, LARGEST_SEED).astype(np.int64)
    return [*seeds[rows, 0].tolist(), int(seeds[0, 1])]


def barriers_in(steps: Sequence[Step]) -> list[Barrier]:
    """Those that other steps hold count too."""
    return [step for step in every_step(steps) if isinstance(step, Barrier)]
