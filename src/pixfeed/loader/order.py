"""Which samples make up each rank's batches.

A pass is a sequence of positions, the same on every rank. A round takes the next `batch_size * world_size` of them and
gives each rank a consecutive share, which is its batch. Where a round ends depends only on where it starts, so resuming
needs no more.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.base import Source
from pixfeed.steps.randomness import STAND_INS, WEIGHTED_ORDER, Rng, shuffled_at

OTHER_GROUPS = (
    "the state was saved in mid-epoch with batches grouped otherwise than this loader's, so what is left is unknown. "
    "Give the same group_by, and the same steps that set sizes; or start its epoch again with its seed and set_epoch"
)

_PARTNERS = -16  # a stream of random numbers


class Place(NamedTuple):
    """A point between two rounds."""

    pass_number: int
    position: int  # how many of the pass's positions all ranks together have taken


class Batches(NamedTuple):
    """Some consecutive batches of one pass, by the positions at which their rounds start."""

    pass_number: int
    starts: tuple[int, ...]


class Leg(NamedTuple):
    """A part of a pass in groups that was cut into batches in one way. A resumed job may begin another."""

    groups: str  # their digest
    batch_size: int
    world_size: int
    drop_last: bool
    pad_last: bool
    end: int  # the position that it reached


@dataclass(frozen=True)
class Order:
    """The order of a source's `size` samples in every pass, and one rank's share of it."""

    size: int
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    pad_last: bool = False
    rank: int = 0
    world_size: int = 1
    cumulative_weights: NDArray[np.float64] | None = field(default=None, compare=False)

    @property
    def random(self) -> bool:
        return self.shuffle or self.cumulative_weights is not None

    @property
    def description(self) -> str:
        """In a saved state, which only a loader of the same order takes."""
        if self.cumulative_weights is not None:
            return f"weights {hashlib.sha256(self.cumulative_weights.data).hexdigest()[:16]}"
        return "shuffled" if self.shuffle else "in order"

    @property
    def in_words(self) -> str:
        """For `explain()`."""
        shuffling = "shuffled" if self.shuffle else "in order"
        if self.cumulative_weights is not None:
            shuffling = "drawn by weight"
        return f"{self.batch_count:,} batches of {self.batch_size} a pass, {shuffling}"

    @property
    def settings(self) -> dict[str, Any]:
        """What ranks must agree on for their shares to fit together, besides the data and the seed."""
        return {"batch_size": self.batch_size, "drop_last": self.drop_last}

    @property
    def usual_batch_size(self) -> int:
        return self.batch_size

    @property
    def batch_count(self) -> int:
        """This rank's batches in a pass."""
        full = self.batch_size * self.world_size
        position = max(self.size // full - 1, 0) * full  # all rounds before this one are full
        return position // full + len(self.batches(Place(0, position), 2)[0].starts)

    @property
    def has_batches(self) -> bool:
        return self.batch_count > 0

    def _round_end(self, start: int) -> int:
        """Past `size` if the round wraps to the start of the pass."""
        full = self.batch_size * self.world_size
        left = self.size - start
        if self.drop_last:
            return start + full if left >= full else start
        if self.pad_last:
            return start + min(full, max(left + -left % self.world_size, 0))
        if left < self.world_size:
            return start + self.world_size if self.random and left > 0 else max(start, self.size)
        if full < left < full + self.world_size and self.batch_size > 1:
            return self.size - self.world_size  # leave one sample for each rank
        return start + min(full, left)

    def _share(self, start: int) -> range:
        """This rank's positions in the round that starts here."""
        each, extra = divmod(self._round_end(start) - start, self.world_size)
        first = start + self.rank * each + min(self.rank, extra)
        return range(first, first + each + (self.rank < extra))

    def settled(self, place: Place) -> Place:
        """The same place, or the start of the next pass if this rank has no batch left in this one."""
        return place if self._share(place.position) else Place(place.pass_number + 1, 0)

    def after(self, place: Place) -> Place:
        """The place of the batch that follows the one at `place`."""
        return self.settled(Place(place.pass_number, self._round_end(place.position)))

    def batches(self, place: Place, most: int) -> tuple[Batches, Place]:
        """Up to `most` of this rank's batches from `place` on, and the place after them."""
        starts: list[int] = []
        position = place.position
        while len(starts) < most and self._share(position):
            starts.append(position)
            position = self._round_end(position)
        return Batches(place.pass_number, tuple(starts)), self.settled(Place(place.pass_number, position))

    def positions(self, batches: Batches) -> tuple[NDArray[np.int64], list[int]]:
        """This rank's positions, and where each batch starts and the last one ends among them."""
        shares = [self._share(start) for start in batches.starts]
        bounds = [0, *accumulate(map(len, shares))]
        shifts = [share.start - bound for share, bound in zip(shares, bounds, strict=False)]
        return np.arange(bounds[-1]) + np.repeat(shifts, list(map(len, shares))), bounds

    def indices(self, pass_number: int, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """The samples at these positions."""
        if self.cumulative_weights is None:
            return shuffled_at(positions % self.size, self.size, self.shuffle, self.seed, pass_number)
        drawn = Rng(self.seed, pass_number, WEIGHTED_ORDER, positions).uniforms(1)[:, 0]
        return self.cumulative_weights.searchsorted(drawn, "right")

    def is_padding(self, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each of these positions only repeats a sample, so that the ranks' last batches are even."""
        return positions >= self.size

    def begun(self) -> "Order":
        """The order for one iteration to use."""
        return self

    def source_for(self, source: Source) -> Source:
        """Where one iteration finds the samples that this order gives it."""
        return source

    def close(self) -> None:
        """The iteration has ended."""

    def saved(self, place: Place) -> dict[str, Any]:
        """For a stream: what a state needs, besides the place, to get there again."""
        return {}

    def load(self, state: Mapping[str, Any], seed: int, place: Place) -> None:
        """Take that from a state. Raises ValueError if this order cannot carry on from it."""

    def look_ahead(self, place: Place, count: int) -> None:
        """Find out so many batches from the next one to deliver, which is at `place`. The consumer calls this."""

    def checksum(self, place: Place) -> int | None:
        """For a sampler, which may not repeat itself: that of its indices before this place, if that is in mid-pass."""
        return None

    def legs(self, place: Place) -> tuple[Leg, ...]:
        """For an order in groups: how the pass came to this place, if that is in mid-pass."""
        return ()

    def resumed(self, place: Place, legs: tuple[Leg, ...]) -> "Order":
        """The order that carries on from a place which was reached by these legs. Raises ValueError if it cannot."""
        if legs:
            raise ValueError(OTHER_GROUPS)
        return self

    def knows(self, place: Place, count: int) -> bool:
        """Whether it can give so many batches from `place` on, or all that are left of that pass."""
        return True

    def stand_in(self, pass_number: int, position: int, tries: int) -> int:
        """The sample for a position at which so many have turned out bad."""
        positions = np.array([position])
        drawn = Rng(self.seed, pass_number, STAND_INS, positions).uniforms(tries)[:, -1]
        return int(self.others(positions, drawn, tries)[0])

    def partners(self, pass_number: int, positions: NDArray[np.int64], tries: int = 0) -> NDArray[np.int64]:
        """The samples at the positions of partners, as in a mosaic, once so many have turned out bad."""
        drawn = Rng(self.seed, pass_number, _PARTNERS, positions).uniforms(1 + tries)[:, -1]
        return self.others(positions, drawn, tries)

    def others(self, positions: NDArray[np.int64], drawn: NDArray[np.float64], tries: int) -> NDArray[np.int64]:
        """A stand-in or a partner for each position, by a number that was drawn from 0 to 1.

        They are among the samples that this order gives, since the rest may be held out for validation.
        """
        if self.cumulative_weights is None:
            return (drawn * self.size).astype(np.int64)
        return self.cumulative_weights.searchsorted(drawn, "right")


def cumulative_weights(weights: Any, source: Source) -> NDArray[np.float64] | None:
    """Running totals of the weights, ending at exactly 1."""
    if weights is None:
        return None
    if isinstance(weights, str):
        if weights != "balanced":
            raise ValueError(f'weights must be "balanced" or a number for each sample, not {weights!r}')
        labels = np.asarray(source.labels())
        if labels.ndim != 1 or labels.dtype.kind not in "biu":
            raise ValueError(f'weights="balanced" needs a class number for each sample, and {source} has none')
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        weights = 1 / counts[classes]
    values = np.asarray(weights, np.float64)
    if values.shape != (len(source),):
        raise ValueError(f"weights has shape {values.shape}, but needs one number for each of {len(source)} samples")
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        raise ValueError("weights must be finite and not negative, and not all zero")
    totals = (values / values.max()).cumsum()
    normalised: NDArray[np.float64] = totals / totals[-1]
    return normalised
