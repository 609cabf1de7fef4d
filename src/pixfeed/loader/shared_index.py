"""One seek index for all of a machine's ranks, in a file of the user's cache folder.

It is a header (the end of its records), each sample's record's offset, and the records. Writers append under a lock
that dies with them, and publish an offset last. Readers take no lock: the decoder checks every record before use.
"""

import fcntl
import hashlib
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.jpeg.decoder import INDEX_HIT, INDEX_WRITTEN
from pixfeed.sources.base import Source

_PREFIX = "seek-index-1-"  # with the format's version


def _evict(folder: Path, budget: int) -> None:
    """Remove the least recently opened indexes, until the rest take no more of the disk than one budget."""
    with suppress(FileNotFoundError):  # another rank is doing the same
        for status, file in sorted(
            ((f.stat(), f) for f in folder.glob(f"{_PREFIX}*")), key=lambda pair: -pair[0].st_mtime
        ):
            budget -= 512 * status.st_blocks
            if budget < 0:
                file.unlink()


def _create(path: Path, table_bytes: int, budget: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _evict(path.parent, budget)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=_PREFIX) as file, suppress(FileExistsError):
        file.write(bytes(table_bytes))  # really written, so that a full disk shows now and not through the mapping
        file.truncate(max(min(budget, shutil.disk_usage(path.parent).free // 4), table_bytes))
        file.flush()
        os.link(file.name, path)


class SharedIndex:
    """Making it raises OSError where the cache folder cannot be used."""

    def __init__(self, source: Source, budget: int) -> None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pixfeed")
        name = hashlib.sha256(
            f"{len(source)} {source.name(0)}".encode(errors="replace") + source.listing()
        ).hexdigest()[:24]
        self.place, self._start = folder / f"{_PREFIX}{name}", 8 * (len(source) + 1)
        if self.place.exists() and self.place.stat().st_size < self._start:
            self.place.unlink(missing_ok=True)
        if not self.place.exists():
            _create(self.place, self._start, budget)
        self._file = self.place.open("r+b", buffering=0)
        os.utime(self._file.fileno())
        self._words = np.frombuffer(mapped := mmap.mmap(self._file.fileno(), 0), np.int64, len(source) + 1)
        self._size, self._lock = len(mapped), threading.Lock()
        self.budget, self.hits, self.reads = min(budget, self._size), 0, 0

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    @property
    def used(self) -> int:
        return min(max(int(self._words[0]), self._start), self._size)

    @contextmanager
    def lent_to(self, slots: NDArray[np.void], samples: NDArray[np.int64]) -> Iterator[None]:
        """Fill these samples' IndexSlots for the decoder, and afterwards publish what it wrote."""
        has_own = slots["known"] != 0  # as a pack's samples do
        offsets, sizes = self._words[1 + samples], slots["size"] * ~has_own
        is_sound = (offsets >= self._start) & (offsets <= self._size - sizes) & (sizes > 0)
        slots["known"] = np.where(is_sound, self._words.ctypes.data + offsets, slots["known"])
        ends = sizes.cumsum()
        block = np.empty(int(ends[-1]) if self.used < self.budget else 0, np.uint8)
        slots["fresh"] = np.where((sizes > 0) & (len(block) > 0), block.ctypes.data + ends - sizes, 0)
        yield
        written = slots["outcome"] == INDEX_WRITTEN
        with self._lock:
            if written.any():
                self._publish(block[written.repeat(sizes)], sizes[written], samples[written])
            self.hits += int(np.count_nonzero(slots["outcome"] == INDEX_HIT))
            self.reads += int(np.count_nonzero(slots["size"]))

    def _publish(self, records: NDArray[np.uint8], sizes: NDArray[np.int64], samples: NDArray[np.int64]) -> None:
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            with suppress(OSError):  # a full disk only stops the adding
                start = self.used
                ends = start + sizes.cumsum()
                end = int(ends[ends <= self.budget].max(initial=start))
                self._words[0] = end = start + os.pwrite(self._file.fileno(), records[: end - start].data, start)
                self._words[1 + samples[ends <= end]] = (ends - sizes)[ends <= end]
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)
