"""Read several shards at once, and take their samples in turn, so that the order never depends on their speed."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count
from typing import NamedTuple, TypeAlias

from pixfeed.loader.streams.dealing import Lanes, Piece
from pixfeed.sources.streams.records import Record
from pixfeed.sources.streams.shards import Shards
from pixfeed.support.threads import ThreadPool, awaited, stop_if_cancelled


class Cursor(NamedTuple):
    """Where a lane goes on."""

    piece: int = 0
    row: int = 0
    offset: int = 0  # of that row in its shard, or 0 to find it by reading from the front


_Chunk: TypeAlias = deque[tuple[Cursor, Record]]  # each record with the cursor after it


def _chunks(shards: Shards, piece: Piece, start: Cursor) -> Iterator[_Chunk]:
    """A piece's records, some at a time."""
    chunk: _Chunk = deque()
    size = 0
    for record in shards.records(piece.shard, start.row, start.offset):
        stop_if_cancelled()
        if piece.below(record.row) >= piece.end:
            break
        if piece.has(record.row):
            chunk.append((Cursor(start.piece, record.row + 1, record.end), record))
            size += record.size
        if size >= shards.read_bytes:
            yield chunk
            chunk = deque()
            size = 0
    if chunk:
        yield chunk


class _OpenPiece:
    """A piece that is being read. Its thread reads the next chunk while one is in use."""

    def __init__(self, chunks: Iterator[_Chunk], thread: ThreadPool) -> None:
        self.thread = thread
        self._read = partial(thread.submit, lambda: next(chunks, None))
        self._coming = self._read()

    def next_chunk(self) -> _Chunk | None:
        if chunk := awaited(self._coming):
            self._coming = self._read()
        return chunk


class _Lane:
    """Pieces one after another, of which one is open for each of its threads."""

    def __init__(self, shards: Shards, pieces: list[Piece], start: Cursor, threads: Sequence[ThreadPool]) -> None:
        self.cursor = start
        starts = chain([start], map(Cursor, count(start.piece + 1)))
        self._unopened = map(partial(_chunks, shards), pieces[start.piece :], starts)
        self._chunk: _Chunk = deque()
        self._open = deque[_OpenPiece]()
        for thread in threads:
            self._open_next(thread)

    def _open_next(self, thread: ThreadPool) -> None:
        if chunks := next(self._unopened, None):
            self._open.append(_OpenPiece(chunks, thread))

    def has_more(self) -> bool:
        while not self._chunk and self._open:
            if chunk := self._open[0].next_chunk():
                self._chunk = chunk
            else:
                self._open_next(self._open.popleft().thread)
        return bool(self._chunk)

    def take(self) -> Record:
        self.cursor, record = self._chunk.popleft()
        return record


class Interleaving:
    """The records of some lanes, from their `cursors` on, or else from their starts. The lane `turn` is first.

    A lane keeps its own `threads`. Each thread's heap then holds a steady share of the samples, and does not grow.
    """

    def __init__(
        self, shards: Shards, lanes: Lanes, threads: Sequence[ThreadPool], turn: int, cursors: Sequence[Cursor]
    ) -> None:
        self.turn = turn
        self._lanes = [
            _Lane(shards, pieces, cursors[number] if cursors else Cursor(), threads[number :: len(lanes)])
            for number, pieces in enumerate(lanes)
        ]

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
        """The next record. Call it only after `has_more` has said that there is one."""
        record = self._lanes[self.turn].take()
        self.turn = (self.turn + 1) % len(self._lanes)
        return record
