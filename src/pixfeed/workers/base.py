"""Where users' code runs: what all such places have in common, and the two that are in this process."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from pixfeed.errors import BadSample
from pixfeed.support.global_generators import generators_kept
from pixfeed.support.phases import Phases, Task, bad_sample_from, pieces_of, together
from pixfeed.support.threads import POLL_SECONDS, awaited, stop_if_cancelled
from pixfeed.workers.calls import Calls, Outcome, make

Result = TypeVar("Result")
Submit: TypeAlias = Callable[[Task, threading.Event], Future[list[BadSample]]]
# Makes the error for a call, given by its number, that has ended the process which made it.
Blame: TypeAlias = Callable[[int, str], Exception]

_FEWEST_IN_A_PIECE = 4


@dataclass(frozen=True)
class Errand:
    """A task that runs users' code. A loader's threads must not run it, but `submit` it."""

    task: Task
    submit: Submit

    def __call__(self) -> list[BadSample]:
        return self.task()


class Workers:
    """Makes calls on whichever thread asks for them, one at a time. Subclasses make them elsewhere."""

    count = 0  # of processes
    appetite = 0  # how many errands it takes to keep them busy

    def call_each(
        self, calls: Calls, samples: Sequence[int], context: str, named: Callable[[BadSample], Exception]
    ) -> Phases[list[Any]]:
        """One phase that makes a call for each of `samples`. What one raises is its sample's error, after `context`.

        An error that ends a process is nothing to replace a sample for, so it is `named` and raised as it is.
        """
        results: dict[int, list[Any]] = {}

        def run(first: int, end: int) -> list[BadSample]:
            def blame(number: int, cause: str) -> Exception:
                return named(BadSample(samples[first + number], context + cause))

            piece = calls._replace(arguments=calls.arguments[first:end], seeds=calls.seeds[first : end + 1])
            results[first], errors = self.make(piece, blame)
            return [bad_sample_from(error, samples[first + number], context) for number, error in errors.items()]

        size = len(calls.arguments)
        piece_count = 1 if calls.combine else max(min(2 * self.count, size // _FEWEST_IN_A_PIECE), 1)
        pieces = pieces_of(size, piece_count)
        yield from together([self.errand(partial(run, first, end)) for first, end in pieces])
        return [result for first, _ in pieces for result in results[first]]

    def make(self, calls: Calls, blame: Blame) -> Outcome:
        """Make some calls, and wait for them."""
        with generators_kept():
            return make(calls, lambda _: stop_if_cancelled())

    def errand(self, task: Task) -> Task:
        """Mark a task that calls `make`, so that it runs on the right thread."""
        return task

    def submit(self, task: Callable[[], Result], cancelled: threading.Event) -> Future[Result]:
        """Have a task that calls `make` run on the right thread. Only those that have errands can."""
        raise NotImplementedError

    def wait_for(self, future: Future[Result]) -> Result:
        """Return the result of work that may need errands. The consumer of the batches calls this."""
        try:
            return awaited(future)
        finally:
            del future  # an error's traceback holds this frame, which would close a cycle

    def close(self) -> None:
        """Stop the work, and end any processes."""


HERE = Workers()


class OnConsumer(Workers):
    """Makes the calls on the thread that takes the batches, while that waits for one.

    Another thread could not seed the global generators without changing the numbers that the training loop draws.
    """

    def __init__(self) -> None:
        self._errands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def errand(self, task: Task) -> Task:
        return Errand(task, self.submit)

    def wait_for(self, future: Future[Result]) -> Result:
        future.add_done_callback(lambda _: self._errands.put(lambda: None))  # which ends the wait for an errand
        try:
            while not future.done():
                with suppress(queue.Empty):
                    self._errands.get(timeout=POLL_SECONDS)()
            return future.result()
        finally:
            del future  # an error's traceback holds this frame, which would close a cycle

    def close(self) -> None:
        self._errands = queue.SimpleQueue()

    def submit(self, task: Callable[[], Result], cancelled: threading.Event) -> Future[Result]:
        future: Future[Result] = Future()
        self._errands.put(partial(_run_errand, task, future))
        return future


def _run_errand(task: Callable[[], Result], future: Future[Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(task())
        except BaseException:  # such as Ctrl-C, which is for this very thread
            future.set_exception(CancelledError())
            raise
