"""One cache of seek indexes for all of a machine's ranks, in a file of the user's cache folder.

The file is a table with the offset of each sample's record, and then the records. Writers append under a lock that dies
with them, and write an offset last. Readers take no lock, since the decoder checks every record before use. They copy
records out and do not map the file, so it may be damaged, cut short or deleted at any time.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.records import INDEX_HIT, INDEX_WRITTEN, IndexSlot
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Ints, Pointer, address, cast, local_words
from pixfeed.sources.base import Source
from pixfeed.support.addresses import address_of
from pixfeed.system.cache_files import cache_folder, evict, free_disk_bytes, locked, open_cache_file
from pixfeed.system.libc import file_size, read_file, write_file

OFFSET_BYTES = 8  # for each sample, in the table
_PREFIX = "seek-index-"
_VERSION = 2
_DIGEST_LENGTH = 24  # characters of the source's digest, in the file's name
_DISK_SHARE = 4  # the file grows by at most one part in so many of the disk's free space


@routine
def _read_records(file: int, slots: Pointer[IndexSlot], samples: Ints, count: int) -> int:
    """Copy each record that the file has into its slot's memory for a fresh one, and make that the known one."""
    offset = local_words()
    for number in range(count):
        slot = slots[number]
        offset[0] = 0
        if address(slot.fresh):
            read_file(file, cast(offset, np.uint8), OFFSET_BYTES, OFFSET_BYTES * samples[number])
        if offset[0] > 0 and read_file(file, slot.fresh, slot.size, offset[0]) > 0:  # it may not fill its slot
            slot.known = slot.fresh
    return 0


@routine
def _append_records(file: int, slots: Pointer[IndexSlot], samples: Ints, count: int, start: int, budget: int) -> int:
    """Add the records that the decoder wrote, as far as the budget and the disk go. Records begin at `start`."""
    end = local_words()  # in memory, so that it can be written to the table
    end[0] = max(file_size(file), start)
    for number in range(count):
        slot = slots[number]
        is_wanted = slot.outcome == INDEX_WRITTEN and end[0] + slot.size <= budget
        if is_wanted and write_file(file, slot.fresh, slot.size, end[0]):
            write_file(file, cast(end, np.uint8), OFFSET_BYTES, OFFSET_BYTES * samples[number])
            end[0] += slot.size
    return 0


class SharedIndex:
    """Does the job of an `IndexCache`, in the file that every process finds for the same source.

    Making it raises OSError where the cache folder cannot be written, or its file system has no locks.

    Args:
        source: the data set, whose digest names the file.
        budget: the most bytes that the file may have. The files of other sources are cut down to one such budget.
    """

    def __init__(self, source: Source, budget: int) -> None:
        folder = cache_folder()
        digest = source.digest(before=f"{len(source)} {source.name(0)}".encode(errors="replace"))
        self.place = folder / f"{_PREFIX}{_VERSION}-{digest[:_DIGEST_LENGTH]}"
        if not self.place.exists():
            folder.mkdir(parents=True, exist_ok=True)
            evict(folder, f"{_PREFIX}*", budget)
        self._file = open_cache_file(self.place)
        with locked(self._file):  # only to find out whether there are locks here
            pass
        self._thread_lock = threading.Lock()
        self._table_bytes = OFFSET_BYTES * (len(source) + source.numbered_files)
        self.budget = min(budget, self.used + free_disk_bytes(folder) // _DISK_SHARE)
        self.hits = 0
        self.reads = 0

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            os.close(self._file)

    @property
    def used(self) -> int:
        """The length of the file."""
        return os.fstat(self._file).st_size

    @contextmanager
    def lent_to(self, slots: NDArray[np.void], samples: NDArray[np.int64]) -> Iterator[None]:
        """Fill these samples' IndexSlots for the decoder, and afterwards publish what it wrote."""
        sizes = np.where(slots["known"] == 0, slots["size"], 0)  # a pack's samples come with their records
        ends = sizes.cumsum()
        records = np.empty(int(ends[-1]), np.uint8)
        slots["fresh"] = np.where(sizes > 0, address_of(records) + ends - sizes, 0)
        adjacent_slots = slots.copy()  # as the routines need them
        _read_records(self._file, adjacent_slots, samples, len(samples))
        slots["known"] = adjacent_slots["known"]
        yield
        if (slots["outcome"] == INDEX_WRITTEN).any():
            with suppress(OSError), self._thread_lock, locked(self._file):  # a lock that fails only stops the adding
                _append_records(self._file, slots.copy(), samples, len(samples), self._table_bytes, self.budget)
        with self._thread_lock:
            self.hits += int(np.count_nonzero(slots["outcome"] == INDEX_HIT))
            self.reads += int(np.count_nonzero(slots["size"]))
