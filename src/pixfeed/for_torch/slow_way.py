"""Make batches as torch does, by the data set's own code. Only the seeding, the workers and any Compose are ours."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pixfeed.for_torch.collating import Collate, collated_in_worker
from pixfeed.runner.drawing import Draws
from pixfeed.sources.datasets.composes import WithFusedComposes
from pixfeed.sources.datasets.face import unwrapped
from pixfeed.sources.datasets.listed import is_torchs
from pixfeed.steps.barriers.base import Barrier, Batch, seeds_from
from pixfeed.steps.randomness import FETCHING, Rng
from pixfeed.support.global_generators import Mark
from pixfeed.support.phases import Phases
from pixfeed.workers.base import Workers
from pixfeed.workers.calls import Calls


def fetches_batches(dataset: Any) -> bool:
    """Tell whether torch would ask a data set for a whole batch's items at once, and that could make a difference."""
    dataset = unwrapped(dataset)
    if is_torchs(dataset, "Subset") and type(dataset).__getitems__.__module__.startswith("torch."):
        return fetches_batches(dataset.dataset)
    return callable(getattr(dataset, "__getitems__", None))


def note_sample(error: BaseException, dataset: Any, key: Any) -> BaseException:
    """Add to an error which sample it is from."""
    error.add_note(f"It was raised for {type(dataset).__name__}[{key!r:.200}], or for the batch that starts with it.")
    return error


class SlowWay:
    """A data set's own batches. Unless it `is_batched`, each key gives a batch, and `collate_fn` only converts it."""

    def __init__(self, dataset: Any, collate_fn: Collate, is_batched: bool) -> None:
        self._dataset = dataset
        self.composes = WithFusedComposes(dataset)
        self._is_batched = is_batched
        self._collate_fn = collate_fn
        self._is_one_call = not is_batched or fetches_batches(dataset)
        self.functions = (self._fetch, self._collate)  # for workers, which know them by identity
        self._is_random = False  # once its code has drawn from a global generator in this process
        self._has_begun = False

    def _fetch(self, key: Any) -> Any:
        dataset = self.composes.twin
        return dataset.__getitems__(key) if self._is_batched and self._is_one_call else dataset[key]

    def _collate(self, results: list[Any]) -> Any:
        return collated_in_worker(self._collate_fn, results[0] if self._is_one_call else results)

    def arguments(self, keys: Any) -> list[Any]:
        """Return what the first of the `functions` is to be called with, for what a batch sampler has given."""
        return [keys] if self._is_one_call else list(keys)

    def batches(
        self, all_keys: Iterable[Any], draws: Callable[[int], Draws], workers: Workers, hand_over: Collate, ahead: int
    ) -> Iterator[Any]:
        """Yield the batch for each of a sampler's results, with so many in the making. `draws` numbers the samples."""
        if not workers.count:
            for keys in all_keys:
                yield self._made_here(keys, draws, workers, hand_over)
            return

        makers = (self._maker(keys, draws, workers, hand_over) for keys in all_keys)
        cancelled = threading.Event()
        start = partial(workers.submit, cancelled=cancelled)
        started: deque[Future[Any]] = deque(map(start, itertools.islice(makers, ahead)))
        try:
            while started:
                started.extend(map(start, itertools.islice(makers, 1)))
                yield workers.wait_for(started.popleft())
        finally:
            cancelled.set()
            for future in started:
                future.cancel()

    def _made_here(self, keys: Any, draws: Callable[[int], Draws], workers: Workers, hand_over: Collate) -> Any:
        """Seeding takes longer than a simple item does. So it is left out for as long as the code draws nothing."""
        made = None if self._is_random else self._unseeded(self.arguments(keys))
        if made is None:
            self._is_random = True
            return self._maker(keys, draws, workers, hand_over)()
        draws(self._count_of(keys))
        return hand_over(made[0])

    def _unseeded(self, arguments: list[Any]) -> tuple[Any] | None:
        """Return the batch, unless it has drawn from a global generator. Those are then put back."""
        mark = Mark()
        is_first = not self._has_begun
        self._has_begun = True
        results = []
        try:
            for argument in arguments:
                results.append(self._fetch(argument))
                if is_first and mark.rewind_if_moved():  # which most random code shows at once
                    return None
                is_first = False
            batch = self._collate(results)
        except Exception as error:
            if mark.rewind_if_moved():
                return None
            note_sample(error, self._dataset, arguments[len(results) % len(arguments)] if arguments else None)
            raise
        return None if mark.rewind_if_moved() else (batch,)

    def _count_of(self, keys: Any) -> int:
        return max(len(keys), 1) if self._is_batched else 1

    def _maker(
        self, keys: Any, draws: Callable[[int], Draws], workers: Workers, hand_over: Collate
    ) -> Callable[[], Any]:
        arguments = self.arguments(keys)
        seed, pass_number, positions = draws(self._count_of(keys))
        seeds = seeds_from(Rng(seed, pass_number, FETCHING, positions), np.arange(len(arguments)))
        fetch, collate = self.functions
        return lambda: hand_over(self._made(Calls(fetch, arguments, seeds, collate), workers))

    def _made(self, calls: Calls, workers: Workers) -> Any:
        def blame(number: int, cause: str) -> Exception:
            return RuntimeError(f"{type(self._dataset).__name__}[{calls.arguments[number]!r:.200}]: {cause}")

        results, errors = workers.make(calls, blame)
        for number in list(errors):
            raise note_sample(errors.pop(number), self._dataset, calls.arguments[number])
        return results[0]


@dataclass(frozen=True)
class OwnBatch(Barrier):
    """Makes a batch of bare indices the slow way, when the short cut has failed for it."""

    slow_way: SlowWay
    hand_over: Collate

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        return self.slow_way.functions

    def run(self, batch: Batch) -> Phases[None]:
        arguments = self.slow_way.arguments(batch.fields["index"].tolist())
        batch.rows = batch.rows[: len(arguments)]
        fetch, collate = self.user_functions
        [collated] = yield from batch.call_each(fetch, arguments, collate)
        batch.fields = {"batch": self.hand_over(collated)}
