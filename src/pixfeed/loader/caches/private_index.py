"""Keep JPEG seek indexes between passes, within a budget."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.jpeg.decoder import INDEX_HIT, INDEX_STALE, INDEX_WRITTEN

_SLAB = 32 << 20  # records kept in small pieces would break up the heap; untouched pages cost nothing


class IndexCache:
    """A thread writes records into a block of its own and publishes them afterwards, so reading needs no lock."""

    def __init__(self, samples: int, budget: int) -> None:
        self._addresses = np.zeros(samples if budget >= 12 * samples else 0, np.int64)
        self._sizes = np.zeros(len(self._addresses), np.int32)  # a file that has changed may ask for more
        self._slabs: list[NDArray[np.uint8]] = []
        self._left = 0  # in the last slab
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
                self._sizes[samples[written]] = sizes[written]
                self._addresses[samples[written]] = fresh[written] - block.ctypes.data + self._kept(block)
            else:
                self.used -= len(block)
            self._addresses[samples[outcome == INDEX_STALE]] = 0
            self.hits += int(np.count_nonzero(outcome == INDEX_HIT))
            self.reads += int(np.count_nonzero(slots["size"]))

    def _kept(self, block: NDArray[np.uint8]) -> int:
        """The address of a copy."""
        if len(block) > self._left:
            self._left = max(len(block), min(_SLAB, self.budget))
            self._slabs.append(np.empty(self._left, np.uint8))
        place = self._slabs[-1][-self._left :]
        place[: len(block)], self._left = block, self._left - len(block)
        return place.ctypes.data
