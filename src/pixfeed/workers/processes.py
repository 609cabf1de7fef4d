"""Worker processes for users' code, as their parent sees them."""

import multiprocessing
import os
import select
import signal
import socket
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pixfeed.support.phases import Task
from pixfeed.support.threads import POLL_SECONDS, ThreadPool
from pixfeed.system.processes import START_METHOD
from pixfeed.workers.base import HERE, Blame, Errand, OnConsumer, Result, Workers
from pixfeed.workers.calls import Calls, Outcome
from pixfeed.workers.messages import receive, send
from pixfeed.workers.serving import NAME, Signs, serve

_REQUESTS_EACH = 2  # so that a worker has its next one at hand while the parent waits for the GIL
_GRACE_SECONDS = 1  # for a call that has begun, which may be writing a file


@dataclass(frozen=True)
class WorkerOptions:
    """How to start workers."""

    count: int  # of processes; with 0, calls are made in this one
    context: Any = None  # of `multiprocessing`
    prepare: Callable[[int], None] | None = None  # is called in each new process, with its number
    timeout: float | None = None  # in seconds, for an answer

    def start(self, functions: Sequence[Callable[[Any], Any]]) -> Workers:
        """Start workers that can call these functions, as they are now."""
        if not functions:
            return HERE
        return Processes(self, functions) if self.count else OnConsumer()


IN_THIS_PROCESS = WorkerOptions(0)


def can_have_workers() -> bool:
    """Tell whether this process may start others. Another library's worker may not."""
    return not multiprocessing.current_process().daemon


class Processes(Workers):
    """They end when they are closed or dropped, or when this process ends."""

    def __init__(self, options: WorkerOptions, functions: Sequence[Callable[[Any], Any]]) -> None:
        self.count = options.count
        self.appetite = _REQUESTS_EACH * options.count
        self._keys = {id(function): key for key, function in enumerate(functions)}
        self._functions = functions  # which keeps those ids theirs
        self._workers: list[_Worker] = []
        self._choosing = threading.Lock()
        self._owner = os.getpid()
        self._end_all = weakref.finalize(self, _end, self._workers, self._owner)
        for number in range(options.count):
            self._workers.append(_Worker(options, dict(enumerate(functions)), number))
        self._threads = ThreadPool(self.appetite, "pixfeed-messenger")

    def has(self, functions: Sequence[Callable[[Any], Any]]) -> bool:
        """Tell whether they are all running, and can call these functions."""
        are_alive = self._end_all.alive and not any(worker.is_lost for worker in self._workers)
        return are_alive and self._owner == os.getpid() and all(id(function) in self._keys for function in functions)

    def errand(self, task: Task) -> Task:
        return Errand(task, self.submit)

    def submit(self, task: Callable[[], Result], cancelled: threading.Event) -> Future[Result]:
        return self._threads.submit(task, cancelled)

    def make(self, calls: Calls, blame: Blame) -> Outcome:
        request = calls._replace(function=self._keys[id(calls.function)], combine=self._keys.get(id(calls.combine)))  # type: ignore[arg-type]
        with self._choosing:
            worker = min(self._workers, key=lambda worker: worker.requests)
            worker.requests += 1
        try:
            return worker.answer(request, blame)
        finally:
            with self._choosing:
                worker.requests -= 1

    def close(self) -> None:
        self._threads.close(wait=False)
        self._end_all()


class _Worker:
    """One process. It answers requests in their order."""

    def __init__(self, options: WorkerOptions, functions: dict[int, Callable[[Any], Any]], number: int) -> None:
        context: Any = options.context or multiprocessing.get_context(START_METHOD)
        self.requests = 0  # that await an answer
        self._timeout = options.timeout
        self._signs = Signs(context.RawValue("q"), context.RawValue("b"))
        self._sending = threading.Lock()
        self._receiving = threading.Lock()
        self._loss: Callable[[], Exception] | None = None  # makes the error for the process's death

        self._connection, theirs = socket.socketpair()
        for end in (self._connection, theirs):
            end.settimeout(None)  # whatever default the script has set
        weakref.finalize(self, self._connection.close).atexit = False
        prepare = options.prepare and partial(options.prepare, number)
        arguments = (theirs, functions, self._signs, prepare)
        self._process = context.Process(target=serve, args=arguments, name=f"{NAME}-{number}", daemon=True)
        with theirs:
            self._process.start()

    @property
    def is_lost(self) -> bool:
        return self._loss is not None

    def answer(self, request: Calls, blame: Blame) -> Outcome:
        """Send a request, and wait for what comes of it. Several threads may do so at once."""
        with self._sending:
            with suppress(ConnectionError):  # waiting for the answer finds out why
                send(self._connection, request)
            self._receiving.acquire()  # before the next request is sent, so that answers are taken in their order
        try:
            if self._loss is None:
                try:
                    self._wait_until_readable()
                    results, failures = receive(self._connection)
                    return Outcome(results, {number: failure.restored() for number, failure in failures.items()})
                except (EOFError, ConnectionError, TimeoutError) as error:
                    number = min(self._signs.current_call.value, len(request.arguments) - 1)
                    self._loss = partial(blame, number, self._why_lost(error))
            raise self._loss()
        finally:
            self._receiving.release()

    def _wait_until_readable(self) -> None:
        """The socket alone may not show that the process has died, since any that it has started holds it open."""
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        start = time.monotonic()
        while not poll.poll(1000 * POLL_SECONDS):
            if not self._process.is_alive():
                raise EOFError
            if self._timeout and time.monotonic() - start > self._timeout:
                raise TimeoutError

    def _why_lost(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            self._process.kill()
            return f"its worker process timed out after {self._timeout} seconds"
        self._process.join(_GRACE_SECONDS)
        code = self._process.exitcode or 0
        if code >= 0:
            return f"its worker process died, with exit code {code}"
        hint = ", as the system does when it runs out of memory" if -code == signal.SIGKILL else ""
        return f"its worker process died: it was killed by {signal.Signals(-code).name}{hint}"

    def ask_to_stop(self) -> None:
        self._signs.is_stopped.value = True
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def end_by(self, deadline: float) -> None:
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.join()


def _end(workers: list[_Worker], owner: int) -> None:
    if owner != os.getpid():  # a forked child has the objects, but the processes are not its own
        return
    for worker in workers:
        worker.ask_to_stop()
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.end_by(deadline)


def can_look_apart(options: WorkerOptions) -> bool:
    """Tell whether `apart` can be made to use a process. A script that wants no workers may not bear a spawned one."""
    return bool(options.count) or (can_have_workers() and START_METHOD == "fork")


def apart(function: Callable[[], Any], options: WorkerOptions, always: bool = False) -> Any:
    """Call a function once in a process of its own, if there are to be workers or else `always`. Raises what it raises.

    A data set that opens a connection on first use must not do so here, or all its later workers would share that.
    """
    call = partial(_call, function)
    one_process = replace(options, count=1) if options.count else WorkerOptions(1)
    workers = Processes(one_process, [call]) if options.count or always else HERE
    try:
        results, errors = workers.make(Calls(call, [None], [0]), lambda _, cause: RuntimeError(cause))
    finally:
        workers.close()
    if errors:
        raise errors[0]
    return results[0]


def _call(function: Callable[[], Any], _: None) -> Any:
    return function()
