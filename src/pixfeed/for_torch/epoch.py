"""The iterator over a DataLoader."""

import itertools
from collections import deque
from collections.abc import Iterator, Sized
from typing import Any

from pixfeed.for_torch.batch_maker import BatchMaker
from pixfeed.steps.randomness import next_seed

_WATCHED_EVERY = 8  # samples, or every batch if that is larger. A look takes as long as a few tiny images


class Epoch:
    """Like torch's, it has a length, and after a batch's error it carries on with the next batch."""

    def __init__(self, maker: BatchMaker, sampler: Sized, all_keys: Iterator[Any], seed: int, epoch: int) -> None:
        self._maker = maker
        self._sampler = sampler
        self._all_keys = all_keys
        self._seed = seed
        self._epoch = epoch
        self._undelivered: deque[Any] = deque()  # what has been read from the sampler
        self._is_watched = not maker.settings.workers.count and maker.settings.is_batched
        self._unwatched = 0  # samples, since the transforms were last looked at
        self._batches = self._start()

    def _start(self) -> Iterator[Any]:
        """Nothing here refers back to this object, so that dropping it ends the workers at once."""
        all_keys = itertools.chain(list(self._undelivered), _noted(self._all_keys, self._undelivered))
        return self._maker.batches(all_keys, self._seed, self._epoch)

    def __iter__(self) -> "Epoch":
        return self

    def _start_again(self) -> None:
        self._seed = next_seed(self._seed)  # since the samples will be numbered from 0 again
        self._batches = self._start()

    def __next__(self) -> Any:
        if self._unwatched >= _WATCHED_EVERY:  # with no workers, torch's next batch would show a new transform
            self._unwatched = 0
            if self._maker.has_new_route():
                self._start_again()
        try:
            batch = next(self._batches)
        except Exception:
            if self._undelivered:  # or else it has ended, or the sampler has failed
                self._undelivered.popleft()
                self._start_again()
            raise
        keys = self._undelivered.popleft()
        if self._is_watched:
            self._unwatched += len(keys)
        return batch

    def __len__(self) -> int:
        return len(self._sampler)


def _noted(all_keys: Iterator[Any], notes: deque[Any]) -> Iterator[Any]:
    for keys in all_keys:
        notes.append(keys)
        yield keys
