"""Keep a bounded number of batches in the making, ahead of the consumer and across passes."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from pixfeed.loader.groups import Delivery, Failure, Group, make_group, plan_groups
from pixfeed.loader.order import Place
from pixfeed.loader.running import RunningPhases
from pixfeed.loader.runtime import DEVICE_SCALE, Runtime, spans_ahead_for, timed
from pixfeed.loader.spec import LoaderSpec
from pixfeed.support.threads import awaited, stop_if_program_ended

_MOST_BATCHES_PER_SPAN = 256
_AVERAGED_GROUPS = 16
_STOPPING_SECONDS = 1
_MOST_AHEAD_ON_DEVICE = 8  # groups, each of which holds its batches' memory there
# Python's share of the work, at the least.
_SECONDS_PER_SAMPLE = 3e-7
_SECONDS_PER_BATCH = 1e-4
_LEAST_WIDTH = 2


class Prefetcher:
    """Delivers batches in order from a given place on. It has no thread of its own.

    More work is started when the consumer takes a batch and when a plan is ready, up to the end of the next pass.
    """

    def __init__(self, spec: LoaderSpec, runtime: Runtime, place: Place, only_one: bool = False) -> None:
        self.spec = spec
        self.runtime = runtime
        self._only_one = only_one
        self._lock = threading.RLock()
        self.place = place  # of the next batch to deliver
        self._unplanned = place  # of the next batch to plan
        self._asked_pass = place.pass_number
        # Work goes through these queues in their order.
        self._planning: deque[Future[list[Group | Failure]]] = deque()
        self._planned: deque[Group | Failure] = deque()
        self._running: deque[RunningPhases[list[Delivery | Failure]] | Failure] = deque()
        self._ready: deque[Delivery | Failure] = deque()
        self._width = 0.0  # how many threads a group has kept busy lately, on average
        self._stopped = False
        self._delivered_at: float | None = None  # within this pass, since other work comes between passes
        # Between passes, users' code may be told something new, and an array or a mapped file be written anew.
        self._has_user_code = spec.output.is_open or bool(spec.user_functions)
        may_change = self._has_user_code or spec.source.is_borrowed or spec.source.is_mapped
        self._passes_ahead = 0 if may_change else 1
        batches = spec.source.samples_per_job * (DEVICE_SCALE if runtime.device else 1) // spec.order.usual_batch_size
        self._span_batches = 1 if only_one else min(max(batches, 1), _MOST_BATCHES_PER_SPAN)
        self._wanted_width = max(runtime.threads, spec.workers.appetite)
        self._batches_ahead = 1 if only_one else self._span_batches * (runtime.spans_ahead + 2) + self._wanted_width

    def next(self) -> Delivery:
        """The next batch. After an error, the prefetcher must be stopped."""
        since = self._delivered_at or time.perf_counter()
        self._asked_pass = self.place.pass_number
        timed(self.runtime.totals, "waiting", partial(self.spec.order.look_ahead, self.place, self._batches_ahead))
        if not self.spec.order.knows(self.place, 1):
            raise ValueError("the sampler gives no batch in a further pass; an iterator can be read only once")
        result = self._take()
        if isinstance(result, Failure) and result.transient:
            with self._lock:
                self._drop_work()
                self._unplanned = self.place
            result = self._take()
        if isinstance(result, Failure):
            try:
                raise result.error
            finally:
                del result  # the error's traceback holds this frame, which would close a cycle
        self.place = self.spec.order.after(self.place)
        if self.runtime.device:
            self.runtime.device.hand_over(result.batch)
        now = time.perf_counter()
        self.runtime.totals["looping"] += now - since
        self._delivered_at = now if self.place.pass_number == self._asked_pass else None
        return result

    def stop(self) -> None:
        if self.runtime.process != os.getpid():
            return
        with self._lock:
            self._stopped = True
            begun: list[Future[Any]] = [running.done for running in self._running if isinstance(running, RunningPhases)]
            begun += self._planning
            self._drop_work()
        if self.spec.source.is_mapped:  # nothing may still be reading the file when the caller goes on to change it
            wait(begun, _STOPPING_SECONDS)

    def _take(self) -> Delivery | Failure:
        with suppress(CancelledError):
            while self.runtime.is_running:
                if self._ready:
                    return self._ready.popleft()
                timed(self.runtime.totals, "waiting", self._collect)
        stop_if_program_ended()
        raise RuntimeError("the loader was closed, or its process forked, during this iteration")

    def _drop_work(self) -> None:
        """Cancel all that has not begun. Chunks that have begun keep their memory until they end."""
        for planning in self._planning:
            planning.cancel()
        for running in self._running:
            if isinstance(running, RunningPhases):
                running.cancel()
        for queue in (self._planning, self._planned, self._running, self._ready):
            queue.clear()

    def _collect(self) -> None:
        """Wait for the oldest group that is running, or else for the oldest plan."""
        with self._lock:
            self._start_more()
            oldest = self._running[0] if self._running else None
            planning = self._planning[0] if self._planning else None
        if oldest is None:
            if planning:
                awaited(planning)
            return
        results = [oldest] if isinstance(oldest, Failure) else self.spec.workers.wait_for(oldest.done)
        with self._lock:
            self._running.popleft()
            self._ready.extend(results)
            self._start_more()

    def _start_more(self) -> None:
        with self._lock:
            while self.runtime.is_running and not self._stopped:
                if self._planned and self._has_room():
                    self._start(self._planned.popleft())
                elif not self._planned and self._planning and self._planning[0].done():
                    self._planned.extend(self._planning.popleft().result())
                elif len(self._planning) < self._spans_ahead() and self._may_plan():
                    self._plan()
                else:
                    return

    def _has_room(self) -> bool:
        """Room is for a chunk per thread beyond the group that the consumer will take next.

        It goes by the average, so that one cheap batch does not add a batch's memory to the pool for good.
        """
        if self.runtime.device and len(self._running) > _MOST_AHEAD_ON_DEVICE:
            return False
        return (len(self._running) - 1) * max(int(self._width + 0.25), 1) < self._useful_width()

    def _useful_width(self) -> int:
        """How many threads to keep busy.

        Small arrays take hardly longer than Python's share does, and only one thread can do that at a time. Further
        threads would only queue for the GIL, and push each other's batches out of the processor's cache.
        """
        if self.runtime.device or not self._has_only_arrays():
            return self._wanted_width
        totals = self.runtime.totals
        pythons_share = _SECONDS_PER_SAMPLE + _SECONDS_PER_BATCH / self.spec.order.usual_batch_size
        return min(self._wanted_width, _LEAST_WIDTH + int(totals["working"] / totals["samples"] / pythons_share))

    def _has_only_arrays(self) -> bool:
        """Whether samples have been made, and all with no decoder and none of the user's code."""
        totals = self.runtime.totals
        return bool(totals["samples"] and not totals["files"] and not self._has_user_code)

    def _spans_ahead(self) -> int:
        if self.spec.source.is_remote:
            return self.runtime.spans_ahead
        return min(self.runtime.spans_ahead, spans_ahead_for(self._useful_width()))

    def _may_plan(self) -> bool:
        if not self.spec.order.knows(self._unplanned, self._span_batches):
            return False
        if self._only_one:
            return self._unplanned == self.place
        return self._unplanned.pass_number <= self._asked_pass + self._passes_ahead

    def _start(self, group: Group | Failure) -> None:
        if isinstance(group, Failure):
            self._running.append(group)
        else:
            self._width += (group.width - self._width) / (_AVERAGED_GROUPS if self._width else 1)
            self._running.append(RunningPhases(make_group(group), self.runtime))

    def _plan(self) -> None:
        batches, self._unplanned = self.spec.order.batches(self._unplanned, self._span_batches)
        if self._unplanned.pass_number != batches.pass_number and not self._has_only_arrays():
            self.runtime.trim_heaps()
        plan = partial(plan_groups, self.spec, batches, self.runtime)
        future = self.runtime.planners.submit(partial(timed, self.runtime.totals, "planning", plan))
        self._planning.append(future)
        resume = weakref.WeakMethod(self._start_more)
        future.add_done_callback(lambda done: _resume(resume, done))


def sampled_batches(spec: LoaderSpec, runtime: Runtime, pass_number: int) -> Iterator[Any]:
    """Yield the batches of one pass through a sampler, for a caller that keeps no position."""
    place = Place(pass_number, 0)
    spec.order.look_ahead(place, 1)
    if spec.order.settled(place) != place:
        return
    prefetcher = Prefetcher(spec, runtime, place)
    try:
        while prefetcher.place.pass_number == pass_number:
            yield prefetcher.next().batch
    finally:
        prefetcher.stop()


def _resume(method: weakref.WeakMethod[Any], done: Future[Any]) -> None:
    """Start more work when a plan is ready. The reference is weak, so that a dropped loader's work ends."""
    start_more = method()
    if start_more and not done.cancelled():
        with suppress(CancelledError):  # the loader is being closed
            start_more()
