"""The random numbers of steps and of shuffling.

They are counter-based: no generator carries a state from one sample to the next. A number is a hash of the seed, the
pass, the stream, the sample's position and the draw's number, and of nothing else. So it is the same whichever thread,
batch or rank the sample falls to. Changing any arithmetic here changes every seeded batch.
"""

from math import isqrt

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.bits import shift_down
from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.hashing import FRACTION_BITS, derive, uniform
from pixfeed.native.memory import Ints, Pointer
from pixfeed.support.addresses import address_of

# A stream keeps one use of random numbers apart from the others. Each step's is its number, from 0.
_SHUFFLE = -1
WEIGHTED_ORDER = -2
STAND_INS = -3
FETCHING = -4
FINISHING = -5

_SHUFFLE_ROUNDS = 12
_LEAST_SHUFFLE_SIDE = 4
_LOW_HALF = 2**32 - 1


@brief_routine
def next_seed(seed: int) -> int:
    """Return the seed that follows this one, from 0 to 2**63 - 1."""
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
    """Fill a row of `out` for each position, with its `count` uniform numbers from the draw `first` on."""
    stream_key = derive(derive(seed, pass_number), stream)
    for row in range(rows):
        key = derive(stream_key, positions[row])
        for draw in range(count):
            out[row * count + draw] = uniform(key, first + draw)
    return 0


@helper
def _feistel(cells: Ints, count: int, side: int, rounds: int, key: int) -> None:
    """Replace the numbers of cells in a `side` x `side` square by those that a keyed shuffle sends them to.

    This is a Feistel network. A round shifts a cell's row by a hash of its column, and then swaps the two, which can be
    undone whatever the hash is. Each round goes over all the cells, so that the processor works on several at once.
    """
    for at in range(count):  # the row goes in the high half, and the column in the low
        cells[at] = ((cells[at] // side) << 32) | (cells[at] % side)
    for round_number in range(rounds):
        for at in range(count):
            row = cells[at] >> 32
            column = cells[at] & _LOW_HALF
            fraction = shift_down(derive(key, column * _SHUFFLE_ROUNDS + round_number), 33)  # of 2**31
            row += (fraction * side) >> 31
            if row >= side:
                row -= side
            cells[at] = (column << 32) | row
    for at in range(count):
        cells[at] = (cells[at] >> 32) * side + (cells[at] & _LOW_HALF)


@brief_routine
def _permute(values: Ints, count: int, size: int, side: int, rounds: int, seed: int, pass_number: int) -> int:
    """Replace numbers below `size` by those that this pass's shuffle sends them to.

    The square has a few more cells than `size`. A value that lands on one of those is shuffled again.
    """
    key = derive(derive(seed, pass_number), _SHUFFLE)
    _feistel(values, count, side, rounds, key)
    for at in range(count):
        while values[at] >= size:
            _feistel(values + at, 1, side, rounds, key)
    return 0


def shuffled_at(
    positions: NDArray[np.int64], size: int, shuffle: bool, seed: int, pass_number: int
) -> NDArray[np.int64]:
    """Return what stands at these positions of `range(size)`, shuffled or not.

    The other positions take no memory or time, so a pass over a huge data set starts at once.
    """
    values = positions.copy()
    side = max(isqrt(size - 1) + 1, _LEAST_SHUFFLE_SIDE)
    rounds = _SHUFFLE_ROUNDS if shuffle else 0
    _permute(values, len(values), size, side, rounds, seed, pass_number)
    return values


class Rng:
    """The random numbers that one step's `draw` is given, for all its rows at once.

    Each method returns a value for every row, and uses up each row's next draw numbers. So a step's numbers depend on
    the order of its calls.

    `positions` are the samples' places in the pass's order. After a multi-crop, each position has `copies` consecutive
    rows, which share out its draw numbers. Inside a choice, `rows` names the only rows that it draws for.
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
        self._key = (seed, pass_number, stream)
        self._positions = positions
        self._copies = copies
        self._rows = rows
        self._next_draw = 0

    @property
    def is_used(self) -> bool:
        """Whether any number has been drawn."""
        return self._next_draw > 0

    def uniforms(
        self, count: int, low: float = 0.0, high: float = 1.0, rows: NDArray[np.int64] | None = None
    ) -> NDArray[np.float64]:
        """Return (rows, count) numbers in [low, high). Naming `rows` leaves out the others, and changes no number."""
        if self._rows is not None:
            rows = self._rows if rows is None else self._rows[rows]
        copies = self._copies
        positions = self._positions if rows is None else self._positions[rows // copies]

        numbers = np.empty((len(positions) * copies, count))
        draws_per_position = count * copies
        arrays = address_of(numbers), address_of(positions)
        _fill_uniform.entry(*arrays, len(positions), *self._key, self._next_draw, draws_per_position)
        self._next_draw += draws_per_position

        if rows is not None and copies > 1:  # all the copies of each row's position were drawn; keep its own
            numbers = numbers[np.arange(len(rows)) * copies + rows % copies]
        if low == 0 and high == 1:
            return numbers
        numbers *= high - low
        numbers += low
        return numbers

    def in_turn(self, *counts: int) -> NDArray[np.float64]:
        """Return side by side, in one array, what `uniforms` would give for each of these counts."""
        if self._copies == 1:
            return self.uniforms(sum(counts))
        return np.hstack([self.uniforms(count) for count in counts])

    def between(self, low: float, high: float) -> NDArray[np.float64]:
        """Return a uniform number in [low, high) for each row."""
        return self.uniforms(1, low, high)[:, 0]

    def up_to(self, highest: int | NDArray[np.int64]) -> NDArray[np.int64]:
        """Return an integer for each row, from 0 to `highest` inclusive."""
        return (self.uniforms(1)[:, 0] * (highest + 1)).astype(np.int64)

    def chance(self, p: float) -> NDArray[np.bool_]:
        """Return a flag for each row, which is true with probability `p`."""
        return self.uniforms(1)[:, 0] < p

    def normals(self, count: int) -> NDArray[np.float64]:
        """Return (rows, count) numbers from the standard normal distribution, by Box and Muller's method."""
        radius: NDArray[np.float64] = np.sqrt(-2 * np.log1p(-self.uniforms(count)))
        return radius * np.cos(self.uniforms(count, 0, 2 * np.pi))

    def order(self, count: int) -> NDArray[np.int64]:
        """Return (count, rows): in each row's column, the numbers below `count` in a random order."""
        return self.uniforms(count).argsort(axis=1).T

    def beta(self, alpha: float) -> NDArray[np.float64]:
        """Return a number for each row from the beta distribution whose two parameters are both `alpha`."""
        seeds = self.between(0, 2**32)
        # NumPy keeps RandomState's numbers the same for good, which it does not promise of Generator's.
        return np.array([np.random.RandomState(int(seed)).beta(alpha, alpha) for seed in seeds])

    def generators(self) -> list[np.random.Generator]:
        """Return a seeded NumPy generator for each row, for a user's function to draw from."""
        seed_pairs = (self.uniforms(2) * 2**FRACTION_BITS).astype(np.int64)
        return [np.random.default_rng(seed_pair) for seed_pair in seed_pairs.tolist()]
