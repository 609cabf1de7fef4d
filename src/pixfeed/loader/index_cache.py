"""Keep JPEG seek indexes between passes, within a budget."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from pixfeed.jpeg.decoder import INDEX_HIT, INDEX_STALE, INDEX_WRITTEN


class IndexCache:
    """A thread writes records into a block of its own and publishes them afterwards, so reading needs no lock."""

    def __init__(self, samples: int, budget: int) -> None:
        self._addresses = np.zeros(samples if budget >= 12 * samples else 0, np.int64)
        self._sizes = np.zeros(len(self._addresses), np.int32)  # a file that has changed may ask for more
        self._blocks: list[NDArray[np.uint8]] = []
        self._lock = threading.Lock()
        self.budget, self.used = budget, self._addresses.nbytes + self._sizes.nbytes
        self.hits = self.reads = 0

    @contextmanager
    def lent_to(self, slots: NDArray[np.void], samples: NDArray[np.int64]) -> Iterator[None]:
        """Fill these samples' IndexSlots for the decoder, and afterwards keep what it wrote."""
        if not len(self._addresses):
            yield
            return
        has_own = slots["known"] != 0  # as a pack's samples do
        slots["known"] = known = np.where(has_own, slots["known"], self._addresses[samples])
        slots["size"] = np.where(has_own | (known == 0), slots["size"], np.minimum(slots["size"], self._sizes[samples]))
        sizes = np.where(known == 0, slots["size"], 0)
        ends = sizes.cumsum()
        with self._lock:
            granted = (sizes > 0) & (ends <= self.budget - self.used)
            block = np.empty(int(ends[granted].max(initial=0)), np.uint8)
            self.used += len(block)
        slots["fresh"] = fresh = np.where(granted, block.ctypes.data + ends - sizes, 0)
        yield
        outcome = slots["outcome"]
        written = outcome == INDEX_WRITTEN
        with self._lock:
            if written.any():
                self._blocks.append(block)
                self._sizes[samples[written]], self._addresses[samples[written]] = sizes[written], fresh[written]
            else:
                self.used -= len(block)
            self._addresses[samples[outcome == INDEX_STALE]] = 0
            self.hits += int(np.count_nonzero(outcome == INDEX_HIT))
            self.reads += int(np.count_nonzero(slots["size"]))
