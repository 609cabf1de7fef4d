"""Run a group's phases on the worker threads. Whichever worker ends a phase starts the next."""

import threading
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Generic

from pixfeed.cancelling import run_until
from pixfeed.errors import RowError
from pixfeed.loader.engine import Engine, timed
from pixfeed.work.phases import Phases, Result, Task


class Running(Generic[Result]):
    """`done` gets the result. Tasks that have begun keep the phases, and so the memory that they write, alive."""

    def __init__(self, phases: Phases[Result], engine: Engine) -> None:
        self._phases, self._workers, self._lock = phases, engine.workers, threading.Lock()
        self._tasks: list[Future[list[RowError]]] = []
        self._left, self._cancelled, self._totals = 0, threading.Event(), engine.totals
        self.done: Future[Result] = Future()
        self._advance(None)

    def cancel(self) -> None:
        self._cancelled.set()
        for task in self._tasks:
            task.cancel()

    def _advance(self, finished: list[Future[list[RowError]]] | None) -> None:
        try:
            if self._cancelled.is_set():
                raise CancelledError
            tasks = (
                next(self._phases)
                if finished is None
                else self._phases.send([e for task in finished for e in task.result()])
            )
        except StopIteration as stop:
            self.done.set_result(stop.value)
        except BaseException as error:  # this may be a worker, which has nobody else to tell
            self.done.set_exception(error)
        else:
            self._tasks, self._left = [], len(tasks) + 1
            for task in tasks:
                self._tasks.append(self._submitted(task))
                self._tasks[-1].add_done_callback(self._count_off)
            self._count_off(None)

    def _submitted(self, task: Task) -> Future[list[RowError]]:
        try:
            return self._workers.submit(run_until, self._cancelled, partial(timed, self._totals, "working", task))
        except RuntimeError:  # the threads were shut down, by `close` or by the interpreter's exit
            refused: Future[list[RowError]] = Future()
            refused.cancel()
            return refused

    def _count_off(self, _: object) -> None:
        with self._lock:
            self._left -= 1
            finished, self._tasks = (None, self._tasks) if self._left else (self._tasks, [])
        if finished is not None:
            self._advance(finished)
