"""How many samples a stream's shards hold. Nothing is read for that until several ranks must take equal steps."""

from pixfeed.loader.streams.board import Board
from pixfeed.loader.streams.dealing import LANES
from pixfeed.sources.streams.stream import Stream
from pixfeed.support.arguments import whole
from pixfeed.support.parallel import map_tasks
from pixfeed.support.threads import stop_if_cancelled

_MOST_SAMPLES = 2**62


class Census:
    """Counts the shards where that is quick, or where an estimate would not do."""

    def __init__(self, stream: Stream, shuffle: bool, board: Board) -> None:
        self._stream = stream
        self._shuffle = shuffle
        self._board = board
        self.known_counts: list[int] | None = None
        self.known_length = stream.length

    @property
    def is_exact(self) -> bool:
        """Whether the shards are counted, and not estimated.

        An unshuffled pass is an evaluation or an export, which must have every sample, however long that takes.
        """
        must_count = self._stream.length is None and not self._shuffle
        return must_count or self._stream.shards.is_quick_to_count(self._stream.first_size)

    def load(self, length: int | None, counts: list[int] | None) -> None:
        """Take what a saved state knew. Raises TypeError or ValueError if that is damaged."""
        if counts is not None and len(counts) != len(self._stream.shards):
            raise ValueError("it counts other shards")
        self.known_counts = None if counts is None else [whole("count", count, 0, _MOST_SAMPLES) for count in counts]
        self.known_length = None if length is None else whole("length", length, 0, _MOST_SAMPLES)

    def rough_length(self) -> int:
        """About how many samples there are, going by the sizes of the first shard and of its first samples."""
        sizes = [record.size for record in self._stream.head.records.values()]
        return max(self._stream.first_size * len(sizes) // sum(sizes), len(sizes)) * len(self._stream.shards)

    def length(self) -> int | None:
        """How many samples a pass has, for all ranks. It is None for a lone rank that may simply read to the end."""
        if self.known_length is None and self._board.ranks.world_size > 1:
            counts = self.counts()
            self.known_length = sum(counts) if counts else self._estimate()
        return self.known_length

    def _estimate(self) -> int:
        head_shard = self._stream.head.records[0].shard  # the first that is neither empty nor unreadable
        return self._count(None, head_shard) * len(self._stream.shards)

    def counts(self) -> list[int] | None:
        """How many samples each shard has, or None if they are not to be counted.

        Each rank starts with other shards and posts its counts, so together they read most shards only once.
        """
        if self.known_counts is None and self.is_exact:
            shard_count = len(self._stream.shards)
            ranks = self._board.ranks
            shards = sorted(range(shard_count), key=lambda shard: (shard - ranks.rank) % ranks.world_size)
            counts = [0] * shard_count
            for shard, count in zip(shards, map_tasks("threads", LANES, self._count, None, shards), strict=True):
                stop_if_cancelled()
                counts[shard] = count
            self.known_counts = counts
        return self.known_counts

    def _count(self, _: None, shard: int) -> int:
        for posted in self._board.read([f"count/{shard}"]):
            return int(posted)
        count = self._stream.shards.count(shard)
        self._board.post(f"count/{shard}", count)
        return count
