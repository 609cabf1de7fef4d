"""One rank's samples in one pass, read ahead and shuffled a block at a time.

The usual shuffle buffer swaps one sample at a time, so it holds some that were read long ago, and cannot be saved
without them. A block is read, shuffled and used up. So a *bookmark*, which says where each lane stood when a block
began, is all that it takes to make that block and all later ones again.
"""

import os
import zlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.streams.dealing import LANES, Deal, Lanes, share_of
from pixfeed.loader.streams.lanes import Cursor, Interleaving
from pixfeed.sources.streams.records import Record
from pixfeed.sources.streams.stream import Stream
from pixfeed.steps.randomness import Rng
from pixfeed.support.threads import ThreadPool, awaited, stop_if_program_ended

# Blocks start small, so that the first batch comes soon, and grow until they fill half of the buffer.
_FIRST_BLOCK_SAMPLES = 128
_GROWTH = 3  # a block has at most one sample for so many before it
_FEWEST_STAND_INS = 8
_IN_BLOCK = -17  # the stream of random numbers
_LEFTOVERS = 1  # the lap after a rank's own shards


class Bookmark(NamedTuple):
    """Where a block begins."""

    start: int = 0  # how many samples its rank has had before it
    lap: int = 0
    turn: int = 0
    cursors: tuple[Cursor, ...] = ()
    checksum: int | None = None  # of the block, by which to notice that its shards have changed

    @classmethod
    def from_json(cls, values: Any) -> Self:
        start, lap, turn, cursors, checksum = values
        return cls(int(start), int(lap), int(turn), tuple(Cursor(*map(int, one)) for one in cursors), int(checksum))

    def to_json(self) -> list[Any]:
        return [self.start, self.lap, self.turn, [list(cursor) for cursor in self.cursors], self.checksum]


class Block(NamedTuple):
    """Samples that were shuffled together."""

    bookmark: Bookmark
    records: dict[int, Record]  # by index. They serve as stand-ins and partners too
    indices: NDArray[np.int64]  # in their order
    size: int  # in bytes
    is_last: bool

    @property
    def end(self) -> int:
        return self.bookmark.start + len(self.indices)

    def holds(self, numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (numbers >= self.bookmark.start) & (numbers < self.end)


@dataclass(frozen=True)
class Share:
    """All that decides one rank's blocks in one pass."""

    stream: Stream
    deal: Deal
    rank: int
    length: int | None  # of the pass for all ranks, or None to read every shard once
    counts: Callable[[], Sequence[int] | None]  # gives the number of samples in each shard, if that can be known

    def lanes(self, lap: int) -> Lanes:
        """A rank reads its own shards, then the others' leftovers, and then samples that have been read before."""
        if lap != _LEFTOVERS:
            return self.deal.own((self.rank + max(lap - 1, 0)) % self.deal.world_size)
        counts = self.counts() if self.deal.world_size > 1 else None
        return self.deal.leftovers(self.rank, self.length, counts) if counts and self.length else []

    def blocks(self, bookmark: Bookmark, threads: Sequence[ThreadPool]) -> Iterator[Block]:
        """The blocks from a bookmark on. A rank with a quota of 0 gets one sample all the same, with which to pad."""
        quota = None if self.length is None else max(share_of(self.length, self.rank, self.deal.world_size), 1)
        laps = _Laps(self, bookmark, threads)
        start = bookmark.start
        is_last = False
        while not is_last:
            here = Bookmark(start, laps.lap, laps.reading.turn, laps.reading.cursors)
            most = max(_FIRST_BLOCK_SAMPLES, start // _GROWTH)
            records, size = laps.take(most if quota is None else min(most, quota - start))
            start += len(records)
            is_last = not laps.has_more() if quota is None else start == quota
            block = self._shuffled(here, records, size, is_last)
            if here.start == bookmark.start and bookmark.checksum not in (None, block.bookmark.checksum):
                raise ValueError("the state is from other data: the shards that were being read then have changed")
            yield block

    def _shuffled(self, bookmark: Bookmark, records: list[Record], size: int, is_last: bool) -> Block:
        deal = self.deal
        indices = np.fromiter(map(self.stream.shards.index_of, records), np.int64)
        by_index = dict(zip(indices.tolist(), records, strict=True))
        if len(records) < _FEWEST_STAND_INS:  # all of them may be bad, so the stream's first samples join them
            by_index |= {self.stream.shards.index_of(record): record for record in self.stream.head.records.values()}
        checksum = zlib.crc32(ascii([(record.name, record.size) for record in records]).encode())
        if deal.shuffle:
            positions = (bookmark.start + np.arange(len(records))) * deal.world_size + self.rank
            drawn = Rng(deal.seed, deal.pass_number, _IN_BLOCK, positions).between(0, 1)
            indices = indices[drawn.argsort(kind="stable")]
        return Block(bookmark._replace(checksum=checksum), by_index, indices, size, is_last)


class _Laps:
    """A share's records, through as many laps as its length takes."""

    def __init__(self, share: Share, bookmark: Bookmark, threads: Sequence[ThreadPool]) -> None:
        self._share = share
        self._threads = threads
        self._begin(bookmark.lap, bookmark.turn, bookmark.cursors)

    def _begin(self, lap: int, turn: int = 0, cursors: Sequence[Cursor] = ()) -> None:
        self.lap = lap
        self.reading = Interleaving(self._share.stream.shards, self._share.lanes(lap), self._threads, turn, cursors)

    def has_more(self) -> bool:
        last_lap = self.lap + _LEFTOVERS + self._share.deal.world_size  # by which every shard has been tried
        while not self.reading.has_more():
            if self._share.length is None:
                return False
            if self.lap == last_lap:
                raise ValueError(f"the shards of {self._share.stream} no longer have any sample")
            self._begin(self.lap + 1)
        return True

    def take(self, most: int) -> tuple[list[Record], int]:
        """So many records, or those that fill half of the buffer; and their size."""
        records: list[Record] = []
        size = 0
        while len(records) < most and 2 * size < self._share.stream.buffer_bytes and self.has_more():
            records.append(self.reading.take())
            size += records[-1].size
        return records, size


class Feed:
    """The blocks that are in memory. Only the consumer changes them, and it replaces what other threads may read."""

    def __init__(self, share: Share, bookmark: Bookmark, records: ChainMap[int, Record]) -> None:
        self.share = share
        self.blocks: tuple[Block, ...] = ()
        self.end = bookmark.start  # of the blocks so far
        self.total: int | None = None  # once the last one is there
        self._records = records
        self._process = os.getpid()
        self._threads = [ThreadPool(1, f"pixfeed-stream-{number}") for number in range(1 + LANES)]
        for_blocks, *for_lanes = self._threads
        self._read = partial(for_blocks.submit, share.blocks(bookmark, for_lanes).__next__)
        self._coming: Future[Block] | None = None

    def cover(self, first: int, end: int) -> None:
        """Wait for the samples from `first` up to `end`, as far as there are any. Forget those before, and read on."""
        with suppress(CancelledError):
            if self._process == os.getpid() and not self._threads[0].is_closed:
                return self._cover(first, end)
        stop_if_program_ended()
        raise RuntimeError("the loader was closed, or its process forked, during this iteration")

    def _cover(self, first: int, end: int) -> None:
        while True:
            self._keep(tuple(block for block in self.blocks if block.end > first or block.is_last))
            if self.total is not None:
                return
            is_needed = self.end < end
            has_room = len(self.blocks) < 2 or 2 * sum(one.size for one in self.blocks) < self.share.stream.buffer_bytes
            if not self._coming and (is_needed or has_room):
                self._coming = self._read()
            # An error waits for its turn, so that every batch before it is delivered.
            if not self._coming or not (is_needed or (self._coming.done() and not self._coming.exception())):
                return
            self._add(awaited(self._coming))

    def _add(self, block: Block) -> None:
        self._coming = None
        self._keep((*self.blocks, block))
        if block.is_last:
            self.total = block.end
        self.end = block.end  # last, since planners go by it

    def _keep(self, blocks: tuple[Block, ...]) -> None:
        self._records.maps = [block.records for block in blocks]
        self.blocks = blocks

    def indices(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        """The indices of the samples that have these numbers in the rank's order."""
        indices = np.empty(len(numbers), np.int64)
        for block in self.blocks:
            is_inside = block.holds(numbers)
            indices[is_inside] = block.indices[numbers[is_inside] - block.bookmark.start]
        return indices

    def near(self, numbers: NDArray[np.int64], drawn: NDArray[np.float64]) -> NDArray[np.int64]:
        """For each of these samples, the index of one in its block, by a number that was drawn from 0 to 1."""
        indices = np.empty(len(numbers), np.int64)
        for block in self.blocks:
            is_inside = block.holds(numbers)
            if is_inside.any():
                candidates = np.fromiter(block.records, np.int64)
                indices[is_inside] = candidates[(drawn[is_inside] * len(candidates)).astype(np.int64)]
        return indices

    def close(self) -> None:
        for thread in self._threads:
            thread.close(wait=False)
