"""One request to a store, through its fsspec file system. Nothing here retries, or words an error.

fsspec's `cat_file` drops a reply's status and version, and cannot hand over a body as it arrives. For HTTP and S3 the
request is therefore made on the file system's own session, which costs no second request to learn the version.
"""

from functools import lru_cache
import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from pixfeed.errors import extra
from pixfeed.storage.urls import WEB_SCHEMES, Store, StoredObject, resolve

REQUESTS_AT_ONCE = 256  # for each store, in each process
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 15  # as s3fs has it
_URLS_KEPT = 1 << 12
_BUFFER_BYTES = 1 << 20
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
        self.turns = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self.has_answered = False

    @staticmethod
    def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
        """The options to make the file system with. A kept listing would hide an object's change."""
        return {"use_listings_cache": False} | options

    def path_of(self, item: StoredObject) -> str:
        return str(self.file_system._strip_protocol(item.secret_url()))

    async def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Call one of fsspec's methods. The name of its coroutine, if it has one, starts with an underscore."""
        if self.file_system.async_impl:
            return await getattr(self.file_system, f"_{method}")(*arguments, **keywords)
        return await asyncio.to_thread(getattr(self.file_system, method), *arguments, **keywords)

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


class _Web(Transport):
    """HTTP and HTTPS. A folder is listed by the links on its page."""

    def __init__(self, file_system: Any) -> None:
        super().__init__(file_system)
        self._keywords = dict(file_system.kwargs)
        self._url_of = lru_cache(_URLS_KEPT)(lambda item: file_system.encode_url(item.secret_url()))
        self._headers = {"Accept-Encoding": "identity", **self._keywords.pop("headers", {})}

    @staticmethod
    def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
        aiohttp = extra("aiohttp", "aiohttp", "an HTTP URL")

        async def get_client(**keywords: Any) -> Any:
            # aiohttp's own limits, five minutes for a request and a hundred connections, do not suit long streams.
            timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS)
            defaults = {"timeout": timeout, "read_bufsize": _BUFFER_BYTES, "connector": aiohttp.TCPConnector(limit=0)}
            return aiohttp.ClientSession(**defaults | keywords)

        return {"get_client": get_client, "encoded": True, "simple_links": False} | options

    async def describe(self, item: StoredObject) -> StoredObject:
        reply = await self.get(item, 0, 1)  # a URL that is signed for GET refuses HEAD
        try:
            await reply.read(1)  # so that the connection can be used again
        finally:
            reply.close()
        return item.as_of(reply.size, reply.version)

    async def entries(self, folder: StoredObject) -> Entries:
        page = (folder / "").secret_url().partition("?")[0]
        links = await self.call("ls", page, detail=False)
        names = {link.removeprefix(page).removeprefix("./") for link in links if link.startswith(page)}
        folders: list[StoredObject] = []
        files: list[StoredObject] = []
        for name in names:
            own_name = name.removesuffix("/")
            if own_name not in ("", ".", "..") and set(own_name).isdisjoint("/?#"):
                entry = folder / resolve(f"http://host/{own_name}").name
                (folders if name.endswith("/") else files).append(entry)
        return folders, files

    async def get(self, item: StoredObject, start: int, end: int | None) -> Reply:
        session = await self.file_system.set_session()
        headers = self._headers | ({"Range": _byte_range(start, end)} if start or end else {})
        response = await session.get(self._url_of(item), headers=headers, auto_decompress=False, **self._keywords)
        version = _plain_tag(response.headers.get("ETag")) or response.headers.get("Last-Modified")
        if response.status == 416:  # the range starts at or past the end
            response.release()
            return Reply(
                _span_in(response.headers.get("Content-Range"))[1] or 0, version, start, _nothing, lambda: None
            )
        if response.url.raw_path.endswith("/") and response.content_type == "text/html" and response.ok:
            response.release()
            raise FileNotFoundError  # it is a folder's page
        response.raise_for_status()
        first, size = _span_in(response.headers.get("Content-Range"), response.content_length)
        return Reply(size, version, first, response.content.read, response.release)


class _S3(Transport):
    """Amazon's S3, and the stores that speak its protocol."""

    @staticmethod
    def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
        configured = extra("fsspec.config", "fsspec", "a URL").conf.get("s3", {}).get("config_kwargs", {})
        settings = {"max_pool_connections": 2 * REQUESTS_AT_ONCE} | configured | options.get("config_kwargs", {})
        return Transport.with_defaults(options) | {"config_kwargs": settings}

    async def _ask(self, method: str, item: StoredObject, **keywords: str) -> Any:
        bucket, key, version_id = self.file_system.split_path(item.secret_url())
        if not key:
            raise FileNotFoundError
        if version_id:
            keywords["VersionId"] = version_id
        return await self.call("call_s3", method, Bucket=bucket, Key=key, **keywords)

    async def describe(self, item: StoredObject) -> StoredObject:
        response = await self._ask("head_object", item)
        return item.as_of(response["ContentLength"], _version_in(response))

    async def _listed(self, path: str) -> Any:
        return await self.call("lsdir", path)  # for a missing folder, `ls` would list all of its parent too

    async def get(self, item: StoredObject, start: int, end: int | None) -> Reply:
        try:
            response = await self._ask("get_object", item, **{"Range": _byte_range(start, end)} if start or end else {})
        except OSError as error:
            if status_of(error.__cause__) != 416:
                raise
            now = await self.describe(item)
            return Reply(now.size, now.version, start, _nothing, lambda: None)
        first, size = _span_in(response.get("ContentRange"), response["ContentLength"])
        body = response["Body"]
        return Reply(size, _version_in(response), first, body.read, body.close)


async def _nothing(_: int) -> bytes:
    return b""


def _byte_range(start: int, end: int | None) -> str:
    return f"bytes={start}-{'' if end is None else end - 1}"


def _span_in(content_range: str | None, content_length: int | None = None) -> tuple[int, int | None]:
    """Where a body starts, and its whole object's size, from a header such as "bytes 100-199/5000"."""
    if not content_range:
        return 0, content_length
    span, _, size = content_range.removeprefix("bytes").partition("/")
    first = span.partition("-")[0].strip()
    return int(first) if first.isdigit() else 0, int(size) if size.isdigit() else None


def _plain_tag(tag: str | None) -> str | None:
    return tag.removeprefix("W/").strip('"') if tag else None


def _version_in(details: dict[str, Any]) -> str | None:
    """Each file system has its own name for what changes when an object is written."""
    value = next((details[key] for key in _VERSION_KEYS if details.get(key)), None)
    return value and _plain_tag(str(value.timestamp() if isinstance(value, datetime) else value))


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status in an error of aiohttp, botocore, gcsfs, Azure's library, requests or httpx."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    found = (getattr(owner, name, None) for owner in (error, response) for name in ("status", "status_code", "code"))
    return next((status for status in found if isinstance(status, int) and 100 <= status < 600), None)


_KINDS: dict[str, type[Transport]] = {"s3": _S3, "s3a": _S3} | dict.fromkeys(WEB_SCHEMES, _Web)
# By process, host and options. A forked child leaves its parent's here, since closing them would close their sockets.
_transports: dict[tuple[Any, ...], Transport] = {}
_of_stores: "WeakKeyDictionary[Store, Transport]" = WeakKeyDictionary()
os.register_at_fork(after_in_child=_of_stores.clear)


def transport_for(item: StoredObject) -> Transport:
    """This process's way to an object's store. Making one may block, so never make one on the event loop."""
    store = item.store
    if store not in _of_stores:
        fsspec = extra("fsspec", "fsspec", "a URL")
        url = item.secret_url()
        host = "" if store.scheme in WEB_SCHEMES else urlsplit(url).netloc  # the web's is one session for all
        key = (os.getpid(), store.scheme, host, fsspec.utils.tokenize(store.options))
        if key not in _transports:
            kind = _KINDS.get(store.scheme, Transport)
            connect = partial(fsspec.core.url_to_fs, url if host else f"{store.scheme}://", skip_instance_cache=True)
            _transports.setdefault(key, kind(connect(**kind.with_defaults(dict(store.options)))[0]))
        _of_stores[store] = _transports[key]
    return _of_stores[store]
