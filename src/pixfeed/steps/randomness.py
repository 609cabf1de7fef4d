"""Counter-based randomness: a draw is a function of (seed, pass, position, step, draw number), and of nothing else."""

from math import isqrt

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.bits import multiply_add, scramble, shift_down
from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Ints, Pointer

_SHUFFLE, WEIGHTED_ORDER, STAND_INS = -1, -2, -3  # streams; each step's is its number, from 0
_ROUNDS = 12
_LOW_HALF = 2**32 - 1


@helper
def derive(key: int, number: int) -> int:
    return int(scramble(multiply_add(number, -0x61C8864680B583EB, scramble(key ^ 0x2545F4914F6CDD1D))))


@helper
def uniform(key: int, draw: int) -> float:
    return float(shift_down(derive(key, draw), 11) * 2.0**-53)


@brief_routine
def next_seed(seed: int) -> int:
    return int(shift_down(derive(seed, -1), 1))


@brief_routine
def _fill_uniform(
    out: Pointer[np.float64],
    positions: Ints,
    rows: int,
    seed: int,
    pass_number: int,
    stream: int,
    first: int,
    count: int,
) -> int:
    stream_key = derive(derive(seed, pass_number), stream)
    for row in range(rows):
        key = derive(stream_key, positions[row])
        for draw in range(count):
            out[row * count + draw] = uniform(key, first + draw)
    return 0


@helper
def _feistel(values: Ints, count: int, side: int, rounds: int, key: int) -> None:
    """Shuffle the cells of a `side` x `side` square. Each round goes over all the values, so that they overlap."""
    for at in range(count):
        values[at] = values[at] // side << 32 | values[at] % side
    for number in range(rounds):
        for at in range(count):
            low = values[at] & _LOW_HALF
            high = (values[at] >> 32) + (shift_down(derive(key, low * _ROUNDS + number), 33) * side >> 31)
            values[at] = low << 32 | (high - side if high >= side else high)
    for at in range(count):
        values[at] = (values[at] >> 32) * side + (values[at] & _LOW_HALF)


@brief_routine
def _permute(values: Ints, count: int, size: int, side: int, rounds: int, seed: int, pass_number: int) -> int:
    """The square has a few more cells than `size`. A value that lands on one of those is shuffled again."""
    key = derive(derive(seed, pass_number), _SHUFFLE)
    _feistel(values, count, side, rounds, key)
    for at in range(count):
        while values[at] >= size:
            _feistel(values + at, 1, side, rounds, key)
    return 0


def ordered(positions: NDArray[np.int64], size: int, shuffle: bool, seed: int, pass_number: int) -> NDArray[np.int64]:
    """What stands at these positions of `range(size)`, shuffled or not. It takes no memory or time for the others."""
    values = positions.copy()
    _permute(values, len(values), size, max(isqrt(size - 1) + 1, 4), _ROUNDS if shuffle else 0, seed, pass_number)
    return values


class Rng:
    """One step's random numbers, for many rows at once. Each call takes the next draw numbers of every row.

    Each position has `copies` consecutive rows, which share out its draw numbers.
    With `rows`, it draws for only those.
    """

    def __init__(
        self,
        seed: int,
        pass_number: int,
        stream: int,
        positions: NDArray[np.int64],
        copies: int = 1,
        rows: NDArray[np.int64] | None = None,
    ) -> None:
        self._key = seed, pass_number, stream
        self._positions, self._copies, self._rows = positions, copies, rows
        self._drawn = 0

    def uniforms(
        self, count: int, low: float = 0.0, high: float = 1.0, rows: NDArray[np.int64] | None = None
    ) -> NDArray[np.float64]:
        """(rows, count) numbers in [low, high). Naming `rows` leaves out the others, and changes no number."""
        rows = rows if self._rows is None else self._rows if rows is None else self._rows[rows]
        positions = self._positions if rows is None else self._positions[rows // self._copies]
        out = np.empty((len(positions) * self._copies, count))
        _fill_uniform(out, positions, len(positions), *self._key, self._drawn, count * self._copies)
        self._drawn += count * self._copies
        if rows is not None and self._copies > 1:
            out = out[np.arange(len(rows)) * self._copies + rows % self._copies]
        return out if (low, high) == (0, 1) else out * (high - low) + low

    def between(self, low: float, high: float) -> NDArray[np.float64]:
        return self.uniforms(1, low, high)[:, 0]

    def chance(self, p: float) -> NDArray[np.bool_]:
        return self.uniforms(1)[:, 0] < p

    def order(self, count: int) -> NDArray[np.int64]:
        """(count, rows): the numbers below `count`, shuffled for each row."""
        return self.uniforms(count).argsort(axis=1).T

    def beta(self, alpha: float) -> NDArray[np.float64]:
        """From the symmetric beta distribution. NumPy keeps RandomState's numbers the same for good."""
        return np.array([np.random.RandomState(int(seed)).beta(alpha, alpha) for seed in self.between(0, 2**32)])

    def generators(self) -> list[np.random.Generator]:
        return [np.random.default_rng(seeds) for seeds in (self.uniforms(2) * 2**53).astype(np.int64).tolist()]

    def up_to(self, highest: int | NDArray[np.int64]) -> NDArray[np.int64]:
        """An integer for each row, from 0 to `highest` inclusive."""
        return (self.uniforms(1)[:, 0] * (highest + 1)).astype(np.int64)
