"""A store in a file, which any number of processes share, now and in later runs.

A folder's stores share one budget. A process *claims* a stretch at the end of its file under the folder's lock, and
then fills that without one. Files that nobody has open are removed to make room, the least recently opened first.
"""

import hashlib
import os
import shutil
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.system.cache_files import bytes_in, evict, locked, mark_in_use, open_cache_file
from pixfeed.system.pool import Pool
from pixfeed.system.stores import file_table
from pixfeed.system.stores.file_table import BLOCK, SLOT_BYTES, SLOTS_TRIED, Table
from pixfeed.system.stores.store import Record, Records, fitting

SMALL_RECORD = 1024  # bytes; a table need not have slots for more such records than fit

_SLOTS_PER_RECORD = 3
_USUAL_READ = 8 << 20  # bytes for one chunk; more take a second call
_SPARE_CLAIM = 16  # a claim has room to spare for one part in so many of what this process has written
_LARGEST_SPARE = 64 << 20
_BYTES = np.dtype(np.uint8)


def _stored_sizes(records: Records) -> NDArray[np.int64]:
    return np.asarray(file_table.stored_size(records["size"]))  # type: ignore[arg-type]


def _records_named(names: Sequence[bytes]) -> Records:
    records = np.zeros(len(names), Record.dtype)
    hashes = b"".join(hashlib.blake2b(name, digest_size=8).digest() for name in names)
    records["key"] = np.frombuffer(hashes, np.int64)
    return records


class FileStore:
    """A `Store` in a file that only its owner can read or write. Making it raises OSError if there can be none.

    Args:
        folder: which is made if need be.
        prefix: of the names of all the files there that share the budget.
        name: the rest of this one's.
        records: about how many it will have. All who share the file must give the same number.
        budget: the most bytes that those files may have together. With None, they leave half of the free disk.
    """

    nanoseconds_per_byte = 0.25

    def __init__(self, folder: Path, prefix: str, name: str, records: int, budget: int | None) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        disk = shutil.disk_usage(folder)
        slots = _SLOTS_PER_RECORD * min(records, disk.total // SMALL_RECORD) + 1
        self._pattern = f"{prefix}*"
        self._path = folder / f"{prefix}{name}-{slots}-{os.geteuid()}"
        self._lock_path = folder / f".{prefix}lock-{os.geteuid()}"
        with locked(self._lock_path):
            self._file = open_cache_file(self._path)
            mark_in_use(self._file)
        weakref.finalize(self, os.close, self._file).atexit = False  # threads may still be reading it then
        self.place = f"shared in {self._path}"
        self.limit = (bytes_in(folder, self._pattern) + disk.free) // 2 if budget is None else budget
        self._table = np.array([(self._file, slots)], Table.dtype)
        self._table_bytes = SLOT_BYTES * (slots + SLOTS_TRIED)
        self._pool = Pool(4)
        self._lock = threading.Lock()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._next = 0  # the part of this process's claim that is still empty
        self._end = 0
        self._unclaimed = self.limit - max(self.used, self._table_bytes)  # at most, since others claim too
        self._has_failed = False  # to write, as on a full disk
        self._has_refused = False  # any record
        self._bytes_found = 0
        self._written = 0  # by this process

    @property
    def used(self) -> int:
        with suppress(OSError):  # on a network, another machine may have deleted it
            return os.fstat(self._file).st_size
        return 0

    def get(self, names: Sequence[bytes]) -> list[NDArray[np.uint8] | None]:
        """What was `put` under each name, or None. The arrays share one block of memory, which lasts while any does."""
        records = _records_named(names)
        records["end"] = np.iinfo(np.int32).max
        memory = self.find(records[:, None])
        starts = (records["address"] - memory.ctypes.data).tolist()
        found = zip(records["address"].tolist(), starts, records["size"].tolist(), strict=True)
        return [memory[start : start + size] if address else None for address, start, size in found]

    def put(self, names: Sequence[bytes], contents: Sequence[bytes | memoryview | NDArray[np.uint8]]) -> None:
        """Keep those contents for which there is room. A name must change whenever its content does."""
        arrays = [np.frombuffer(content, np.uint8) for content in contents]
        records = _records_named(names)
        records["address"] = [array.ctypes.data for array in arrays]
        records["size"] = [array.size for array in arrays]
        self.keep(records[(records["size"] > 0) & (records["size"] < np.iinfo(np.int32).max)])

    def replace(self, name: bytes, content: bytes) -> None:
        """Put a content in place of any that this name has."""
        self.forget(_records_named([name])["key"])
        self.put([name], [content])

    def find(self, records: Records) -> NDArray[np.uint8]:
        most = int((records["end"] - records["first"]).max(axis=1).sum()) + 3 * BLOCK * len(records)
        needed = min(most, _USUAL_READ)
        while True:
            try:
                memory = self._pool.empty((needed,), _BYTES)
            except MemoryError:
                records["address"] = 0
                return np.empty(0, _BYTES)
            needed = file_table.find_records(self._table, records, *records.shape, memory, len(memory))
            if needed <= len(memory):
                self._bytes_found += int(records["size"][records["address"] != 0].sum())
                return memory

    def admits(self, records: Records) -> NDArray[np.bool_]:
        room = 0 if self._has_failed else self._end - self._next + self._unclaimed
        is_admitted = fitting(_stored_sizes(records), room)
        self._has_refused |= not is_admitted.all()
        return is_admitted

    def keep(self, records: Records) -> None:
        records = records[self.admits(records)]
        if not len(records):
            return
        file_table.mark_present(self._table, records, len(records))
        records = records[records["key"] != 0]
        sizes = _stored_sizes(records)
        with self._lock:
            if sizes.sum() > self._end - self._next:
                self._claim(int(sizes.sum()))
            fits = fitting(sizes, self._end - self._next)
            size = int(sizes[fits].sum())
            start = self._next
            self._next += size
            self._written += size
        if size:
            records = records[fits]
            checksums = np.empty(file_table.blocks_in(records["size"].max()), np.int64)
            self._has_failed |= not file_table.write_records(self._table, records, len(records), start, checksums)

    def _claim(self, size: int) -> None:
        """Lengthen the file by at least so many bytes, as far as the budget goes, and take those for this process.

        Where there are no locks, two claims may overlap. The checksums then show which records were overwritten.
        """
        wanted = size + min(self._written // _SPARE_CLAIM, _LARGEST_SPARE)
        try:
            with locked(self._lock_path):
                length = max(self.used, self._table_bytes)
                start = self._next if self._end == length else length
                others = evict(self._path.parent, self._pattern, self.limit - start - wanted, ignored=self._path)
                end = min(start + wanted, self.limit - others)
                self._unclaimed = self.limit - end if end == start + wanted else 0
                if end > length:
                    os.ftruncate(self._file, end)
                    self._next = start
                    self._end = end
        except OSError:
            self._has_failed = True

    def forget(self, keys: NDArray[np.int64]) -> None:
        file_table.forget_keys(self._table, np.ascontiguousarray(keys), len(keys))

    def age(self) -> None:
        """A file that is full of what no longer serves is emptied. After a failure, writing is tried again."""
        with self._lock:
            is_stale = self._bytes_found + self._written < self.used - self._table_bytes
            if is_stale and self._has_refused and not self._has_failed:
                with suppress(OSError):
                    os.ftruncate(self._file, 0)
            self._start_afresh()
