"""What a call's random numbers depend on: its series, and its number in that."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pixfeed.runner.drawing import Draws
from pixfeed.support.global_generators import is_seeded_anew, sample_seed
from pixfeed.support.seeding import fresh_seed


class Series(NamedTuple):
    """Calls that share a seed and a stream, and differ by their numbers.

    `foresee(call, count)` gives the numbers of at most so many calls that are likely to come, starting with this one.
    It only saves time. A series with none has a single call, whose number is 0.
    """

    seed: int
    stream: int = 0
    foresee: Callable[[int, int], Sequence[int]] | None = None

    def draws(self, *calls: int) -> Draws:
        """Return what the runner takes for these calls."""
        return Draws(self.seed, self.stream, np.array(calls))


def counting(call: int, count: int) -> range:
    """Foresee calls that are numbered in turn."""
    return range(call, call + count)


def _coming_samples(call: int, count: int) -> list[int]:
    return [call, *islice(sample_seed.later, count - 1)]


def next_call_in_worker(seed: int = 0) -> tuple[Series, int]:
    """Return the series and the number of a call that users' code makes for a sample, in a loader's worker.

    The samples' first calls are one series, their second calls another, and so on. Its sample's seed numbers a call.
    But code that has seeded torch itself, as it may for two images to be changed alike, expects that to govern.
    """
    if sample_seed.value is None or is_seeded_anew():
        return Series(fresh_seed() ^ seed), 0
    sample_seed.turns += 1
    return Series(seed, sample_seed.turns, _coming_samples), sample_seed.value
