"""The Loader: its arguments, and its life from pass to pass."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from pixfeed.arguments import flag, one_of, seed_bits, whole
from pixfeed.loader.explain import explain
from pixfeed.loader.index_cache import IndexCache
from pixfeed.loader.job import Recipe
from pixfeed.loader.order import Order, Span
from pixfeed.loader.output import checked_output
from pixfeed.loader.prefetch import Engine, Prefetcher
from pixfeed.native.system import free_memory, usable_cores
from pixfeed.sources.base import Source
from pixfeed.sources.opening import as_source
from pixfeed.steps.base import Step, checked_steps


class Loader:
    """Batches of a source's samples after `steps`. Each iteration is the next pass. docs/loader.md has the details.

    A batch is a dict of "image", "label", "index" and the source's other fields, or a tuple of those in `fields`.
    It is the caller's for as long as anything refers to it. Its bytes depend on the seed and the pass, and not on
    threads, batch size or cache.

    >>> loader = pf.Loader(pf.Arrays(np.zeros((10, 32, 32, 3), np.uint8)), [pf.RandomCrop(24)], batch_size=4)
    >>> [batch["image"].shape for batch in loader]
    [(4, 3, 24, 24), (4, 3, 24, 24), (2, 3, 24, 24)]
    """

    def __init__(
        self,
        source: Source | str | os.PathLike[str],
        steps: Step | Iterable[Step] = (),
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        repeat: int | None = 1,
        threads: int | None = None,
        to: str | None = None,
        device: Any = "cpu",
        layout: str = "NCHW",
        ragged: str = "error",
        label_dtype: Any = "int64",
        exif: bool = True,
        fields: Sequence[str] | None = None,
        cache: str | None = "index",
        cache_bytes: int | None = None,
    ) -> None:
        self.steps, self.source = checked_steps(steps), as_source(source)
        self.batch_size = whole("batch_size", batch_size)
        self.threads = usable_cores() if threads is None else whole("threads", threads, most=4096)
        self._repeat = None if repeat is None else whole("repeat", repeat)
        one_of("device", str(device), ("cpu",))
        order = Order(
            len(self.source), self.batch_size, flag("shuffle", shuffle), seed_bits(seed), flag("drop_last", drop_last)
        )
        if repeat is None and not order.batch_count:
            raise ValueError(f"with drop_last, {order.size} samples make no batch of {batch_size} to repeat")
        output = checked_output(self.source, fields, to, layout, ragged, label_dtype)
        self._recipe = Recipe(self.source, self.steps, order, output, flag("exif", exif))
        budget = free_memory() // 4 if cache_bytes is None else whole("cache_bytes", cache_bytes, 0, 2**62)
        self._cache_bytes = budget if one_of("cache", cache, ("index", None)) and not self.source.in_memory else None
        self._epoch = 0  # where the next iteration starts
        self._engine: Engine | None = None
        self._parked: Prefetcher | None = None  # already at work on the next pass

    def __len__(self) -> int:
        """The batches in one iteration."""
        if self._repeat is None:
            raise TypeError("a loader with repeat=None is endless, so it has no length")
        return self._recipe.order.batch_count * self._repeat

    def __bool__(self) -> bool:
        return self._recipe.order.batch_count > 0

    def __iter__(self) -> Iterator[Any]:
        self._epoch += 1
        return self._batches(self._epoch - 1)

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration pass number `epoch`. Without this, iterations count up from 0."""
        self._epoch = whole("epoch", epoch, 0)

    def peek(self) -> Any:
        """The first batch of the next iteration, without moving on."""
        if not self:
            raise ValueError("the loader has no batches: drop_last leaves none")
        prefetcher = Prefetcher(self._recipe, self._started_engine(), self._epoch, 0, only_one=True)
        try:
            return prefetcher.next()
        finally:
            prefetcher.stop()

    def explain(self) -> str:
        """What the loader does, with the operations that the steps fuse into for its next sample."""
        return explain(self._recipe, Span(self._epoch, 0, 1), self.threads, self._started_engine().cache)

    def close(self) -> None:
        """Stop the threads, and free the cache and the prefetched batches. A later iteration starts them again."""
        self._park(None)
        if self._engine:
            self._engine.close()
            self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engine": None, "_parked": None}

    def __repr__(self) -> str:
        return f"Loader({self.source}, [{', '.join(map(str, self.steps))}], batch_size={self.batch_size})"

    def _started_engine(self) -> Engine:
        if self._engine is None or self._engine.process != os.getpid():
            cache = None if self._cache_bytes is None else IndexCache(len(self.source), self._cache_bytes)
            self._engine = Engine(self.threads, cache)
        return self._engine

    def _park(self, prefetcher: Prefetcher | None) -> None:
        if self._parked:
            self._parked.stop()
        self._parked = prefetcher

    def _prefetcher_at(self, epoch: int, batch: int) -> Prefetcher:
        engine, parked = self._started_engine(), self._parked
        if parked and parked.engine is engine and parked.position == (epoch, batch):
            self._parked = None
            return parked
        self._park(None)
        return Prefetcher(self._recipe, engine, epoch, batch)

    def _batches(self, epoch: int) -> Iterator[Any]:
        end = None if self._repeat is None else (epoch + self._repeat, 0)
        prefetcher: Prefetcher | None = self._prefetcher_at(epoch, 0) if self else None
        try:
            while prefetcher:
                if prefetcher.position[0] > epoch:
                    epoch += 1
                    self._epoch = max(self._epoch, epoch + 1)
                batch = [prefetcher.next()]  # popped, so that the caller alone decides how long it lives
                if prefetcher.position == end:  # not after the yield: callers that count batches never get there
                    self._park(prefetcher)
                    prefetcher = None
                yield batch.pop()
        finally:
            if prefetcher:
                prefetcher.stop()
