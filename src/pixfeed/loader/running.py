"""Run phases on the worker threads. Whichever worker ends a phase starts the next."""

import threading
from concurrent.futures import Future
from functools import partial
from typing import Generic

from pixfeed.errors import BadSample
from pixfeed.loader.runtime import Runtime, timed
from pixfeed.support.phases import Phases, Result, Task
from pixfeed.workers.base import Errand


class RunningPhases(Generic[Result]):
    """`done` gets the result. Tasks that have begun keep the phases, and so the memory that they write, alive."""

    def __init__(self, phases: Phases[Result], runtime: Runtime) -> None:
        self._phases = phases
        self._workers = runtime.workers
        self._totals = runtime.totals
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self._tasks: list[Future[list[BadSample]]] = []
        self._unfinished = 0
        self.done: Future[Result] = Future()
        self._advance(None)

    def cancel(self) -> None:
        self._cancelled.set()
        for task in self._tasks:
            task.cancel()

    def _advance(self, finished: list[Future[list[BadSample]]] | None) -> None:
        """Start the next phase, or else settle `done`."""
        if self._cancelled.is_set() or self._workers.is_closed:
            self._phases.close()  # which frees the batch now, whoever still refers to this object
            self.done.cancel()
            self.done.set_running_or_notify_cancel()
            return
        try:
            if finished is None:
                tasks = next(self._phases)
            else:
                tasks = self._phases.send([error for task in finished for error in task.result()])
        except StopIteration as stop:
            self.done.set_result(stop.value)
        except BaseException as error:  # this may be a worker, which has nobody else to tell
            self._phases.close()
            self.done.set_exception(error)
            del self, finished  # the error's traceback holds this frame, which would close a cycle
        else:
            self._start(tasks)

    def _start(self, tasks: list[Task]) -> None:
        self._unfinished = len(tasks) + 1  # one more, so that the phase cannot end while it is being started
        for task in tasks:
            if isinstance(task, Errand):
                future = task.submit(task.task, self._cancelled)
            else:
                future = self._workers.submit(partial(timed, self._totals, "working", task), self._cancelled)
            self._tasks.append(future)
            future.add_done_callback(self._count_off)
        self._count_off(None)

    def _count_off(self, _: object) -> None:
        with self._lock:
            self._unfinished -= 1
            if self._unfinished:
                return
            finished = self._tasks
            self._tasks = []
        self._advance(finished)
