"""One seek index for all of a machine's ranks, in a file of the user's cache folder.

The file is a table with the offset of each sample's record, and then the records. Writers append under a lock that dies
with them, and write an offset last. Readers take no lock, since the decoder checks every record before use. They copy
records out and do not map the file, so it may be damaged, cut short or deleted at any time.
"""

import fcntl
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.jpeg.decoder import INDEX_HIT, INDEX_WRITTEN, IndexSlot
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Ints, Pointer, address, cast, local_words
from pixfeed.sources.base import Source
from pixfeed.system.libc import file_size, read_file, write_file

_PREFIX = "seek-index-"
_VERSION = 2
_OFFSET_BYTES = 8


@routine
def _read_records(file: int, slots: Pointer[IndexSlot], samples: Ints, count: int) -> int:
    """Copy each record that the file has into its slot's room for a fresh one, and make that the known one."""
    offset = local_words()
    for number in range(count):
        slot = slots[number]
        offset[0] = 0
        if address(slot.fresh):
            read_file(file, cast(offset, np.uint8), _OFFSET_BYTES, _OFFSET_BYTES * samples[number])
        if offset[0] > 0 and read_file(file, slot.fresh, slot.size, offset[0]) == slot.size:
            slot.known = slot.fresh
    return 0


@routine
def _append_records(file: int, slots: Pointer[IndexSlot], samples: Ints, count: int, start: int, budget: int) -> int:
    """Add the records that the decoder wrote, as far as the budget and the disk go. Records begin at `start`."""
    end = local_words()
    end[0] = max(file_size(file), start)
    for number in range(count):
        slot = slots[number]
        is_wanted = slot.outcome == INDEX_WRITTEN and end[0] + slot.size <= budget
        if is_wanted and write_file(file, slot.fresh, slot.size, end[0]):
            write_file(file, cast(end, np.uint8), _OFFSET_BYTES, _OFFSET_BYTES * samples[number])
            end[0] += slot.size
    return 0


def _evict(folder: Path, budget: int) -> None:
    """Remove the least recently opened indexes, until the rest take no more of the disk than one budget."""
    with suppress(FileNotFoundError):  # another rank is doing the same
        statuses = {file: file.stat() for file in folder.glob(f"{_PREFIX}*")}
        for file in sorted(statuses, key=lambda file: -statuses[file].st_mtime):
            budget -= 512 * statuses[file].st_blocks
            if budget < 0:
                file.unlink()


class SharedIndex:
    """Making it raises OSError where the cache folder cannot be written, or its file system has no locks."""

    def __init__(self, source: Source, budget: int) -> None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pixfeed")
        name = source.digest(before=f"{len(source)} {source.name(0)}".encode(errors="replace"))[:24]
        self.place = folder / f"{_PREFIX}{_VERSION}-{name}"
        if not self.place.exists():
            folder.mkdir(parents=True, exist_ok=True)
            _evict(folder, budget)
        self._file = os.open(self.place, os.O_RDWR | os.O_CREAT, 0o600)
        os.utime(self._file)
        self._lock = threading.Lock()
        with self._locked():  # only to find out whether there are locks here
            pass
        self._table_bytes = _OFFSET_BYTES * len(source)
        self.budget = min(budget, self.used + shutil.disk_usage(folder).free // 4)
        self.hits = 0
        self.reads = 0

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            os.close(self._file)

    @property
    def used(self) -> int:
        return os.fstat(self._file).st_size

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:  # flock does not keep out the threads of one process
            fcntl.flock(self._file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._file, fcntl.LOCK_UN)

    @contextmanager
    def lent_to(self, slots: NDArray[np.void], samples: NDArray[np.int64]) -> Iterator[None]:
        """Fill these samples' IndexSlots for the decoder, and afterwards publish what it wrote."""
        sizes = np.where(slots["known"] == 0, slots["size"], 0)  # a pack's samples have their own
        ends = sizes.cumsum()
        records = np.empty(int(ends[-1]), np.uint8)
        slots["fresh"] = np.where(sizes > 0, records.ctypes.data + ends - sizes, 0)
        packed = slots.copy()
        _read_records(self._file, packed, samples, len(samples))
        slots["known"] = packed["known"]
        yield
        if (slots["outcome"] == INDEX_WRITTEN).any():
            with suppress(OSError), self._locked():  # a lock that fails only stops the adding
                _append_records(self._file, slots.copy(), samples, len(samples), self._table_bytes, self.budget)
        with self._lock:
            self.hits += int(np.count_nonzero(slots["outcome"] == INDEX_HIT))
            self.reads += int(np.count_nonzero(slots["size"]))
