"""Which samples make up each batch of each pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.randomness import ordered


@dataclass(frozen=True)
class Span:
    """Consecutive batches of one pass."""

    epoch: int
    first: int
    end: int


@dataclass(frozen=True)
class Order:
    size: int
    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool

    @property
    def batch_count(self) -> int:
        """Batches in a pass."""
        return self.size // self.batch_size if self.drop_last else -(-self.size // self.batch_size)

    def positions(self, span: Span) -> tuple[NDArray[np.int64], list[int]]:
        """The span's places in its pass's order, and where each batch starts and the last one ends among them."""
        start = span.first * self.batch_size
        count = min(span.end * self.batch_size, self.size) - start
        return np.arange(start, start + count), [*range(0, count, self.batch_size), count]

    def indices(self, epoch: int, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """The samples at these places."""
        return ordered(positions, self.size, self.shuffle, self.seed, epoch)
