"""Which samples of which shards each rank reads in a pass.

The shards are put in the pass's order, and each rank gets an equal stretch of that line. A shard in which a stretch
ends is shared: its samples go to its ranks in turn. None of that depends on how many samples a shard has.

Every rank must give its *quota* of samples, whatever its shards hold. One that has more stops early, and one that has
fewer goes on to the *leftovers* of those.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from pixfeed.steps.randomness import shuffled_at

LANES = 8  # how many shards a shuffled rank reads at once


class Piece(NamedTuple):
    """The rows of a shard whose remainder by `period` is among `turns`; of those, the ones from `first` to `end`."""

    shard: int
    period: int = 1
    turns: range = range(1)
    first: int = 0
    end: float = math.inf

    def below(self, row: int) -> int:
        """How many of the shard's rows before this one fall on its turns."""
        periods, remainder = divmod(row, self.period)
        return periods * len(self.turns) + min(max(remainder - self.turns.start, 0), len(self.turns))

    def has(self, row: int) -> bool:
        """Whether one of the shard's rows belongs to the piece."""
        return row % self.period in self.turns and self.first <= self.below(row) < self.end

    def size(self, counts: Sequence[int]) -> int:
        """How many samples the piece has, given how many each shard has."""
        return int(min(self.below(counts[self.shard]), self.end)) - self.first


Lanes: TypeAlias = list[list[Piece]]  # which give a sample each in turn, for as long as they have any


def share_of(total: int, rank: int, world_size: int) -> int:
    """How many of a pass's first positions are a rank's."""
    return total // world_size + (rank < total % world_size)


@dataclass(frozen=True)
class Deal:
    """How the shards are shared out among the ranks in one pass."""

    shard_count: int
    world_size: int
    shuffle: bool
    seed: int
    pass_number: int

    def own(self, rank: int) -> Lanes:
        """A rank's stretch of the shards."""
        common = math.gcd(self.shard_count, self.world_size)
        period = self.world_size // common  # the line has so many turns for each shard
        stretch = self.shard_count // common
        start = rank * stretch
        end = start + stretch
        places = np.arange(start // period, -(-end // period))
        shards = shuffled_at(places, self.shard_count, self.shuffle, self.seed, self.pass_number)
        pieces = []
        for shard, first_turn in zip(shards.tolist(), (places * period).tolist(), strict=True):
            pieces.append(Piece(shard, period, range(max(start - first_turn, 0), min(end - first_turn, period))))
        return self._in_lanes(pieces)

    def leftovers(self, rank: int, length: int, counts: Sequence[int]) -> Lanes:
        """What a rank that is short of its quota takes from those that stop early. `counts` are the shards' samples."""
        left: list[Piece] = []
        shortfalls = []
        for other in range(self.world_size):
            lanes = self.own(other)
            sizes = [sum(piece.size(counts) for piece in lane) for lane in lanes]
            quota = share_of(length, other, self.world_size)
            shortfalls.append(max(quota - sum(sizes), 0))
            for lane, size, taken in zip(lanes, sizes, _taken_in_turn(sizes, quota), strict=True):
                left += _between(lane, taken, size, counts)
        first = sum(shortfalls[:rank])
        return self._in_lanes(_between(left, first, first + shortfalls[rank], counts))

    def _in_lanes(self, pieces: list[Piece]) -> Lanes:
        count = LANES if self.shuffle else 1
        return [pieces[lane::count] for lane in range(min(count, len(pieces)))]


def _taken_in_turn(sizes: list[int], wanted: int) -> list[int]:
    """How many samples each lane has given, once they have given `wanted` together or run out."""

    def after(rounds: int) -> list[int]:
        return [min(size, rounds) for size in sizes]

    taken = after(bisect_right(range(max(sizes) + 1), wanted, key=lambda rounds: sum(after(rounds))) - 1)
    for lane, size in enumerate(sizes):
        if sum(taken) < wanted and taken[lane] < size:
            taken[lane] += 1
    return taken


def _between(pieces: list[Piece], first: int, end: int, counts: Sequence[int]) -> list[Piece]:
    """The pieces that hold the samples from `first` up to `end`, of those that these hold one after another."""
    chosen = []
    start = 0
    for piece in pieces:
        size = piece.size(counts)
        low = max(first - start, 0)
        high = min(end - start, size)
        if low < high:
            chosen.append(piece._replace(first=piece.first + low, end=piece.first + high))
        start += size
    return chosen
