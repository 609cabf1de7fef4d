"""Read several shards at once, and take their samples in turn, so that the order never depends on their speed."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from pixfeed.loader.streams.dealing import Lanes, Piece
from pixfeed.sources.streams.records import Record
from pixfeed.sources.streams.shards import Shards
from pixfeed.support.threads import ThreadPool, awaited, stop_if_cancelled


class Cursor(NamedTuple):
    """Where a lane goes on."""

    piece: int = 0
    row: int = 0
    offset: int = 0  # of that row in its shard, or 0 to find it by reading from the front


def _chunks(shards: Shards, pieces: list[Piece], start: Cursor) -> Iterator[deque[tuple[int, Record]]]:
    """A lane's records, each after the number of its piece. A chunk is empty only if it is the last."""
    chunk: deque[tuple[int, Record]] = deque()
    size = 0
    for number in range(start.piece, len(pieces)):
        piece = pieces[number]
        row, offset = (start.row, start.offset) if number == start.piece else (0, 0)
        for record in shards.records(piece.shard, row, offset):
            stop_if_cancelled()
            if piece.below(record.row) >= piece.end:
                break
            if piece.has(record.row):
                chunk.append((number, record))
                size += record.size
            if size >= shards.read_bytes:
                yield chunk
                chunk = deque()
                size = 0
        if chunk:  # so that the next shard is opened while these are used, and its errors come after them
            yield chunk
            chunk = deque()
            size = 0
    yield chunk


class _Lane:
    """Its next chunk is read on the pool while one is in use."""

    def __init__(self, chunks: Iterator[deque[tuple[int, Record]]], start: Cursor, pool: ThreadPool) -> None:
        self.cursor = start
        self._read = partial(pool.submit, chunks.__next__)
        self._chunk: deque[tuple[int, Record]] = deque()
        self._coming: Future[deque[tuple[int, Record]]] | None = self._read()

    def has_more(self) -> bool:
        if not self._chunk and self._coming:
            self._chunk = awaited(self._coming)
            self._coming = self._read() if self._chunk else None
        return bool(self._chunk)

    def take(self) -> Record:
        piece, record = self._chunk.popleft()
        self.cursor = Cursor(piece, record.row + 1, record.end)
        return record


class Interleaving:
    """The records of some lanes, from their `cursors` on, or else from their starts. The lane `turn` is first."""

    def __init__(self, shards: Shards, lanes: Lanes, pool: ThreadPool, turn: int, cursors: Sequence[Cursor]) -> None:
        self.turn = turn
        starts = zip(lanes, cursors or [Cursor()] * len(lanes), strict=True)
        self._lanes = [_Lane(_chunks(shards, pieces, start), start, pool) for pieces, start in starts]

    @property
    def cursors(self) -> tuple[Cursor, ...]:
        return tuple(lane.cursor for lane in self._lanes)

    def has_more(self) -> bool:
        """Wait for the next record, if there is one."""
        for _ in self._lanes:
            if self._lanes[self.turn].has_more():
                return True
            self.turn = (self.turn + 1) % len(self._lanes)
        return False

    def take(self) -> Record:
        """Call it after `has_more`."""
        record = self._lanes[self.turn].take()
        self.turn = (self.turn + 1) % len(self._lanes)
        return record
