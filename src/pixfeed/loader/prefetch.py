"""Keep a bounded number of batches in the making, ahead of the consumer and across passes."""

import os
import threading
import weakref
from collections import deque
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from pixfeed.loader.engine import DEVICE_SCALE, Engine, timed
from pixfeed.loader.groups import Batch, Failure, Group, plan_span
from pixfeed.loader.job import Recipe
from pixfeed.loader.order import Place
from pixfeed.loader.running import Running
from pixfeed.support.threads import awaited, stop_if_program_ended

_MOST_BATCHES_PER_JOB = 256
_AVERAGED_GROUPS = 16
_STOPPING_SECONDS = 1
_MOST_AHEAD_ON_DEVICE = 8  # groups, each of which holds its batches' memory there


class Prefetcher:
    """Delivers batches in order from a given place on. It has no thread of its own.

    More work is started when the consumer takes a batch and when a plan is ready, up to the end of the next pass.
    """

    def __init__(self, recipe: Recipe, engine: Engine, place: Place, only_one: bool = False) -> None:
        self.recipe, self.engine, self._only_one = recipe, engine, only_one
        self._lock = threading.RLock()
        self.place = self._unplanned = place  # of the next batch to deliver, and of the next to plan
        self._asked_pass = place.pass_number
        self._planning: deque[Future[list[Group | Failure]]] = deque()
        self._planned: deque[Group | Failure] = deque()
        self._running: deque[Running[list[Batch | Failure]] | Failure] = deque()
        self._width = 0.0  # of groups lately, on average
        self._ready: deque[Batch | Failure] = deque()
        self._stopped = False
        # Between passes, users' code may be told something new, and an array or a mapped file be written anew.
        may_change = recipe.output.is_open or recipe.source.is_borrowed or recipe.source.is_mapped
        self._passes_ahead = 0 if may_change else 1
        batches = recipe.source.samples_per_job * (DEVICE_SCALE if engine.device else 1) // recipe.order.batch_size
        self._job_batches = 1 if only_one else min(max(batches, 1), _MOST_BATCHES_PER_JOB)

    def next(self) -> Batch:
        """The next batch. After an error, the prefetcher must be stopped."""
        self._asked_pass = self.place.pass_number
        batch = self._take()
        if isinstance(batch, Failure) and batch.transient:
            with self._lock:
                self._drop_work()
                self._unplanned = self.place
            batch = self._take()
        if isinstance(batch, Failure):
            try:
                raise batch.error
            finally:
                del batch  # the error's traceback holds this frame, which would close a cycle
        self.place = self.recipe.order.after(self.place)
        if self.engine.device:
            self.engine.device.hand_over(batch.value)
        return batch

    def stop(self) -> None:
        if self.engine.process != os.getpid():
            return
        with self._lock:
            self._stopped = True
            begun: list[Future[Any]] = [running.done for running in self._running if isinstance(running, Running)]
            begun += self._planning
            self._drop_work()
        if self.recipe.source.is_mapped:  # nothing may still be reading the file when the caller goes on to change it
            wait(begun, _STOPPING_SECONDS)

    def _take(self) -> Batch | Failure:
        with suppress(CancelledError):
            while self.engine.is_running:
                if self._ready:
                    return self._ready.popleft()
                timed(self.engine.totals, "waiting", self._collect)
        stop_if_program_ended()
        raise RuntimeError("the loader was closed, or its process forked, during this iteration")

    def _drop_work(self) -> None:
        """Cancel all that has not begun. Chunks that have begun keep their memory until they end."""
        for planning in self._planning:
            planning.cancel()
        for running in self._running:
            if isinstance(running, Running):
                running.cancel()
        for queue in (self._planning, self._planned, self._running, self._ready):
            queue.clear()

    def _collect(self) -> None:
        with self._lock:
            self._start_more()
            oldest, planning = self._running[0] if self._running else None, list(self._planning)
        if oldest is None:
            for future in planning[:1]:
                awaited(future)
            return
        results = [oldest] if isinstance(oldest, Failure) else awaited(oldest.done)
        with self._lock:
            self._running.popleft()
            self._ready.extend(results)
            self._start_more()

    def _start_more(self) -> None:
        with self._lock:
            while self.engine.is_running and not self._stopped:
                if self._planned and self._has_room():
                    self._start(self._planned.popleft())
                elif not self._planned and self._planning and self._planning[0].done():
                    self._planned.extend(self._planning.popleft().result())
                elif len(self._planning) < self.engine.jobs_ahead and self._may_plan():
                    self._plan()
                else:
                    return

    def _has_room(self) -> bool:
        """Room is for a chunk per thread beyond the group that the consumer will take next.

        It goes by the average, so that one cheap batch does not add a batch's memory to the pool for good.
        """
        if self.engine.device and len(self._running) > _MOST_AHEAD_ON_DEVICE:
            return False
        return (len(self._running) - 1) * max(int(self._width + 0.25), 1) < self.engine.threads

    def _may_plan(self) -> bool:
        return (
            self._unplanned == self.place
            if self._only_one
            else self._unplanned.pass_number <= self._asked_pass + self._passes_ahead
        )

    def _start(self, group: Group | Failure) -> None:
        if isinstance(group, Failure):
            self._running.append(group)
        else:
            self._width += (group.width - self._width) / (_AVERAGED_GROUPS if self._width else 1)
            self._running.append(Running(group.phases(self.engine), self.engine))

    def _plan(self) -> None:
        span, self._unplanned = self.recipe.order.span(self._unplanned, self._job_batches)
        if self._unplanned.pass_number != span.pass_number:
            self.engine.trim_heaps()
        plan = partial(plan_span, self.recipe, span, self.engine.device)
        future = self.engine.planners.submit(partial(timed, self.engine.totals, "planning", plan))
        self._planning.append(future)
        resume = weakref.WeakMethod(self._start_more)
        future.add_done_callback(lambda done: _resume(resume, done))


def _resume(method: weakref.WeakMethod[Any], done: Future[Any]) -> None:
    if (start_more := method()) and not done.cancelled():
        with suppress(CancelledError):  # the loader is being closed
            start_more()
