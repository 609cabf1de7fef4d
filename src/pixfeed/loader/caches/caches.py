"""What a loader keeps between passes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.reader import CACHED
from pixfeed.loader.caches.decoded import DecodedCache, on_host
from pixfeed.loader.caches.private_index import IndexCache
from pixfeed.loader.caches.shared_index import SharedIndex
from pixfeed.loader.ranks import Ranks
from pixfeed.sources.base import Source
from pixfeed.system.machine import free_memory

_INDEX_SHARE = 32  # beside decoded pixels, one part in so many is for the indexes of those that do not fit


def _index(source: Source, budget: int, ranks: Ranks) -> IndexCache | SharedIndex | None:
    """`budget` is one rank's."""
    if source.in_memory or source.has_index:
        return None
    if ranks.world_size > 1 and budget * ranks.on_this_machine > 8 * (len(source) + 1):
        with suppress(OSError):  # explain() then says that the index is private
            return SharedIndex(source, budget * ranks.on_this_machine)
    return IndexCache(len(source), budget)


@dataclass(frozen=True)
class Caches:
    index: IndexCache | SharedIndex | None = None
    decoded: DecodedCache | None = None

    @classmethod
    def of(cls, kind: str | None, budget: int | None, ranks: Ranks, source: Source, device: Device | None) -> Self:
        """`device` is where the first steps run. A budget is for all the machine's ranks together."""
        host = (free_memory() // 4 if budget is None else budget) // ranks.on_this_machine
        if kind is None or source.is_fetched or (source.in_memory and not device):
            return cls()
        if kind == "index":
            return cls(_index(source, host, ranks))
        for_indexes = 0 if source.in_memory else host if device and budget is None else host // _INDEX_SHARE
        for_pixels = device.free_memory() // 4 if device and budget is None else host - for_indexes
        decoded = DecodedCache(len(source), for_pixels, device.allocate if device else on_host)
        return cls(_index(source, for_indexes, ranks), decoded)

    @contextmanager
    def lent_to(self, inputs: Inputs, rows: slice, samples: NDArray[np.int64]) -> Iterator[None]:
        with ExitStack() as stack:
            if self.decoded:
                stack.enter_context(self.decoded.lent_to(inputs, rows, samples))
            if self.index and inputs.encoded:
                slots = inputs.table["index"][rows]
                if self.decoded:  # pixels that are kept need no index
                    table = inputs.table[rows]
                    slots["size"][((table["kind"] == CACHED) | (table["keep"] != 0)) & (slots["known"] == 0)] = 0
                stack.enter_context(self.index.lent_to(slots, samples))
            yield

    def describe(self) -> list[str]:
        lines = []
        for name, own in {"decoded pixels": self.decoded, "seek indexes": self.index}.items():
            if own:
                place = f"shared in {own.place}" if isinstance(own, SharedIndex) else "private"
                hits = f"{own.hits:,} hits in {own.reads:,} reads ({own.hits / max(own.reads, 1):.0%})"
                lines.append(f"{name}, {own.used / 1e6:,.1f} of {own.budget / 1e6:,.0f} MB; {hits}; {place}")
        return lines
