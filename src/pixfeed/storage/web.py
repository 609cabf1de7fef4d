"""HTTP and HTTPS, on the aiohttp session of fsspec's file system. A folder is listed by the links on its page."""

from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from pixfeed.errors import extra
from pixfeed.storage.credentials import is_public_header
from pixfeed.storage.transport import Entries, Reply, Transport, byte_range, empty_reply, plain_tag, span_in
from pixfeed.storage.urls import StoredObject, resolve

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 15  # as s3fs has it
_URLS_KEPT = 1 << 12
_BUFFER_BYTES = 1 << 20

_asked_for: ContextVar[Any] = ContextVar("asked_for")  # the URL of this task's request, before any redirect


async def _keep_credentials_home(request: Any, send: Any) -> Any:
    """After a redirect to another host, aiohttp by itself would still send headers such as X-Api-Key."""
    asked = _asked_for.get()
    if (request.url.scheme, request.url.host, request.url.port) != (asked.scheme, asked.host, asked.port):
        for name in [name for name in request.headers if not is_public_header(name)]:
            request.headers.popall(name, None)
    return await send(request)


class Web(Transport):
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
        page = (folder / "").secret_url().partition("?")[0]
        _asked_for.set(self._url_of(folder))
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
        headers = self._headers | ({"Range": byte_range(start, end)} if start or end else {})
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
