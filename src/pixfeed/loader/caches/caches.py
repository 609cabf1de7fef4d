"""Choose a loader's caches, share its budget between them, and lend them to the work on each chunk."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.fields.pictures import Pictures
from pixfeed.loader.caches.decoded import DecodedCache, allocate_on_host
from pixfeed.loader.caches.private_index import IndexCache
from pixfeed.loader.caches.shared_index import OFFSET_BYTES, SharedIndex
from pixfeed.loader.ranks import Ranks
from pixfeed.sources.base import Source
from pixfeed.system.machine import free_memory

_MEMORY_SHARE = 4  # with no budget given, the caches take one part in so many of the free memory
_INDEX_SHARE = 32  # beside decoded pixels, one part in so many is for the indexes of those that do not fit


def _index_cache(source: Source, budget: int, ranks: Ranks) -> IndexCache | SharedIndex | None:
    """The cache for a source's seek indexes, if it needs one. `budget` is one rank's."""
    if source.in_memory or source.has_index:
        return None
    machine_budget = budget * ranks.on_this_machine
    if ranks.world_size > 1 and machine_budget > OFFSET_BYTES * (len(source) + source.numbered_files + 1):
        with suppress(OSError):  # explain() then says that the index is private
            return SharedIndex(source, machine_budget)
    return IndexCache(len(source) + source.numbered_files, budget)


def _ask_for_no_index_of_kept_pixels(inputs: Inputs, rows: slice) -> None:
    """An image whose pixels are kept will not be decoded again. An index that came with it from a pack stays."""
    pixel_slots = inputs.pixel_slots(rows)
    index_slots = inputs.index_slots(rows)
    is_kept = (pixel_slots["is_resident"] != 0) | (pixel_slots["keep_at"] != 0)
    index_slots["size"][is_kept & (index_slots["known"] == 0)] = 0


def _usage(cache: DecodedCache | IndexCache | SharedIndex) -> str:
    """How full a cache is, how often it has helped, and where it is."""
    size = f"{cache.used / 1e6:,.1f} of {cache.budget / 1e6:,.0f} MB"
    hits = f"{cache.hits:,} hits in {cache.reads:,} reads ({cache.hits / max(cache.reads, 1):.0%})"
    place = f"shared in {cache.place}" if isinstance(cache, SharedIndex) else "private"
    return f"{size}; {hits}; {place}"


@dataclass(frozen=True)
class Caches:
    """A loader's cache of seek indexes and its cache of decoded pixels. It may lack either."""

    index: IndexCache | SharedIndex | None = None
    decoded: DecodedCache | None = None
    device: Device | None = None  # that has the pixels

    @classmethod
    def of(cls, kind: str | None, budget: int | None, ranks: Ranks, source: Source, device: Device | None) -> Self:
        """The caches that a loader's options ask for, as far as they can help with this source.

        Args:
            kind: None, "index" or "decoded".
            budget: the bytes for all the machine's ranks together, or None for a share of the free memory.
            ranks: the processes that share the data set.
            source: the data set.
            device: the GPU on which the first steps run, if any. Decoded pixels are kept there.
        """
        if kind is None or (source.in_memory and (source.fetch_step or not device)):
            return cls()
        machine_budget = free_memory() // _MEMORY_SHARE if budget is None else budget
        rank_budget = machine_budget // ranks.on_this_machine
        if kind == "index":
            return cls(_index_cache(source, rank_budget, ranks))

        if device and budget is None:  # each has its own memory
            for_indexes = rank_budget
            for_pixels = device.free_memory() // _MEMORY_SHARE
        else:
            for_indexes = 0 if source.in_memory else rank_budget // _INDEX_SHARE
            for_pixels = rank_budget - for_indexes
        allocate = device.allocate if device else allocate_on_host
        decoded = DecodedCache(len(source) + source.numbered_files, for_pixels, allocate)
        return cls(_index_cache(source, for_indexes, ranks), decoded, device)

    def __bool__(self) -> bool:
        return bool(self.index or self.decoded)

    def recalling(self) -> AbstractContextManager[None]:
        """What to enter while samples are planned."""
        return nullcontext()

    @contextmanager
    def lent_to(self, pictures: Pictures, rows: slice, samples: NDArray[np.int64], in_pass: object) -> Iterator[None]:
        """Give these rows what is cached for their samples while they run, and afterwards keep what they made."""
        inputs = pictures.inputs
        with ExitStack() as stack:
            if self.decoded and pictures.device is self.device:
                stack.enter_context(self.decoded.lent_to(inputs, rows, samples))
            if self.index and inputs.encoded:
                if self.decoded:
                    _ask_for_no_index_of_kept_pixels(inputs, rows)
                stack.enter_context(self.index.lent_to(inputs.index_slots(rows), samples))
            yield

    def describe(self) -> list[str]:
        """A line about each cache, for `explain`."""
        lines = []
        if self.decoded:
            lines.append(f"decoded pixels, {_usage(self.decoded)}")
        if self.index:
            lines.append(f"seek indexes, {_usage(self.index)}")
        return lines
