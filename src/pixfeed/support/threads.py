"""Pools of threads that stop promptly: when their work is cancelled, on Ctrl-C, and when the program ends.

The standard library's executor does not. It runs all its queued work before the program may end, and it shuts down as
soon as the main thread is done, even if training goes on in another.
"""

import atexit
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

_NAP_SECONDS = 0.2
_EXIT_SECONDS = 3  # that the program's end waits for tasks that have begun

_this_thread = threading.local()
_stoppers: "weakref.WeakKeyDictionary[threading.Thread, Callable[[], None]]" = weakref.WeakKeyDictionary()
_left_behind: set[threading.Thread] = set()


class _Queued(NamedTuple):
    task: Callable[[], Any]
    future: Future[Any]
    cancelled: threading.Event | None


class ThreadPool:
    """Runs tasks on `count` threads. They end when the pool is closed or dropped."""

    def __init__(self, count: int, name: str) -> None:
        self._queue: queue.SimpleQueue[_Queued | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self._stop = partial(_stop, self._queue, self._closed)
        weakref.finalize(self, self._queue.put, None).atexit = False
        try:
            for number in range(count):
                self._start_thread(f"{name}-{number}")
        except RuntimeError as error:
            self.close()
            raise RuntimeError(
                f"the system would not start another thread ({error}). "
                "Give fewer threads=, or raise the limit: ulimit -u, or a container's pids.max"
            ) from error

    def _start_thread(self, name: str) -> None:
        thread = threading.Thread(target=_work, args=(self._queue, self._closed), name=name, daemon=True)
        _stoppers[thread] = self._stop
        thread.start()
        self._threads.append(thread)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def submit(self, task: Callable[[], Result], cancelled: threading.Event | None = None) -> Future[Result]:
        """Queue a task. Setting `cancelled` ends it at its next `stop_if_cancelled`. A closed pool cancels it."""
        future: Future[Result] = Future()
        self._queue.put(_Queued(task, future, cancelled))
        if self.is_closed:
            future.cancel()
        return future

    def close(self, wait: bool = True) -> None:
        """Cancel all tasks. With `wait`, return once those that have begun have stopped."""
        self._stop()
        if wait:
            for thread in self._threads:
                thread.join()


def _stop(tasks: "queue.SimpleQueue[_Queued | None]", closed: threading.Event) -> None:
    closed.set()
    tasks.put(None)


def _work(tasks: "queue.SimpleQueue[_Queued | None]", closed: threading.Event) -> None:
    while (queued := tasks.get()) is not None:
        _run(queued, closed)
        del queued  # an idle thread must not keep a batch alive
    tasks.put(None)  # for the next thread


def _run(queued: _Queued, closed: threading.Event) -> None:
    if closed.is_set():
        queued.future.cancel()
    if not queued.future.set_running_or_notify_cancel():
        return
    _this_thread.stop_signals = (closed, queued.cancelled)
    try:
        result = queued.task()
    except BaseException as error:
        queued.future.set_exception(error)
        del queued  # the error's traceback holds this frame, which would close a cycle
    else:
        queued.future.set_result(result)


def stop_if_cancelled() -> None:
    """Called between the samples of a long task. Raises CancelledError if nobody wants its result any more."""
    for signal in getattr(_this_thread, "stop_signals", ()):
        if signal and signal.is_set():
            raise CancelledError


def awaited(future: Future[Result]) -> Result:
    """The future's result. A Ctrl-C that comes just before a wait does not end that wait, so the waits are short."""
    try:
        while not future.done():
            with suppress(TimeoutError):
                future.exception(_NAP_SECONDS)
        return future.result()
    finally:
        del future  # an error's traceback holds this frame, which would close a cycle


def stop_if_program_ended() -> None:
    """End a daemon thread quietly, if the program has ended round it."""
    if threading.current_thread() in _left_behind:
        raise SystemExit


@atexit.register  # these run once every thread but the daemons has ended
def stop_all_pools() -> None:
    """Cancel all work, and wait a little for what has begun. Calling it again does no harm."""
    _left_behind.update(set(threading.enumerate()) - {threading.current_thread()})
    stoppers = dict(_stoppers)
    _stoppers.clear()
    for stop in stoppers.values():
        stop()
    deadline = time.monotonic() + _EXIT_SECONDS
    for thread in stoppers:
        if thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))


os.register_at_fork(after_in_child=_stoppers.clear)
