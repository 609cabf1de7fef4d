"""What a Loader has for a stream, in the places of its `Grouper` and its `Identity`."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields

from pixfeed.loader.grouping.grouper import SortsImages
from pixfeed.loader.order import Order
from pixfeed.loader.runtime import Resources
from pixfeed.loader.spec import Options
from pixfeed.loader.state import Identity
from pixfeed.loader.streams.board import Board
from pixfeed.loader.streams.bookmarks import Bookmarks
from pixfeed.loader.streams.census import Census
from pixfeed.loader.streams.order import StreamOrder
from pixfeed.sources.pose.each_person import source_for
from pixfeed.sources.streams.stream import Stream
from pixfeed.steps.base import Step, every_step
from pixfeed.support.arguments import flag

_IN_ANY_ORDER = "Open the same shards with pf.Tar or pf.Parquet, which read them in any order"


class Streaming:
    """Makes the orders for one stream. What it has found out about the shards outlasts a change of steps."""

    def __init__(self, stream: Stream, options: Options, resources: Resources) -> None:
        for name in ("weights", "sampler", "batch_sampler", "group_by"):
            if getattr(options, name) is not None:
                raise ValueError(f"a Stream is read from front to back, so it takes no {name}. {_IN_ANY_ORDER}")
        if resources.cache == "decoded" or resources.cache_dir:
            raise ValueError(f"nothing of a Stream is kept between passes, so it has no such cache. {_IN_ANY_ORDER}")
        shuffle = flag("shuffle", options.shuffle)
        facts = (stream.head.digest(), stream.shards.name(0), stream.length, stream.buffer_bytes, shuffle)
        board = Board(resources.ranks, hashlib.sha256(ascii(facts).encode()).hexdigest()[:16])
        self.stream = stream
        self._census = Census(stream, shuffle, board)
        self._bookmarks = Bookmarks(board)

    def order(self, order: Order, steps: Sequence[Step]) -> StreamOrder:
        """The stream's order, with the settings of a plain one."""
        for step in every_step(steps):
            if isinstance(step, SortsImages):
                problem = f"{type(step).__name__} must list all the samples first, which a Stream cannot"
                raise ValueError(f"{problem}. {_IN_ANY_ORDER}")
        if source_for(self.stream.head, steps, may_renumber=True) is not self.stream.head:
            raise ValueError(f"these steps take a sample for each person, which a Stream cannot list. {_IN_ANY_ORDER}")
        settings = {field.name: getattr(order, field.name) for field in fields(Order)}
        settings["size"] = self.stream.length or self._census.rough_length()
        return StreamOrder(**settings, stream=self.stream, census=self._census, bookmarks=self._bookmarks)

    def identity(self, order: Order) -> Identity:
        return _StreamIdentity(self.stream, order)


class _StreamIdentity(Identity):
    """A stream is known by the names of its shards and of its first samples. Its bookmarks vouch for the rest."""

    is_of_stream = True

    def __init__(self, stream: Stream, order: Order) -> None:
        super().__init__(stream.head, order)
        self.facts["samples"] = stream.length or 0

    def probes(self, seed: int, pass_number: int) -> list[str]:
        return []
