"""Random parts of a source."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import reals, seed_bits


def _shares(count: int, fractions: NDArray[np.float64], owed: NDArray[np.float64]) -> NDArray[np.int64]:
    """Whole shares of `count`. What rounding leaves goes to those that are owed most, which it keeps up to date."""
    counts = np.floor(count * fractions + 1e-9).astype(np.int64)
    owed += count * fractions - counts
    luckiest = np.argsort(-owed, kind="stable")[: count - counts.sum()]
    counts[luckiest] += 1
    owed[luckiest] -= 1
    return counts


def drawn_parts(labels: NDArray[Any], fractions: Any, seed: int) -> list[NDArray[np.bool_]]:
    """Which samples are in each part. Each label is shared out by itself."""
    shares = np.array(reals("fractions", fractions))
    if shares.min() <= 0 or not (np.isclose(shares.sum(), 1) or shares.sum() == len(labels)):
        raise ValueError(f"fractions must be above 0, and add up to 1 or to the {len(labels)} samples, not {fractions}")
    # NumPy keeps RandomState's numbers the same for good, so a split never changes.
    order = np.random.RandomState(divmod(seed_bits(seed) % 2**64, 2**32)).permutation(len(labels))
    order, owed, parts = (
        order[labels[order].argsort(kind="stable")],
        np.zeros(len(shares)),
        np.empty(len(labels), np.int64),
    )
    counts = [
        _shares(count, shares / shares.sum(), owed) for count in np.unique(labels, return_counts=True)[1].tolist()
    ]
    parts[order] = np.tile(np.arange(len(shares)), len(counts)).repeat(np.concatenate(counts))
    if not np.sum(counts, axis=0).all():
        raise ValueError(f"{len(labels)} samples are too few for the fractions {fractions}: a part would be empty")
    return [parts == number for number in range(len(shares))]
