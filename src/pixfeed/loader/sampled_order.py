"""An order that comes from the user's own sampler, as in torch.

A sampler may be endless, and may draw from the global generators. So it is read a little at a time, and only on the
thread that takes the batches.
"""

import itertools
import operator
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Batches, Order, Place

_MOST_TRIES_IN_POOL = 50  # a small one may have only bad samples


@dataclass(frozen=True)
class _Batched:
    """A sampler's indices, a batch at a time."""

    sampler: Iterable[int]
    batch_size: int
    drop_last: bool

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        if not isinstance(self.sampler, Sized):
            raise TypeError(f"the sampler, a {type(self.sampler).__name__}, has no length, so neither has the loader")
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size


def batches_of(sampler: Any, batch_size: int, drop_last: bool) -> Iterable[list[int]]:
    """Return a batch sampler for a sampler."""
    if not isinstance(sampler, Iterable):
        raise TypeError(f"sampler must be an iterable of indices, not a {type(sampler).__name__}")
    return _Batched(sampler, batch_size, drop_last)


class _Reading:
    """One pass through a batch sampler. Its positions count the indices that this rank's sampler has given."""

    def __init__(self, batch_sampler: Iterable[Sequence[int]], pass_number: int) -> None:
        self.pass_number = pass_number
        self.batches: dict[int, NDArray[np.int64]] = {}  # that are not delivered yet, by the position of their start
        self.end = 0  # of the last one that has been read
        self.checksums = {0: 0}  # of all the indices before each of those starts, and before the end
        self.next_start = 0  # of the batch that is to be delivered next
        self.is_exhausted = False
        self.error: Exception | None = None  # that ended it, which is due after its batches
        self.pool = array("q")  # the pass's indices, up to about as many as the source has, if they are needed
        self.iterator = iter(batch_sampler)


@dataclass(frozen=True)
class SampledOrder(Order):
    """Of an `Order`'s attributes, it uses the seed, and the ranks only so that their draws differ."""

    batch_sampler: Iterable[Sequence[int]] = ()
    needs_pool: bool = False  # whether there may be partners or stand-ins, which must be the sampler's samples too
    given_pool: Sequence[int] = ()  # if there are any, they are drawn from these instead
    _readings: list[_Reading] = field(default_factory=list, compare=False)  # the current one, once it has begun

    @property
    def description(self) -> str:
        return "a sampler's"

    @property
    def in_words(self) -> str:
        return "from the sampler"

    @property
    def usual_batch_size(self) -> int:
        """That of the next batch."""
        return next(map(len, self._readings[0].batches.values()), 1)

    @property
    def batch_count(self) -> int:
        return len(self.batch_sampler)  # type: ignore[arg-type]

    def begun(self) -> "SampledOrder":
        return replace(self, _readings=[])

    def look_ahead(self, place: Place, count: int) -> None:
        if not self._readings or self._readings[0].pass_number != place.pass_number:
            self._readings[:] = [_Reading(self.batch_sampler, place.pass_number)]
        [reading] = self._readings
        reading.next_start = place.position
        for start in list(itertools.takewhile(lambda start: start < place.position, reading.batches)):
            del reading.batches[start], reading.checksums[start]
        while self._pool_is_short(reading) and not reading.is_exhausted:
            self._read_one(reading, place)
        while len(reading.batches) <= count and not reading.is_exhausted:  # one more shows whether the pass goes on
            self._read_one(reading, place)
        if reading.error and not reading.batches:
            raise reading.error

    def _pool_is_short(self, reading: _Reading) -> bool:
        return self.needs_pool and reading.end < self.size

    def others(self, positions: NDArray[np.int64], drawn: NDArray[np.float64], tries: int) -> NDArray[np.int64]:
        if tries > _MOST_TRIES_IN_POOL:
            return super().others(positions, drawn, tries)
        pool = (
            self._checked(self.given_pool) if len(self.given_pool) else np.frombuffer(self._readings[0].pool, np.int64)
        )
        return pool[(drawn * len(pool)).astype(np.int64)]

    def _read_one(self, reading: _Reading, place: Place) -> None:
        try:
            indices = self._checked(next(reading.iterator))
        except StopIteration:
            reading.is_exhausted = True
        except Exception as error:
            reading.error = error
            reading.is_exhausted = True
        else:
            if self._pool_is_short(reading):
                reading.pool.frombytes(indices.tobytes())
            start = reading.end
            reading.checksums[start + len(indices)] = zlib.crc32(indices.data, reading.checksums[start])
            if start >= place.position:
                reading.batches[start] = indices
            else:  # it was delivered before the state was saved
                del reading.checksums[start]
            reading.end += len(indices)

    def _checked(self, batch: Any) -> NDArray[np.int64]:
        try:
            indices = np.fromiter(map(operator.index, batch), np.int64)
        except TypeError:
            raise TypeError(f"a sampler must give whole numbers, and one batch is {batch!r:.80}") from None
        if not len(indices):
            raise ValueError("the batch_sampler gave an empty batch")
        is_outside = (indices < -self.size) | (indices >= self.size)
        if is_outside.any():
            raise IndexError(f"the sampler gave {indices[is_outside][0]}, which is outside the {self.size} samples")
        return indices % self.size

    def checksum(self, place: Place) -> int | None:
        return self._readings[0].checksums.get(place.position) if place.position else None

    def knows(self, place: Place, count: int) -> bool:
        reading = self._readings[0]
        if place.pass_number != reading.pass_number or place.position not in reading.batches:
            return False
        is_next = place.position == reading.next_start  # which must not wait, however the batches' sizes differ
        known = (reading.end - place.position) // len(reading.batches[place.position])
        return reading.is_exhausted or is_next or known >= count

    def _round_end(self, start: int) -> int:
        return start + len(self._readings[0].batches[start])

    def settled(self, place: Place) -> Place:
        reading = self._readings[0]
        has_ended = reading.is_exhausted and place.position >= reading.end and not reading.error
        return Place(place.pass_number + 1, 0) if has_ended else place

    def batches(self, place: Place, most: int) -> tuple[Batches, Place]:
        starts: list[int] = []
        position = place.position
        while len(starts) < most and position in self._readings[0].batches:
            starts.append(position)
            position = self._round_end(position)
        return Batches(place.pass_number, tuple(starts)), self.settled(Place(place.pass_number, position))

    def positions(self, batches: Batches) -> tuple[NDArray[np.int64], list[int]]:
        """The ranks take turns, so that those of a DistributedSampler are the positions in its whole order."""
        bounds = [0, *accumulate(len(self._readings[0].batches[start]) for start in batches.starts)]
        return (batches.starts[0] + np.arange(bounds[-1])) * self.world_size + self.rank, bounds

    def indices(self, pass_number: int, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        first = int(positions[0]) // self.world_size
        batches = self._readings[0].batches
        start = first if first in batches else max(start for start in list(batches) if start <= first)
        parts = []
        end = start
        while end < first + len(positions):
            parts.append(batches[end])
            end += len(parts[-1])
        return np.concatenate(parts)[first - start :][: len(positions)]

    def is_padding(self, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.zeros(len(positions), np.bool_)
