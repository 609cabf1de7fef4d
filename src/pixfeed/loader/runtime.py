"""A loader's threads, memory and caches."""

import os
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pixfeed.backends.cuda.device import Device, checked_device
from pixfeed.loader.caches.caches import KINDS, Caches, checked_folder
from pixfeed.loader.ranks import Ranks
from pixfeed.loader.spec import LoaderSpec, arrays_per_batch
from pixfeed.support.arguments import one_of, whole
from pixfeed.support.threads import ThreadPool
from pixfeed.system.heap import trim_heaps
from pixfeed.system.pool import TABLES, Pool

Result = TypeVar("Result")

DEVICE_SCALE = 4  # a GPU would wait for Python, so its spans and groups are so many times as large

_TRIM_SECONDS = 0.5  # at least, between two trims


def spans_ahead_for(threads: int) -> int:
    """How many spans are in planning at once, to keep so many workers busy."""
    return 2 + threads // 4


class Runtime:
    """All that a loader holds only while it runs, and that `close` frees.

    Planners read headers and draw; workers make pixels. They are separate so that a planner's waits, for the disk or
    the GIL, never idle a worker.
    """

    def __init__(self, threads: int, caches: Caches, device: Device | None, spec: LoaderSpec) -> None:
        self.threads = threads
        self.caches = caches
        self.device = device
        self.process = os.getpid()
        self.spans_ahead = spans_ahead_for(threads) + spec.source.is_remote  # a planner may be waiting for a retry
        self.planners = ThreadPool(self.spans_ahead - 1, "pixfeed-planner")
        self.workers = ThreadPool(threads, "pixfeed-worker")
        self.renew_memory(spec)
        self.totals = defaultdict[str, float](float)  # seconds and counts, for `explain`
        self._trimmed_at = time.monotonic()

    @property
    def is_running(self) -> bool:
        """A forked child has the objects, but not the threads."""
        return self.process == os.getpid() and not self.workers.is_closed

    def renew_memory(self, spec: LoaderSpec) -> None:
        """Start a new pool of memory, for batches of this kind."""
        batches_in_use = 4 + self.threads // 2  # at most
        self.batch_format = spec.output.batch_format(Pool(batches_in_use * arrays_per_batch(spec.program)))

    def trim_heaps(self) -> None:
        """Give back the pages that Pillow or users' code has freed."""
        if time.monotonic() - self._trimmed_at > _TRIM_SECONDS:
            self._trimmed_at = time.monotonic()
            self.planners.submit(trim_heaps)

    def close(self, wait: bool = True) -> None:
        if self.process == os.getpid():
            self.workers.close(wait=False)  # first, so that they do not work on while the planners are waited for
            self.planners.close(wait)
            self.workers.close(wait)
            TABLES.clear()


@dataclass(frozen=True)
class Resources:
    """What a loader may use to make its batches. None of it changes them."""

    ranks: Ranks
    threads: int
    cache: str | None
    cache_bytes: int | None
    device_name: str | None
    cache_dir: Path | None = None

    @classmethod
    def checked(
        cls,
        ranks: Ranks,
        threads: int | None,
        cache: str | None,
        cache_bytes: int | None,
        device: Any,
        cache_dir: Any = None,
    ) -> Self:
        """From the Loader's arguments of these names."""
        return cls(
            ranks=ranks,
            threads=ranks.cores if threads is None else whole("threads", threads, most=4096),
            cache=one_of("cache", cache, KINDS),
            cache_bytes=None if cache_bytes is None else whole("cache_bytes", cache_bytes, 0, 2**62),
            device_name=checked_device(device),
            cache_dir=checked_folder(cache_dir, cache),
        )

    def start(self, spec: LoaderSpec, owner: object) -> Runtime:
        """Start the threads and caches for a spec. They stop when `owner` is dropped, at the latest."""
        device = Device(self.device_name) if self.device_name else None
        on_device = first_device(spec, device)
        steps = str([str(placed) for view in spec.program.first.views for placed in view]) if self.cache_dir else ""
        caches = Caches.of(self.cache, self.cache_bytes, self.ranks, spec.source, on_device, self.cache_dir, steps)
        runtime = Runtime(self.threads, caches, device, spec)
        weakref.finalize(owner, _close_if_left, weakref.ref(runtime)).atexit = False
        return runtime


def _close_if_left(reference: "weakref.ref[Runtime]") -> None:
    """Free-threaded Python frees what a thread made only when that next runs, so idle ones would keep their runtime."""
    if runtime := reference():
        runtime.close(wait=False)


def first_device(spec: LoaderSpec, device: Device | None) -> Device | None:
    """Where the steps before any barrier run."""
    return device if device and not spec.program.first.needs_host else None


def timed(totals: dict[str, float], name: str, task: Callable[[], Result]) -> Result:
    """Run a task, and add its seconds to a total."""
    start = time.perf_counter()
    try:
        return task()
    finally:
        seconds = time.perf_counter() - start
        totals[name] += seconds
