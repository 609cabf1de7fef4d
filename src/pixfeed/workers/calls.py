"""Calls of users' code, and what comes of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pixfeed.support.global_generators import global_generators, sample_seed


class Calls(NamedTuple):
    """A call of one function for each of some samples."""

    function: Callable[[Any], Any]
    arguments: Sequence[Any]
    seeds: Sequence[int]  # for the global generators: one for each call, and a last one for `combine`
    combine: Callable[[list[Any]], Any] | None = None  # makes one result of them all, as a collate function does
    finds_all_errors: bool = False  # or else they stop at the first


class Outcome(NamedTuple):
    """The calls' results, or the one that they were combined into; or else the errors, by the call's number."""

    results: list[Any]
    errors: dict[int, BaseException]


def make(calls: Calls, before_each: Callable[[int], None]) -> Outcome:
    """Make the calls on this thread. `before_each` is told each one's number. An error in `combine` has the first's."""
    seeders = [generator.seed for generator in global_generators()]

    def seeded(function: Callable[[Any], Any], argument: Any, seed: int) -> Any:
        for seeder in seeders:
            seeder(seed)
        sample_seed.value = seed
        sample_seed.turns = 0
        try:
            return function(argument)
        finally:
            sample_seed.value = None

    results = []
    errors: dict[int, BaseException] = {}
    for number, argument in enumerate(calls.arguments):
        before_each(number)
        sample_seed.later = calls.seeds[number + 1 : len(calls.arguments)]
        try:
            results.append(seeded(calls.function, argument, calls.seeds[number]))
        except Exception as error:
            errors[number] = error
            if not calls.finds_all_errors:
                break
    if calls.combine and not errors:
        before_each(0)
        try:
            results = [seeded(calls.combine, results, calls.seeds[-1])]
        except Exception as error:
            errors[0] = error
    return Outcome([] if errors else results, errors)
