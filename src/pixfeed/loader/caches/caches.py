"""Choose a loader's stores, and lend what they have to the work on each chunk."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL
from numpy.typing import NDArray

from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.probing import RECALL
from pixfeed.errors import printable
from pixfeed.fields.pictures import Pictures
from pixfeed.loader.caches.budget import USUAL_SHARE, Budget, budget_for
from pixfeed.loader.caches.indexes import Indexes
from pixfeed.loader.caches.memory import DeviceStore, MemoryStore
from pixfeed.loader.caches.passes import Passes
from pixfeed.loader.caches.pixels import Pixels
from pixfeed.loader.ranks import Ranks
from pixfeed.native.disk_cache import kernel_digest
from pixfeed.sources.base import Source
from pixfeed.storage.urls import shown
from pixfeed.system.cache_files import bytes_in, cache_folder, free_disk_bytes
from pixfeed.system.stores.file_store import SMALL_RECORD, FileStore
from pixfeed.system.stores.lent import LENT_STORE
from pixfeed.system.stores.store import Store

KINDS = ("auto", "index", "decoded", None)

_PASSES_TO_AGE = 3  # records that are not found in so many passes no longer count as useful
_LONGEST_PASS = 1.5  # times its samples, since some batches are made twice
_RECORDS_PER_FILE = 3  # an index, a header and pixels
_SPARE_RECORDS = 1000  # so that a small set can be kept for several lists of steps
_PREFIX = "pixfeed-records-"  # of the files in a `cache_dir`, which may be removed
_HOME_PREFIX = "seek-index-"
_DIGEST_LENGTH = 24  # characters, in a file's name
_HOME_SHARE = 4  # the ranks' indexes take at most one part in so many of the home folder's free disk


def checked_folder(cache_dir: Any, kind: str | None) -> Path | None:
    """A user's `cache_dir`, which is made if need be. A full disk is no fault: less is kept."""
    if cache_dir is None:
        return None
    if not isinstance(cache_dir, str | os.PathLike) or "://" in os.fsdecode(cache_dir) or not os.fspath(cache_dir):
        given = shown(cache_dir) if isinstance(cache_dir, str) else cache_dir
        raise ValueError(f"cache_dir must be the path of a folder on this machine, not {given!r}")
    if kind is None:
        raise ValueError('cache=None keeps nothing in cache_dir. Leave out cache_dir, or give cache="auto"')
    folder = Path(os.fsdecode(cache_dir)).expanduser().absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            cause = f"cache_dir {printable(str(folder))} cannot be written ({error.strerror})"
            raise ValueError(f"{cause}. Name a folder that can be, or leave it out to keep things in memory") from error
    return folder


def _file_name(source: Source) -> str:
    """It differs between data sets, and between versions of all the code that decides what is kept."""
    code = kernel_digest(Pixels.__module__) + kernel_digest(FileStore.__module__) + PIL.__version__
    before = f"{code} {len(source)} {source.name(0)}".encode(errors="replace")
    return source.digest(before=before)[:_DIGEST_LENGTH]


def _store_for_ranks(source: Source, files: int, budget: int) -> Store | None:
    """Under a shuffle a rank meets new files on every pass, so a machine's ranks share their indexes if they can."""
    with suppress(OSError):  # explain() then says that they are private
        folder = cache_folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        share_of_disk = (bytes_in(folder, f"{_HOME_PREFIX}*") + free_disk_bytes(folder)) // _HOME_SHARE
        return FileStore(folder, _HOME_PREFIX, _file_name(source), files, min(budget, share_of_disk))
    return None


def _store_in(folder: Path, source: Source, files: int, budget: int | None) -> FileStore:
    """The store in a user's `cache_dir`. Raises OSError."""
    records = _RECORDS_PER_FILE * files + _SPARE_RECORDS
    if budget is not None:
        records = min(records, budget // SMALL_RECORD)
    return FileStore(folder, _PREFIX, _file_name(source), records, budget)


class Caches:
    """A loader's seek indexes and its kept pixels, on the host and on a GPU. It may lack any of them."""

    def __init__(self, files: int = 0) -> None:
        self.index: Indexes | None = None
        self.pixels: Pixels | None = None
        self.pixels_on_device: Pixels | None = None
        self._on_disk: FileStore | None = None
        self._notes: list[str] = []
        self._files = files
        self._lent = 0  # inputs, since the stores last aged
        self._latest_pass = -1
        self._passes_begun = 0.0  # since that one

    @classmethod
    def of(
        cls,
        kind: str | None,
        machine_bytes: int | None,
        ranks: Ranks,
        source: Source,
        device: Device | None,
        folder: Path | None,
        steps: str,
    ) -> Self:
        """The caches that a loader's options ask for, as far as they can help with this source.

        Args:
            kind: one of KINDS.
            machine_bytes: the budget of all the machine's ranks together, or None for a share of what is free.
            ranks: the processes that share the data set.
            source: the data set.
            device: the GPU on which the first steps run, if any. "decoded" pixels are kept there.
            folder: where all else is kept, if not in memory.
            steps: the words for the first steps, by which a later run knows whether it asks for the same.
        """
        files = len(source) + source.numbered_files
        caches = cls(files)
        ranks_here = ranks.on_this_machine
        if kind == "decoded" and device and not (source.in_memory and source.fetch_step):
            most = device.free_memory() // USUAL_SHARE if machine_bytes is None else machine_bytes // ranks_here
            on_device = DeviceStore(Budget(most, ranks_here, follows_machine=False), device)
            caches.pixels_on_device = Pixels(on_device, None, keeps_arrays=not source.fetch_step)
        if kind is None or (source.in_memory and not source.is_remote):
            return caches

        on_disk = None
        if folder:
            try:
                on_disk = _store_in(folder, source, files, machine_bytes)
            except OSError as error:
                caches._notes.append(f"nothing is kept in {folder}: {error.strerror or error}")
        caches._on_disk = on_disk
        if source.in_memory:  # a remote pack of pixels, whose bytes are all there is to keep
            return caches
        budget = budget_for(None if folder else machine_bytes, ranks_here)
        if not source.has_index:
            for_indexes: Store | None = on_disk
            if not for_indexes and ranks.world_size > 1:
                for_indexes = _store_for_ranks(source, files, budget.limit * ranks_here)
            caches.index = Indexes(for_indexes or MemoryStore(budget))
        if kind != "index":
            passes = Passes(files, on_disk, steps) if kind == "auto" else None
            caches.pixels = Pixels(on_disk or MemoryStore(budget), passes, caches.index)
        return caches

    def __bool__(self) -> bool:
        return bool(self._stores())

    def mark_of_pass(self, seed: int, pass_number: int, share: float) -> int:
        """Note that a share of a pass is begun, and return a number from 1 that tells that pass from others.

        A script may run the same pass again and again, so the number also changes once that has gone on too long.
        """
        if pass_number > self._latest_pass:
            self._latest_pass = pass_number
            self._passes_begun = 0
        laps = int(self._passes_begun / _LONGEST_PASS)
        self._passes_begun += share
        return 1 + hash((seed, pass_number, laps)) % 2**30

    @contextmanager
    def recalling(self) -> Iterator[None]:
        """While this thread plans, spare it the headers of the files whose pixels are kept, and lend it the folder."""
        recall = RECALL.set(self.pixels.recall if self.pixels else None)
        store = LENT_STORE.set(self._on_disk)
        try:
            yield
        finally:
            LENT_STORE.reset(store)
            RECALL.reset(recall)

    @contextmanager
    def lent_to(self, pictures: Pictures, rows: slice, numbers: NDArray[np.int64], in_pass: int) -> Iterator[None]:
        """Give some inputs what is kept for them while they run, and keep what is worth it.

        Args:
            pictures: whose inputs they are.
            rows: which of those.
            numbers: for each, its sample's index, or the source's length plus its number among the source's files.
                One that has no number has a negative one.
            in_pass: from `mark_of_pass`.
        """
        numbers = np.ascontiguousarray(numbers, np.int64)
        pixels = (pictures.device and self.pixels_on_device) or self.pixels
        with ExitStack() as stack:
            if pixels and len(numbers):
                stack.enter_context(pixels.lent_to(pictures, rows, numbers, in_pass))
            if self.index and pictures.inputs.encoded:
                stack.enter_context(self.index.lent_to(pictures.inputs, rows, numbers))
            yield
        self._lent += len(numbers)
        if self._lent > _PASSES_TO_AGE * self._files:
            self._lent = 0
            for store in self._stores():
                store.age()

    def _stores(self) -> set[Store]:
        stores = {kept.store for kept in (self.index, self.pixels, self.pixels_on_device) if kept}
        return stores | {self._on_disk} if self._on_disk else stores

    def describe(self) -> list[str]:
        """A line about each kind of thing that is kept, for `explain`."""
        lines = []
        pixels = self.pixels if self.pixels and self.pixels.has_kept else None
        for name, kept in (("pixels", self.pixels_on_device), ("pixels", pixels), ("seek indexes", self.index)):
            if kept:
                size = f"{kept.store.used / 1e6:,.1f} of {kept.store.limit / 1e6:,.0f} MB"
                hits = f"{kept.hits:,} hits in {kept.reads:,} reads ({kept.hits / max(kept.reads, 1):.0%})"
                lines.append(f"{name}, {size}; {hits}; {kept.store.place}")
        if self.pixels and not pixels:
            lines.append("no pixels so far")
        return lines + self._notes
