"""The `Order` of a stream. It has the rounds of any other, and asks a feed for the samples.

A rank's sample number `n` has the position `n * world_size + rank`.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Batches, Order, Place
from pixfeed.loader.streams.bookmarks import Bookmarks
from pixfeed.loader.streams.census import Census
from pixfeed.loader.streams.dealing import Deal, share_of
from pixfeed.loader.streams.feed import Feed, Share
from pixfeed.runner.partners import BEYOND_PASS
from pixfeed.sources.base import Source
from pixfeed.sources.streams.records import Record
from pixfeed.sources.streams.stream import Stream

_NO_END_YET = BEYOND_PASS - 1


class _Reading:
    """What one iteration has in memory."""

    def __init__(self) -> None:
        self.records: ChainMap[int, Record] = ChainMap()
        self.feed: Feed | None = None  # of its current pass


@dataclass(frozen=True, kw_only=True)
class StreamOrder(Order):
    """A stream's order. Its `size` may be rough, and serves only to tell how many bad samples are too many."""

    stream: Stream
    census: Census
    bookmarks: Bookmarks
    _reading: _Reading = field(default_factory=_Reading, compare=False)

    @property
    def description(self) -> str:
        return f"streamed, shuffled within {self.stream.buffer_bytes} bytes" if self.shuffle else "streamed in order"

    @property
    def in_words(self) -> str:
        length = self.census.length()
        samples = "all samples" if length is None else f"{length:,} samples"
        if length and not self.stream.length and not self.census.known_counts:
            samples = f"an estimated {samples}"
        shuffling = f"shuffled within {self.stream.buffer_bytes / 2e6:,.0f} MB" if self.shuffle else "in order"
        return f"{samples} a pass in batches of {self.batch_size}, {shuffling}"

    @property
    def _feed(self) -> Feed:
        assert self._reading.feed
        return self._reading.feed

    def _rounds(self, length: int) -> Order:
        options = (self.batch_size, self.shuffle, self.seed, self.drop_last, self.pad_last, self.rank, self.world_size)
        return Order(length, *options)

    @property
    def _length(self) -> int:
        feed = self._reading.feed
        return self.census.length() or (feed and feed.total) or _NO_END_YET

    @property
    def has_batches(self) -> bool:
        return self.census.known_length is None or self.batch_count > 0

    @property
    def batch_count(self) -> int:
        return self._rounds(self.census.length() or len(self.stream)).batch_count

    def _round_end(self, start: int) -> int:
        return self._rounds(self._length)._round_end(start)

    def _taken(self, position: int) -> int:
        return share_of(position, self.rank, self.world_size)

    def _needed(self, position: int) -> int:
        """How many of the rank's samples must have been read for a batch, and to tell whether another follows it."""
        may_be_dropped = self.drop_last and self.census.length() is None
        return self._taken(position) + len(self._share(position)) + may_be_dropped * self.batch_size

    def begun(self) -> "StreamOrder":
        return replace(self, _reading=_Reading())

    def source_for(self, source: Source) -> Source:
        return self.stream.head.holding(self._reading.records)

    def look_ahead(self, place: Place, count: int) -> None:
        reading = self._reading
        if reading.feed is None or reading.feed.share.deal.pass_number != place.pass_number:
            self.close()
            deal = Deal(len(self.stream.shards), self.world_size, self.shuffle, self.seed, place.pass_number)
            share = Share(self.stream, deal, self.rank, self.census.length(), self.census.counts)
            reading.feed = Feed(share, self.bookmarks.own(self.seed, *place), reading.records)
        reading.feed.cover(self._taken(place.position), self._needed(place.position))
        self.bookmarks.note(self.seed, place.pass_number, [block.bookmark for block in reading.feed.blocks])
        if not self._round_end(0):
            raise ValueError(f"{self._length} samples leave this loader no batch of {self.batch_size}")

    def close(self) -> None:
        if self._reading.feed:
            self._reading.feed.close()

    def knows(self, place: Place, count: int) -> bool:
        """Whether the batch at a place has been read. One will do, since samples come a block at a time."""
        feed = self._feed
        if place.pass_number != feed.share.deal.pass_number:
            return False
        end = feed.end  # before the total, which is set first
        has_come = end == feed.total or end >= self._needed(place.position)
        return has_come and bool(self._share(place.position))

    def batches(self, place: Place, most: int) -> tuple[Batches, Place]:
        starts: list[int] = []
        position = place.position
        while len(starts) < most and self.knows(Place(place.pass_number, position), 1):
            starts.append(position)
            position = self._round_end(position)
        return Batches(place.pass_number, tuple(starts)), self.settled(Place(place.pass_number, position))

    def positions(self, batches: Batches) -> tuple[NDArray[np.int64], list[int]]:
        bounds = [0, *accumulate(len(self._share(start)) for start in batches.starts)]
        return (self._taken(batches.starts[0]) + np.arange(bounds[-1])) * self.world_size + self.rank, bounds

    def _numbers(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """The positions' numbers among the rank's samples. Padding repeats the last."""
        return np.minimum(positions % BEYOND_PASS // self.world_size, self._feed.end - 1)

    def indices(self, pass_number: int, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._feed.indices(self._numbers(positions))

    def is_padding(self, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        return positions >= self._length

    def others(self, positions: NDArray[np.int64], drawn: NDArray[np.float64], tries: int) -> NDArray[np.int64]:
        """Each is from its position's own block, since only that is in memory."""
        return self._feed.near(self._numbers(positions), drawn)

    def saved(self, place: Place) -> dict[str, Any]:
        if not place.position:
            return {"stream": {}}
        known = {"length": self.census.known_length, "counts": self.census.known_counts}
        return {"stream": known | {"bookmarks": self.bookmarks.saved(self.seed, *place)}}

    def load(self, state: Mapping[str, Any], seed: int, place: Place) -> None:
        if not place.position:
            return
        try:
            saved = state["stream"]
            world_size = len(saved["bookmarks"])
            if world_size == self.world_size:
                self.bookmarks.load(seed, place.pass_number, saved["bookmarks"])
                self.census.load(saved["length"], saved["counts"])
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ValueError("the state is damaged: its place in the stream cannot be read") from None
        if world_size != self.world_size:
            raise ValueError(
                f"the state was saved in mid-pass by {world_size} ranks, and a stream cannot share the rest out among "
                f"{self.world_size}. To start an epoch afresh, give the loader seed={seed}, and call set_epoch"
            )
