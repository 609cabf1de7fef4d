"""One request to a store, through its fsspec file system. Nothing here retries, or words an error.

fsspec's `cat_file` drops a reply's status and version, and cannot hand over a body as it arrives. So `web` and `s3`
make their requests on their file systems' own sessions, and need no second one to learn the version.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import Any

from pixfeed.storage.urls import StoredObject
from pixfeed.support.threads import ThreadPool

REQUESTS_AT_ONCE = 256  # for each store, in each process
_BLOCKING_CALLS_AT_ONCE = 32
_FIRST_REQUESTS_AT_ONCE = 8
_TURNS_ADDED_PER_ROUND = 6
_PIECE_BYTES = 8 << 20  # what one request asks for, where a body cannot be read as it arrives
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "last_modified", "created")

Entries = tuple[list[StoredObject], list[StoredObject]]  # a folder's folders, and its files


@dataclass(slots=True)
class Reply:
    """A store's answer, whose body has yet to be read."""

    size: int | None  # of the whole object
    version: str | None
    start: int  # of the body in the object. It is 0 if the server ignores ranges
    read: Callable[[int], Awaitable[bytes]]  # gives about so many bytes of the range, and none at its end
    close: Callable[[], Any]


class Transport:
    """Any file system that fsspec knows. Its methods run on fsspec's event loop."""

    def __init__(self, file_system: Any) -> None:
        self.file_system = file_system
        self.turns = asyncio.Semaphore(_FIRST_REQUESTS_AT_ONCE)
        self._turn_count = _FIRST_REQUESTS_AT_ONCE
        self._answers = 0  # since a turn was last added
        self.has_answered = False

    def note_answer(self) -> None:
        """Each round of answers lets a few more requests run at once.

        A small server drops the connections that it cannot accept at once, and each of those then takes a second.
        """
        self.has_answered = True
        self._answers += 1
        if self._turn_count < REQUESTS_AT_ONCE and self._answers * _TURNS_ADDED_PER_ROUND >= self._turn_count:
            self._answers = 0
            self._turn_count += 1
            self.turns.release()

    @staticmethod
    def with_defaults(options: dict[str, Any], host: str) -> dict[str, Any]:
        """The options to make the file system with. A kept listing would hide an object's change."""
        return {"use_listings_cache": False} | options

    def path_of(self, item: StoredObject) -> str:
        return str(self.file_system._strip_protocol(item.secret_url()))

    async def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Call one of fsspec's methods. The name of its coroutine, if it has one, starts with an underscore."""
        if self.file_system.async_impl:
            return await getattr(self.file_system, f"_{method}")(*arguments, **keywords)
        blocking = partial(getattr(self.file_system, method), *arguments, **keywords)
        return await asyncio.wrap_future(_threads_of(os.getpid()).submit(blocking))

    async def describe(self, item: StoredObject) -> StoredObject:
        """The object with its size and version. Raises FileNotFoundError for a folder too."""
        path = self.path_of(item)
        self.file_system.invalidate_cache(path)
        details = await self.call("info", path)
        if details["type"] == "directory":
            raise FileNotFoundError
        return item.as_of(details["size"], _version_in(details))

    async def entries(self, folder: StoredObject) -> Entries:
        path = self.path_of(folder).rstrip("/")
        folders = []
        files = []
        for details in await self._listed(path):
            own_path = details["name"].rstrip("/")
            if own_path.strip("/") == path.strip("/"):  # the folder's own marker, or a file
                continue
            entry = folder / own_path.rpartition("/")[2]
            if details["type"] == "directory":
                folders.append(entry)
            else:
                files.append(entry.as_of(details["size"], _version_in(details)))
        return folders, files

    async def _listed(self, path: str) -> Any:
        return await self.call("ls", path or "/", detail=True)

    async def put(self, item: StoredObject, content: bytes) -> None:
        path = self.path_of(item)
        if not self.file_system.async_impl:  # the others are object stores, which have no folders
            await self.call("makedirs", path.rpartition("/")[0], exist_ok=True)
        await self.call("pipe_file", path, content)

    async def get(self, item: StoredObject, start: int, end: int | None) -> Reply:
        """Ask for the bytes from `start` to `end`, or to the object's end."""
        known = item if item.size is not None else await self.describe(item)
        assert known.size is not None
        end = known.size if end is None else min(end, known.size)
        position = start

        async def read(_: int) -> bytes:
            nonlocal position
            if position >= end:
                return b""
            piece_end = min(position + _PIECE_BYTES, end)
            piece: bytes = await self.call("cat_file", self.path_of(item), start=position, end=piece_end)
            now = await self.describe(item)  # afterwards, so that no change slips by
            reply.size = now.size
            reply.version = now.version
            position += len(piece)
            return piece

        reply = Reply(known.size, known.version, start, read, lambda: None)
        return reply


@cache
def _threads_of(process: int) -> ThreadPool:
    """For file systems that block. asyncio's own threads are few, and keep a program from ending."""
    return ThreadPool(_BLOCKING_CALLS_AT_ONCE, "storage")


def empty_reply(size: int | None, version: str | None, start: int) -> Reply:
    async def read(_: int) -> bytes:
        return b""

    return Reply(size, version, start, read, lambda: None)


def byte_range(start: int, end: int | None) -> str:
    return f"bytes={start}-{'' if end is None else end - 1}"


def range_header(start: int, end: int | None) -> dict[str, str]:
    """The header that asks for some bytes. A whole object needs none, and an empty one would refuse it."""
    return {"Range": byte_range(start, end)} if start or end else {}


def span_in(content_range: str | None, content_length: int | None = None) -> tuple[int, int | None]:
    """Where a body starts, and its whole object's size, from a header such as "bytes 100-199/5000"."""
    if not content_range:
        return 0, content_length
    span, _, size = content_range.removeprefix("bytes").partition("/")
    first = span.partition("-")[0].strip()
    return int(first) if first.isdigit() else 0, int(size) if size.isdigit() else None


def plain_tag(tag: str | None) -> str | None:
    return tag.removeprefix("W/").strip('"') if tag else None


def _version_in(details: dict[str, Any]) -> str | None:
    """Each file system has its own name for what changes when an object is written."""
    value = next((details[key] for key in _VERSION_KEYS if details.get(key)), None)
    return value and plain_tag(str(value.timestamp() if isinstance(value, datetime) else value))


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status in an error of aiohttp, botocore, gcsfs, Azure's library, requests or httpx."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    found = (getattr(owner, name, None) for owner in (error, response) for name in ("status", "status_code", "code"))
    return next((status for status in found if isinstance(status, int) and 100 <= status < 600), None)
