"""Work in phases, so that the same code runs on a loader's threads or on the caller's own.

Such work is a generator. It yields a list of tasks that may run at once, and when all have ended it is sent their
errors. It never waits, so a few threads can serve many batches.
"""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeAlias, TypeVar

from pixfeed.errors import BadSample, FieldsAsked, FieldsMissing, first_of
from pixfeed.support.threads import stop_if_cancelled

Result = TypeVar("Result")
Task: TypeAlias = Callable[[], list[BadSample]]
Phases: TypeAlias = Generator[list[Task], list[BadSample], Result]


def run_here(phases: Phases[Result]) -> Result:
    """Run all the phases on this thread, and return their result."""
    try:
        tasks = next(phases)
        while True:
            errors = []
            for task in tasks:
                stop_if_cancelled()
                errors += task()
            tasks = phases.send(errors)
    except StopIteration as stop:
        result: Result = stop.value
        return result


def together(tasks: list[Task]) -> Phases[None]:
    """One phase, which raises the error of the first sample that fails."""
    errors = yield tasks
    if errors:
        raise first_of(errors)


def for_each(
    function: Callable[[int], Result], samples: Sequence[int], pieces: int, context: str, finds_all_errors: bool
) -> Phases[list[Result]]:
    """One phase that calls a function with the row of each of `samples`, in so many tasks.

    Whatever it raises becomes that sample's error, after the words `context`. Unless it `finds_all_errors`, each task
    stops at its first.
    """
    results: dict[int, Result] = {}

    def run(first: int, end: int) -> list[BadSample]:
        failures: list[BadSample] = []
        for row in range(first, end):
            stop_if_cancelled()
            try:
                results[row] = function(row)
            except FieldsAsked:
                return [FieldsMissing(samples[row])]
            except Exception as error:
                failures.append(bad_sample_from(error, samples[row], context))
                if not finds_all_errors:
                    break
        return failures

    yield from together([partial(run, first, end) for first, end in pieces_of(len(samples), pieces)])
    return [results[row] for row in range(len(samples))]


def bad_sample_from(error: BaseException, sample: int, context: str) -> BadSample:
    """What users' code has raised, as the error of its sample. The message starts with the words `context`."""
    bad_sample = BadSample(sample, f"{context}{type(error).__name__}: {error}")
    bad_sample.__cause__ = error
    return bad_sample


def pieces_of(count: int, pieces: int) -> list[tuple[int, int]]:
    """Where each of at most so many nearly equal pieces of `range(count)` starts and ends."""
    bounds = {count * number // pieces for number in range(pieces + 1)}
    return list(pairwise(sorted(bounds)))
