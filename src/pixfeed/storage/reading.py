"""Read objects: many ranges at once, or one from front to back. A body that breaks off is resumed where it broke."""

import asyncio
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pixfeed.errors import printable
from pixfeed.storage.errors import ObjectChanged, ObjectMissing
from pixfeed.storage.retrying import Retries, for_each, start, wait_for
from pixfeed.storage.transport import Reply, Transport
from pixfeed.storage.urls import Range, StoredObject
from pixfeed.system.pool import Pool

# Ranges share a request if the gap between them is small. A request costs as much CPU time as the larger of these.
_SMALL_GAP = 32 << 10
_LARGEST_GAP = 256 << 10
_MOST_WASTE = 0.25  # of the wanted bytes, which gaps between those two sizes may add
_LARGEST_REQUEST = 8 << 20  # that ranges are joined into
_PIECE_BYTES = 1 << 20
_EVERYTHING = 1 << 62
_ALIGNMENT = 64
_BLOCK_BYTES = 16 << 20
_pool = Pool(8)


class _Download:
    """A range that is being read, over as many requests as it takes. `item` has a size and version after the first."""

    def __init__(self, item: StoredObject, start: int, end: int | None) -> None:
        self.item = item
        self._position = start
        self._end = _EVERYTHING if end is None else end
        self._reply: Reply | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._process = os.getpid()

    async def read(self, count: int) -> bytes:
        """At least so many more bytes, and seldom more than that. There are fewer only at the end."""
        pieces: list[bytes] = []
        await self._hand_over(count, pieces.append)
        return b"".join(pieces)

    async def read_into(self, target: memoryview) -> memoryview:
        """Fill a buffer that is as long as the range. Returns the part that was filled."""
        first = self._position

        def place(piece: bytes) -> None:
            start = self._position - first
            target[start : start + len(piece)] = piece

        await self._hand_over(len(target), place)
        return target[: self._position - first]

    async def _hand_over(self, count: int, take: Callable[[bytes], None]) -> None:
        retries = Retries(self.item)
        goal = self._position + count
        self._loop = asyncio.get_running_loop()
        while True:
            try:
                async with retries.transport.turns:
                    return await self._read_until(goal, take, retries)
            except Exception as error:
                failure = error
            self.close()
            await retries.wait_or_raise(failure)

    async def _read_until(self, goal: int, take: Callable[[bytes], None], retries: Retries) -> None:
        while (lacking := self._end_before(goal) - self._position) > 0:
            reply = self._reply or await self._ask(retries.transport)
            piece = await reply.read(min(lacking, _PIECE_BYTES))
            self._check_version(reply)
            if piece:
                retries.note_progress()
                take(piece)
                self._position += len(piece)
            elif self.item.size is None:  # a body of no stated length has ended as it should
                self._end = self._position
            elif self._position < self.item.size:
                raise EOFError("the reply ended early")

    def _end_before(self, goal: int) -> int:
        return min(goal, self._end, _EVERYTHING if self.item.size is None else self.item.size)

    async def _ask(self, transport: Transport) -> Reply:
        """Ask for the rest. If the server ignores ranges, read up to where it starts."""
        reply = await transport.get(self.item, self._position, None if self._end == _EVERYTHING else self._end)
        self._reply = reply
        transport.note_answer()
        unwanted = self._position - reply.start
        if unwanted < 0:
            raise ValueError("the server sent another range than was asked for")
        while unwanted and (skipped := await reply.read(min(unwanted, _PIECE_BYTES))):
            unwanted -= len(skipped)
        return reply

    def _check_version(self, reply: Reply) -> None:
        item = self.item
        if item.size is None and item.version is None:
            self.item = item.as_of(reply.size, reply.version)
        elif _differ(item.size, reply.size) or _differ(item.version, reply.version):
            raise ObjectChanged(printable(f"{item} has changed since it was opened; open it again"))

    def close(self) -> None:
        if self._reply is not None:
            self._reply.close()
            self._reply = None

    def close_from_any_thread(self, under_way: Future[bytes] | None) -> None:
        """Cancel a read, and close. A forked child leaves the connection alone, since it is its parent's."""
        if self._process != os.getpid():
            return
        if under_way is not None:
            under_way.cancel()
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self.close)


def _differ(known: object, found: object) -> bool:
    return known is not None and found is not None and known != found


@dataclass(slots=True)
class _Request:
    """Ranges of one object that lie so close that they are fetched together."""

    item: StoredObject
    start: int
    end: int | None
    numbers: list[int]  # of the ranges
    target: memoryview | None = None  # for its bytes, if their number is known

    @property
    def length(self) -> int | None:
        size = self.item.size
        return None if size is None else max((size if self.end is None else min(self.end, size)) - self.start, 0)


def _joined(ranges: Sequence[Range]) -> list[_Request]:
    """The requests for the ranges that are not empty, in the order in which they are first needed."""
    numbers = [number for number, (_, first, end) in enumerate(ranges) if first != end]
    numbers.sort(key=lambda number: (ranges[number].item.url, ranges[number].start))
    largest_gap = _gap_worth_closing([ranges[number] for number in numbers])
    requests: list[_Request] = []
    last = None
    for number in numbers:
        item, first, end = ranges[number]
        if (
            last is not None
            and last.item is item
            and last.end is not None
            and end is not None
            and first - last.end <= largest_gap
            and end - last.start <= _LARGEST_REQUEST
        ):
            last.end = max(last.end, end)
            last.numbers.append(number)
        else:
            last = _Request(item, first, end, [number])
            requests.append(last)
    return sorted(requests, key=lambda request: min(request.numbers))


def _gap_worth_closing(ranges: list[Range]) -> int:
    """The widest gap between sorted ranges to read across. The narrowest go first, while they waste little."""
    allowance = _MOST_WASTE * sum(end - first for _, first, end in ranges if end)
    gaps = sorted(after.start - one.end for one, after in pairwise(ranges) if one.end and one.item is after.item)
    for gap in gaps:
        allowance -= max(gap, 0)
        if allowance < 0:
            return min(max(gap - 1, _SMALL_GAP), _LARGEST_GAP)
    return _LARGEST_GAP


def _give_memory(requests: list[_Request]) -> None:
    """Give a target to each request whose length is known.

    Fresh pages would cost a fifth as much again as the requests do. So targets are cut from blocks of one size, which
    any later call can reuse, whatever it reads in all.
    """
    lengths = [(request, length) for request in requests if (length := request.length) is not None]
    unplaced_bytes = sum(_aligned(length) for _, length in lengths)
    free = memoryview(b"")
    for request, length in lengths:
        if length > len(free):
            free = _pool.empty((max(length, min(unplaced_bytes, _BLOCK_BYTES)),), np.dtype(np.uint8)).data
        request.target = free[:length]
        free = free[_aligned(length) :]
        unplaced_bytes -= _aligned(length)


def _aligned(length: int) -> int:
    return -(-length // _ALIGNMENT) * _ALIGNMENT


def start_reading(ranges: Sequence[Range], missing_ok: bool = False) -> Future[list[Any]]:
    """Begin to fetch ranges, many at once. `retrying.wait_for` then gives what `read_ranges` does."""
    contents = [memoryview(b"") if first == end else None for _, first, end in ranges]

    async def fetch(request: _Request) -> None:
        download = _Download(request.item, request.start, request.end)
        try:
            if request.target is None:
                body = memoryview(await download.read(_EVERYTHING))
            else:
                body = await download.read_into(request.target)
        except ObjectMissing:
            if missing_ok:
                return
            raise
        finally:
            download.close()
        for number in request.numbers:
            _, first, end = ranges[number]
            contents[number] = body[first - request.start : None if end is None else end - request.start]

    async def fetch_all() -> list[Any]:
        await for_each(requests, fetch)
        return contents

    requests = _joined(ranges)
    _give_memory(requests)
    return start((request.item for request in requests), fetch_all)


def read_ranges(ranges: Sequence[Range], missing_ok: bool = False) -> list[Any]:
    """A memoryview for each range; with `missing_ok`, None where there is no such object. Raises StorageError.

    As with a file, a range that reaches past its object's end comes back shorter.
    """
    return wait_for(start_reading(ranges, missing_ok))


def read(item: StoredObject, start: int = 0, end: int | None = None) -> bytes:
    """One range, or a whole object."""
    return bytes(read_ranges([Range(item, start, end)])[0])


class ObjectStream(io.RawIOBase):
    """An object from `offset` to its end, in one request while nothing fails. Close it when done.

    The request is made at once, and one piece is always fetched ahead of the reader. `read` may give fewer bytes than
    were asked for; `io.BufferedReader` mends that. A forked child must open its own.
    """

    def __init__(self, item: StoredObject, offset: int = 0, piece_bytes: int = _PIECE_BYTES) -> None:
        self._download = _Download(item, offset, None)
        self._position = offset
        self._piece_bytes = piece_bytes
        self._piece = memoryview(b"")
        self._next: Future[bytes] | None = None
        self._fetch_next()

    @property
    def item(self) -> StoredObject:
        """The object, which has its size and version once something has been read."""
        return self._download.item

    def _fetch_next(self) -> None:
        download = self._download  # the request must not keep this stream alive
        count = self._piece_bytes
        self._next = start([download.item], lambda: download.read(count))

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self.closed:
            raise ValueError("the stream is closed")
        if not self._piece and self._next is not None:
            self._piece = memoryview(wait_for(self._next))
            self._next = None
            if len(self._piece) >= self._piece_bytes:
                self._fetch_next()
        target = memoryview(buffer).cast("B")
        count = min(len(target), len(self._piece))
        target[:count] = self._piece[:count]
        self._piece = self._piece[count:]
        self._position += count
        return count

    def close(self) -> None:
        if not self.closed:
            self._download.close_from_any_thread(self._next)
        super().close()


class ObjectFile(io.RawIOBase):
    """An object as a file that can seek, for libraries that read a directory or a footer. Each read is a request."""

    def __init__(self, item: StoredObject, fetch: Callable[[list[Range]], list[Any]] = read_ranges) -> None:
        self._fetch = fetch
        if item.size is None:
            raise ValueError(printable(f"the size of {item} is not known, so it can only be read from front to back"))
        self.item = item
        self._size = item.size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._position + size, self._size)
        content = bytes(self._fetch([Range(self.item, self._position, end)])[0]) if self._position < end else b""
        self._position += len(content)
        return content

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        content = self.read(len(target))
        target[: len(content)] = content
        return len(content)
