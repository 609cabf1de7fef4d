"""HTTP and HTTPS, on the aiohttp session of fsspec's file system. A folder is listed by the links on its page."""

import html
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from pixfeed.errors import extra
from pixfeed.storage.credentials import is_public_header
from pixfeed.storage.transport import Entries, Reply, Transport, empty_reply, plain_tag, range_header, span_in
from pixfeed.storage.urls import StoredObject, decoded_path

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 15  # as s3fs has it
_URLS_KEPT = 1 << 12
_BUFFER_BYTES = 1 << 20
# fsspec's own pattern cuts a link short at an apostrophe, and its listing drops names that start with "http".
_LINK = re.compile(r"""<a\s(?:[^>]*?\s)?href\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)""", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")  # with no semicolon, as in "a&regex", it is plain text in a link
_BARE_NAME = re.compile(r"[^:/?#&]*/?")  # as most links are, which then need no parsing

_asked_for: ContextVar[Any] = ContextVar("asked_for")  # the URL of this task's request, before any redirect


async def _keep_credentials_home(request: Any, send: Any) -> Any:
    """After a redirect to another host, aiohttp by itself would still send headers such as X-Api-Key."""
    asked = _asked_for.get()
    if (request.url.scheme, request.url.host, request.url.port) != (asked.scheme, asked.host, asked.port):
        for name in [name for name in request.headers if not is_public_header(name)]:
            request.headers.popall(name, None)
    return await send(request)


def _names_linked(page: str, page_url: Any) -> Iterator[str]:
    """The names in a folder that its page links to. A folder's ends with a slash."""
    for value in _LINK.findall(page):
        link = value[1:-1] if value[0] in "\"'" else value
        name = decoded_path(link) if _BARE_NAME.fullmatch(link) else _path_below(page_url, link)
        if name.removesuffix("/") not in ("", ".", "..") and "/" not in name[:-1]:
            yield name


def _path_below(page_url: Any, link: str) -> str:
    """Where a link leads, counted from its page's folder. It is empty if that is anywhere else."""
    link = _ENTITY.sub(lambda entity: html.unescape(entity[0]), link)
    try:
        target = page_url.join(type(page_url)(link, encoded=True))
        is_on_host = target.raw_host == page_url.raw_host
    except ValueError:  # it is no URL
        return ""
    folder = decoded_path(page_url.raw_path)
    path = decoded_path(target.raw_path)
    return path.removeprefix(folder) if is_on_host and path.startswith(folder) else ""


class Web(Transport):
    """The transport for all web servers that are reached with the same options."""

    def __init__(self, file_system: Any) -> None:
        super().__init__(file_system)
        self._keywords = dict(file_system.kwargs)
        self._url_of = lru_cache(_URLS_KEPT)(lambda item: file_system.encode_url(item.secret_url()))
        self._headers = {"Accept-Encoding": "identity", **self._keywords.pop("headers", {})}

    @staticmethod
    def with_defaults(options: dict[str, Any], host: str) -> dict[str, Any]:
        aiohttp = extra("aiohttp", "aiohttp", "an HTTP URL")

        async def get_client(**keywords: Any) -> Any:
            # aiohttp's own limits, five minutes for a request and a hundred connections, do not suit long streams.
            timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS)
            defaults = {"timeout": timeout, "read_bufsize": _BUFFER_BYTES, "connector": aiohttp.TCPConnector(limit=0)}
            middlewares = (*keywords.pop("middlewares", ()), *([_keep_credentials_home] if options else []))
            return aiohttp.ClientSession(**defaults | keywords, middlewares=middlewares)

        return {"get_client": get_client, "encoded": True, "simple_links": False} | options

    async def describe(self, item: StoredObject) -> StoredObject:
        reply = await self.get(item, 0, 1)  # a URL that is signed for GET refuses HEAD
        try:
            await reply.read(1)  # so that the connection can be used again
        finally:
            reply.close()
        return item.as_of(reply.size, reply.version)

    async def entries(self, folder: StoredObject) -> Entries:
        session = await self.file_system.set_session()
        url = self._url_of(folder / "").with_query(None)
        _asked_for.set(url)
        async with session.get(url, **self.file_system.kwargs) as response:
            response.raise_for_status()
            is_page = response.content_type == "text/html" or "Content-Type" not in response.headers
            page = await response.text(errors="surrogateescape") if is_page else ""
        names = set(_names_linked(page, url))
        folders = [folder / name.removesuffix("/") for name in names if name.endswith("/")]
        return folders, [folder / name for name in names if not name.endswith("/")]

    async def get(self, item: StoredObject, start: int, end: int | None) -> Reply:
        session = await self.file_system.set_session()
        headers = self._headers | range_header(start, end)
        url = self._url_of(item)
        _asked_for.set(url)
        response = await session.get(url, headers=headers, auto_decompress=False, **self._keywords)
        version = plain_tag(response.headers.get("ETag")) or response.headers.get("Last-Modified")
        if response.status == 416:  # the range starts at or past the end
            response.release()
            _, size = span_in(response.headers.get("Content-Range"))
            return empty_reply(size or 0, version, start)
        if response.url.raw_path.endswith("/") and response.content_type == "text/html" and response.ok:
            response.release()
            raise FileNotFoundError  # it is a folder's page
        response.raise_for_status()
        first, size = span_in(response.headers.get("Content-Range"), response.content_length)
        return Reply(size, version, first, response.content.read, response.release)
