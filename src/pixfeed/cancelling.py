"""Let a task of many samples end early when nobody wants its result any more."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TypeVar

Result = TypeVar("Result")
_thread = threading.local()


def run_until(cancelled: threading.Event, task: Callable[[], Result]) -> Result:
    """For a pool's own threads."""
    _thread.cancelled = cancelled
    return task()


def stop_if_cancelled() -> None:
    if (cancelled := getattr(_thread, "cancelled", None)) and cancelled.is_set():
        raise CancelledError
