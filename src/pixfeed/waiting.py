"""Start threads and wait for them in ways that Ctrl-C always gets through."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

_NAP_SECONDS = 0.2


def awaited(future: Future[Result]) -> Result:
    """A signal that comes just before a wait, or to another thread, does not end that wait. So the waits are short."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_NAP_SECONDS)
    return future.result()


def started_threads(count: int, name: str) -> ThreadPoolExecutor:
    """An executor loses track of a thread whose start is interrupted. At exit, one that it knows ends the others."""
    threads = ThreadPoolExecutor(count, name)
    try:
        threads.submit(list)
    except BaseException:
        threads.shutdown(wait=False)
        raise
    return threads
