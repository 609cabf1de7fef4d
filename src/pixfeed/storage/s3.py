"""Amazon's S3, and the stores that speak its protocol, through s3fs.

botocore spends over a millisecond on making each request and parsing its reply, which is more than decoding an image
takes. So s3fs signs a URL for each object, and its ranges are asked for on botocore's own session, with the user's
certificates, proxies and timeouts. Whatever is not answered with the range goes the usual way, which names the cause.
"""

import re
import time
from typing import Any

from pixfeed.errors import extra
from pixfeed.storage.transport import (
    REQUESTS_AT_ONCE,
    Reply,
    Transport,
    byte_range,
    empty_reply,
    plain_tag,
    range_header,
    span_in,
    status_of,
)
from pixfeed.storage.urls import StoredObject

_SIGNATURE_SECONDS = 900
_SIGNATURES_KEPT = 1 << 16
_USUAL_BUCKET = re.compile(r"[\w.-]+(?<!--x-s3)")  # directory buckets and access points have signatures of their own
_PARTIAL_CONTENT = 206
_REFUSALS = (301, 307, 400, 401, 403)


class S3(Transport):
    """The transport for one bucket."""

    def __init__(self, file_system: Any) -> None:
        super().__init__(file_system)
        self._request_type = extra("botocore.awsrequest", "s3fs", "an S3 URL").AWSPreparedRequest
        self._signed: dict[StoredObject, tuple[str, Any, float]] = {}  # the URL, its session, and when to sign again
        self._takes_signed_urls = True

    @staticmethod
    def with_defaults(options: dict[str, Any], host: str) -> dict[str, Any]:
        settings: dict[str, Any] = {"max_pool_connections": 2 * REQUESTS_AT_ONCE}
        if _USUAL_BUCKET.fullmatch(host):  # or botocore would sign URLs in a form that many stores have dropped
            settings["signature_version"] = "s3v4"
        settings |= extra("fsspec.config", "fsspec", "a URL").conf.get("s3", {}).get("config_kwargs", {})
        return Transport.with_defaults(options, host) | {"config_kwargs": settings | options.get("config_kwargs", {})}

    async def _call_s3(self, method: str, item: StoredObject, **keywords: str) -> Any:
        bucket, key, version_id = self.file_system.split_path(item.secret_url())
        if not key:
            raise FileNotFoundError
        if version_id:
            keywords["VersionId"] = version_id
        return await self.call("call_s3", method, Bucket=bucket, Key=key, **keywords)

    async def describe(self, item: StoredObject) -> StoredObject:
        response = await self._call_s3("head_object", item)
        return item.as_of(response["ContentLength"], plain_tag(response.get("ETag")))

    async def _listed(self, path: str) -> Any:
        return await self.call("lsdir", path)  # for a missing folder, `ls` would list all of its parent too

    async def get(self, item: StoredObject, start: int, end: int | None) -> Reply:
        if item.size is None or not self._takes_signed_urls:
            return await self._get_as_usual(item, start, end)

        was_signed = item in self._signed
        url, session = await self._signed_url(item)
        request = self._request_type("GET", url, {"Range": byte_range(start, end)}, None, stream_output=True)
        response = (await session.send(request)).raw
        if response.status == _PARTIAL_CONTENT:
            first, size = span_in(response.headers.get("Content-Range"))
            return Reply(size, plain_tag(response.headers.get("ETag")), first, response.content.read, response.release)

        response.release()
        self._signed.pop(item, None)  # its credentials may have expired
        reply = await self._get_as_usual(item, start, end)
        if response.status in _REFUSALS and not was_signed:  # as where the requester pays, or brings the key
            self._takes_signed_urls = False
        return reply

    async def _signed_url(self, item: StoredObject) -> tuple[str, Any]:
        known = self._signed.get(item)
        if known is None or known[2] < time.monotonic():
            if len(self._signed) >= _SIGNATURES_KEPT:
                self._signed.clear()
            url = await self.call("url", item.secret_url(), expires=2 * _SIGNATURE_SECONDS)
            client = await self.file_system.get_s3(self.file_system.split_path(item.secret_url())[0])
            known = self._signed[item] = (url, client._endpoint.http_session, time.monotonic() + _SIGNATURE_SECONDS)
        return known[:2]

    async def _get_as_usual(self, item: StoredObject, start: int, end: int | None) -> Reply:
        try:
            response = await self._call_s3("get_object", item, **range_header(start, end))
        except OSError as error:
            if status_of(error.__cause__) != 416:  # the range starts at or past the end
                raise
            now = await self.describe(item)
            return empty_reply(now.size, now.version, start)
        first, size = span_in(response.get("ContentRange"), response["ContentLength"])
        body = response["Body"]
        return Reply(size, plain_tag(response.get("ETag")), first, body.read, body.close)
