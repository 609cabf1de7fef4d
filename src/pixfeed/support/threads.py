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

POLL_SECONDS = 0.2  # the longest that a wait can overlook a Ctrl-C
_EXIT_SECONDS = 3  # how long the program's end waits for tasks that have begun

# Its `stop_signals` are the events that cancel the task which the thread is running.
_this_thread = threading.local()
# For each thread of every pool, the function that stops its pool.
_stoppers: "weakref.WeakKeyDictionary[threading.Thread, Callable[[], None]]" = weakref.WeakKeyDictionary()
# The threads that were still running when the program ended.
_left_behind: set[threading.Thread] = set()


class _Queued(NamedTuple):
    """A task that waits for a thread. In a pool's queue, None stands in its place to tell the threads to end."""

    task: Callable[[], Any]
    future: Future[Any]
    cancelled: threading.Event | None


class ThreadPool:
    """Runs tasks on `count` threads. They end when the pool is closed or dropped."""

    def __init__(self, count: int, name: str) -> None:
        self._queue: queue.SimpleQueue[_Queued | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        # The threads must hold no reference to the pool itself, or it could never be dropped.
        self._stop = partial(_stop, self._queue, self._closed)
        when_dropped = weakref.finalize(self, self._queue.put, None)
        when_dropped.atexit = False  # stop_all_pools sees to the program's end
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
    """Cancel a pool's tasks, and tell its threads to end."""
    closed.set()
    tasks.put(None)


def _work(tasks: "queue.SimpleQueue[_Queued | None]", closed: threading.Event) -> None:
    """Run a pool's tasks on this thread, until it is told to end."""
    while (queued := tasks.get()) is not None:
        _run(queued, closed)
        del queued  # an idle thread must not keep a batch alive
    tasks.put(None)  # for the next thread


def _run(queued: _Queued, closed: threading.Event) -> None:
    """Run one task, unless it is cancelled, and put its result or its error in its future."""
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
    """Raise CancelledError if nobody wants this thread's result any more. A long task calls it between samples."""
    for signal in getattr(_this_thread, "stop_signals", ()):
        if signal and signal.is_set():
            raise CancelledError


def awaited(future: Future[Result]) -> Result:
    """Wait for a future, and return its result.

    It waits in short spells, since a Ctrl-C that comes just before a wait does not end that wait.
    """
    try:
        while not future.done():
            with suppress(TimeoutError):
                future.exception(POLL_SECONDS)
        return future.result()
    finally:
        del future  # an error's traceback holds this frame, which would close a cycle


def stop_if_program_ended() -> None:
    """End a daemon thread quietly, if the program has ended while it was running."""
    if threading.current_thread() in _left_behind:
        raise SystemExit


@atexit.register  # these run once every thread but the daemons has ended
def stop_all_pools() -> None:
    """Cancel all work, and wait a little for what has begun. Calling it again does no harm."""
    other_threads = set(threading.enumerate()) - {threading.current_thread()}
    _left_behind.update(other_threads)
    stoppers = dict(_stoppers)
    _stoppers.clear()
    for stop in stoppers.values():
        stop()
    deadline = time.monotonic() + _EXIT_SECONDS
    for thread in stoppers:
        if thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))


os.register_at_fork(after_in_child=_stoppers.clear)  # a forked child has none of the threads
