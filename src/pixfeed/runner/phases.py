"""Work in phases: a generator yields tasks that may run at once, and is sent their errors when all have ended."""

from collections.abc import Callable, Generator
from functools import partial
from itertools import pairwise
from typing import TypeAlias, TypeVar

from pixfeed.errors import BadSample, FieldsAsked, FieldsMissing
from pixfeed.support.threads import stop_if_cancelled

Result = TypeVar("Result")
Task: TypeAlias = Callable[[], list[BadSample]]
Phases: TypeAlias = Generator[list[Task], list[BadSample], Result]


def together(tasks: list[Task]) -> Phases[None]:
    """One phase, which raises the error of the first sample that fails."""
    if errors := (yield tasks):
        first = min(errors, key=lambda error: error.sample)
        first.others = [error for error in errors if error is not first]
        raise first


def for_each(
    function: Callable[[int], Result], count: int, pieces: int, context: str = "", finds_all_errors: bool = False
) -> Phases[list[Result]]:
    """One phase that calls a function with each sample's number. Whatever it raises is that sample's error."""
    results: dict[int, Result] = {}

    def run(first: int, end: int) -> list[BadSample]:
        failures: list[BadSample] = []
        for row in range(first, end):
            stop_if_cancelled()
            try:
                results[row] = function(row)
            except FieldsAsked:
                return [FieldsMissing(row)]
            except Exception as error:
                failures.append(BadSample(row, f"{context}{type(error).__name__}: {error}"))
                failures[-1].__cause__ = error
                if not finds_all_errors:
                    break
        return failures

    yield from together([partial(run, *piece) for piece in pieces_of(count, pieces)])
    return [results[row] for row in range(count)]


def pieces_of(count: int, pieces: int) -> list[tuple[int, int]]:
    return list(pairwise(sorted({count * number // pieces for number in range(pieces + 1)})))


def run_here(phases: Phases[Result]) -> Result:
    try:
        tasks = next(phases)
        while True:
            tasks = phases.send([error for task in tasks for error in task()])
    except StopIteration as stop:
        result: Result = stop.value
        return result
