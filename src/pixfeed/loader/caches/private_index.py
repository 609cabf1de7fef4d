"""Keep seek indexes between passes, within a budget, in this process's memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.records import INDEX_HIT, INDEX_STALE, INDEX_WRITTEN
from pixfeed.support.addresses import address_of

_SLAB = 32 << 20  # records kept in small pieces would break up the heap; untouched pages cost nothing
_BYTES_PER_SAMPLE = 12  # for its record's address and size


def _without_gaps(block: NDArray[np.uint8], starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Some records in a block, end to end. A record may be smaller than the memory that it was offered."""
    if sizes.sum() == len(block):
        return block
    return np.concatenate([block[start:end] for start, end in zip(starts, starts + sizes, strict=True)])


class IndexCache:
    """Keeps the record of each sample's seek index, until the budget is spent.

    A thread has the decoder write records into a block of its own, and publishes them afterwards, so reading needs no
    lock.

    Args:
        samples: the length of the source.
        budget: in bytes, the table of addresses included.
    """

    def __init__(self, samples: int, budget: int) -> None:
        table_fits = budget >= _BYTES_PER_SAMPLE * samples
        self._addresses = np.zeros(samples if table_fits else 0, np.int64)
        self._sizes = np.zeros(len(self._addresses), np.int32)
        self._slabs: list[NDArray[np.uint8]] = []
        self._free_bytes = 0  # at the end of the last slab
        self._lock = threading.Lock()
        self.budget = budget
        self.used = self._addresses.nbytes + self._sizes.nbytes
        self.hits = 0
        self.reads = 0

    @contextmanager
    def lent_to(self, slots: NDArray[np.void], samples: NDArray[np.int64]) -> Iterator[None]:
        """Fill these samples' IndexSlots for the decoder, and afterwards keep what it wrote."""
        if not len(self._addresses):
            yield
            return
        self._offer_known_records(slots, samples)
        block = self._offer_fresh_memory(slots)
        yield
        self._publish(slots, samples, block)

    def _offer_known_records(self, slots: NDArray[np.void], samples: NDArray[np.int64]) -> None:
        """Point the slots at the records that are kept, except where a sample has come with one from its pack."""
        addresses = self._addresses[samples]
        is_kept = (addresses != 0) & (slots["known"] == 0)
        np.copyto(slots["known"], addresses, where=is_kept)
        # A file that has changed may ask for more bytes than its old record has.
        np.minimum(slots["size"], self._sizes[samples], out=slots["size"], where=is_kept)

    def _offer_fresh_memory(self, slots: NDArray[np.void]) -> NDArray[np.uint8]:
        """Give the slots that have no record memory for one, as far as the budget goes. Returns all that memory."""
        sizes = np.where(slots["known"] == 0, slots["size"], 0)
        ends = sizes.cumsum()
        with self._lock:
            granted = (sizes > 0) & (ends <= self.budget - self.used)
            block = np.empty(int(ends[granted].max(initial=0)), np.uint8)
            self.used += len(block)
        slots["fresh"] = np.where(granted, address_of(block) + ends - sizes, 0)
        return block

    def _publish(self, slots: NDArray[np.void], samples: NDArray[np.int64], block: NDArray[np.uint8]) -> None:
        """Keep the records that the decoder wrote into the block, and forget those that it found stale."""
        outcomes = slots["outcome"]
        written = outcomes == INDEX_WRITTEN
        with self._lock:
            self.used -= len(block)
            if written.any():
                sizes = slots["size"][written]
                records = _without_gaps(block, slots["fresh"][written] - address_of(block), sizes)
                self.used += len(records)
                self._sizes[samples[written]] = sizes  # first, since readers go by the address
                self._addresses[samples[written]] = self._copy_to_slab(records) + sizes.cumsum() - sizes
            self._addresses[samples[outcomes == INDEX_STALE]] = 0
            self.hits += int(np.count_nonzero(outcomes == INDEX_HIT))
            self.reads += int(np.count_nonzero(slots["size"]))

    def _copy_to_slab(self, block: NDArray[np.uint8]) -> int:
        """Returns the address of the copy."""
        if len(block) > self._free_bytes:
            self._free_bytes = max(len(block), min(_SLAB, self.budget))
            self._slabs.append(np.empty(self._free_bytes, np.uint8))
        free_part = self._slabs[-1][-self._free_bytes :]
        free_part[: len(block)] = block
        self._free_bytes -= len(block)
        return address_of(free_part)
