"""Run requests on fsspec's event loop, repeat those that may pass, and put the failures of the rest into words.

fsspec's HTTP file system retries nothing. s3fs and botocore retry a request a few times, for some seconds, but never
resume a body. So the patience here is measured in time, and whatever they spend counts towards it.
"""

import asyncio
import os
import random
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from pixfeed.errors import extra, printable
from pixfeed.storage.connecting import transport_for
from pixfeed.storage.errors import AccessRefused, ObjectMissing, StorageError, StoreUnavailable
from pixfeed.storage.transport import REQUESTS_AT_ONCE, Transport, status_of
from pixfeed.storage.urls import StoredObject
from pixfeed.support.threads import POLL_SECONDS, stop_if_cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 30  # unless PIXFEED_RETRY_SECONDS says
_FIRST_CONTACT_SECONDS = 3  # a host that has never been reached is more often misspelt than down
_FEWEST_TRIES = 3
_FIRST_WAIT_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 4
_PASSING_STATUSES = (408, 425, 429)
# By name, since these libraries are optional: aiohttp, botocore, Azure's, requests and httpx.
_PASSING_CLASSES = {
    *("ClientConnectionError", "ClientPayloadError", "HttpProcessingError"),
    *("HTTPClientError", "ConnectionError", "IncompleteReadError", "ResponseParserError"),
    *("ServiceRequestError", "ServiceResponseError", "Timeout", "ChunkedEncodingError", "TransportError"),
}
_UNREACHABLE_CLASSES = {"ConnectionRefusedError", "gaierror", "EndpointConnectionError"}
_jitter = random.Random()  # not the global generator, which is the user's


class Retries:
    """Decides, for one object, whether to try again."""

    def __init__(self, item: StoredObject) -> None:
        self._item = item
        self.transport = transport_for(item)
        self._failures = 0
        self._first_failed_at = 0.0

    def note_progress(self) -> None:
        """Something has arrived, so the patience starts afresh."""
        self._failures = 0

    async def wait_or_raise(self, error: Exception) -> None:
        """Wait before the next try, or raise a StorageError. Call it outside `except`, so that nothing is chained."""
        if isinstance(error, StorageError):
            raise error
        status = next(filter(None, map(status_of, _chain(error))), None)
        if not _may_pass(error, status):
            raise final_error(self._item, error, status)
        if not self._failures:
            self._first_failed_at = time.monotonic()
        self._failures += 1

        patience = float(os.environ.get("PIXFEED_RETRY_SECONDS", _PATIENCE_SECONDS))
        if not self.transport.has_answered and _is_unreachable(error):
            patience = min(patience, _FIRST_CONTACT_SECONDS)
        waited = time.monotonic() - self._first_failed_at
        if waited >= patience and self._failures >= _FEWEST_TRIES:
            problem = f"{self._item} still fails after {self._failures} tries in {waited:.0f} s"
            remedy = "PIXFEED_RETRY_SECONDS sets how long to try"
            raise StoreUnavailable(printable(f"{problem}: {_cause(self._item, error, status)}. {remedy}"))
        wait = min(_FIRST_WAIT_SECONDS * 2 ** min(self._failures - 1, 16), _LONGEST_WAIT_SECONDS)
        await asyncio.sleep(max(wait * _jitter.uniform(0.5, 1), min(_asked_wait(error), patience)))


async def retried(item: StoredObject, request: Callable[[Transport], Awaitable[Result]]) -> Result:
    """The result of a request about an object, which is made as often as it takes."""
    retries = Retries(item)
    while True:
        try:
            async with retries.transport.turns:
                result = await request(retries.transport)
        except Exception as error:
            failure = error
        else:
            retries.transport.note_answer()
            return result
        await retries.wait_or_raise(failure)


async def for_each(items: Sequence[Item], function: Callable[[Item], Awaitable[Result]]) -> list[Result]:
    """The results for many items, in order. Only so many are begun at once, and the first failure ends the rest."""
    results: list[Any] = [None] * len(items)
    waiting = enumerate(items)

    async def work() -> None:
        for number, item in waiting:
            results[number] = await function(item)

    workers = [asyncio.create_task(work()) for _ in range(min(len(items), REQUESTS_AT_ONCE))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return results


def start(items: Iterable[StoredObject], work: Callable[[], Coroutine[Any, Any, Result]]) -> Future[Result]:
    """Begin some work on these objects' stores, in the background. Cancelling the future ends its requests."""
    for item in {item.store: item for item in items}.values():
        _connect(item)
    return asyncio.run_coroutine_threadsafe(work(), extra("fsspec.asyn", "fsspec", "a URL").get_loop())


def wait_for(future: Future[Result]) -> Result:
    """The result of `start`. Ctrl-C, or the cancelling of this thread's task, ends the wait and the requests."""
    try:
        while not future.done():
            with suppress(TimeoutError):
                future.exception(POLL_SECONDS)
            stop_if_cancelled()
        return future.result()
    finally:
        future.cancel()
        del future  # an error's traceback holds this frame, which would close a cycle


def _connect(item: StoredObject) -> None:
    try:
        transport_for(item)
    except ImportError:  # it says which package the scheme needs
        raise
    except Exception as error:
        failure = final_error(item, error, None)
    else:
        return
    raise failure


def final_error(item: StoredObject, error: Exception, status: int | None) -> StorageError:
    """The error to raise for one that trying again would not mend."""
    if status in (401, 403) or any(isinstance(link, PermissionError) for link in _chain(error)):
        remedy = "Check the credentials and storage_options"
        return AccessRefused(printable(f"access to {item} was refused: {_cause(item, error, status)}. {remedy}"))
    if status in (404, 410) or isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return ObjectMissing(printable(f"{item} does not exist"))
    return StorageError(printable(f"{item} cannot be reached: {_cause(item, error, status)}"))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and its causes. File systems wrap their libraries' errors in the standard ones."""
    while error is not None:
        yield error
        error = error.__cause__


def _may_pass(error: Exception, status: int | None) -> bool:
    for link in _chain(error):
        if isinstance(link, ssl.SSLCertVerificationError):
            return False
        if _is_among(link, _PASSING_CLASSES) or isinstance(link, TimeoutError | EOFError | socket.gaierror):
            return True
    return status is not None and (status in _PASSING_STATUSES or (status >= 500 and status != 501))


def _is_unreachable(error: Exception) -> bool:
    return any(_is_among(link, _UNREACHABLE_CLASSES) for link in _chain(error))


def _is_among(error: BaseException, class_names: set[str]) -> bool:
    return any(kind.__name__ in class_names for kind in type(error).__mro__)


def _asked_wait(error: Exception) -> float:
    """The seconds that a reply's Retry-After asks for."""
    asked = str((getattr(error, "headers", None) or {}).get("Retry-After", ""))
    return float(asked) if asked.isdecimal() else 0


def _cause(item: StoredObject, error: Exception, status: int | None) -> str:
    text = getattr(error, "message", None) or getattr(error, "strerror", None) or str(error)
    return item.store.scrubbed(f"{f'HTTP {status}' if status else type(error).__name__} {text}".strip(" ."))
