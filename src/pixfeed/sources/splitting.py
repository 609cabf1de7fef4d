"""Divide a source's samples into random parts, for `Source.split`. A seed gives the same parts in every version."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import reals, seed_bits

_ROUNDING_SLACK = 1e-9  # so that 0.29 of 100, which floats make 28.999..., is 29


def random_parts(labels: NDArray[Any], fractions: Any, seed: int) -> list[NDArray[np.bool_]]:
    """For each of the `fractions`, which samples are in that part. Each class is shared out by itself.

    `fractions` are shares that add up to 1, or counts that add up to the number of samples. For a split that ignores
    classes, give every sample the same label.
    """
    sample_count = len(labels)
    shares = np.array(reals("fractions", fractions))
    adds_up = np.isclose(shares.sum(), 1) or shares.sum() == sample_count
    if shares.min() <= 0 or not adds_up:
        raise ValueError(
            f"fractions must be above 0, and add up to 1 or to the {sample_count} samples, not {fractions}"
        )

    _, class_sizes = np.unique(labels, return_counts=True)
    counts = _share_out(class_sizes.tolist(), shares / shares.sum())
    if not counts.sum(axis=0).all():
        raise ValueError(f"{sample_count} samples are too few for the fractions {fractions}: a part would be empty")

    # Line the samples up class by class, in random order within each, and deal each class out by its counts.
    shuffled = _permutation(sample_count, seed)
    by_class = shuffled[labels[shuffled].argsort(kind="stable")]
    part_numbers = np.arange(len(shares))
    part_of_sample = np.empty(sample_count, np.int64)
    part_of_sample[by_class] = np.tile(part_numbers, len(class_sizes)).repeat(counts.ravel())
    return [part_of_sample == part for part in part_numbers]


def _permutation(count: int, seed: int) -> NDArray[np.int64]:
    """The numbers up to `count` in random order. NumPy keeps RandomState's numbers the same for good."""
    high_bits, low_bits = divmod(seed_bits(seed) % 2**64, 2**32)
    return np.random.RandomState((high_bits, low_bits)).permutation(count)


def _share_out(class_sizes: list[int], shares: NDArray[np.float64]) -> NDArray[np.int64]:
    """How many samples of each class go to each part, as a (classes, parts) array. `shares` add up to 1.

    Counts are rounded down, and the samples left over go to the parts that rounding has cost most so far. That debt is
    carried from class to class, so that even with many tiny classes each part gets its share of the whole.
    """
    counts = np.empty((len(class_sizes), len(shares)), np.int64)
    owed = np.zeros(len(shares))
    for number, class_size in enumerate(class_sizes):
        exact = class_size * shares
        rounded = np.floor(exact + _ROUNDING_SLACK).astype(np.int64)
        owed += exact - rounded
        left_over = class_size - rounded.sum()
        most_owed = np.argsort(-owed, kind="stable")[:left_over]
        rounded[most_owed] += 1
        owed[most_owed] -= 1
        counts[number] = rounded
    return counts


def checked_indices(indices: Any, count: int) -> NDArray[np.int64]:
    """The positions that a user has chosen among so many: as numbers, as a slice, or by a True or False for each."""
    chosen = np.arange(count)[indices] if isinstance(indices, slice) else np.asarray(indices)
    if chosen.dtype == bool and chosen.shape == (count,):
        chosen = np.flatnonzero(chosen)
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise ValueError("a subset needs one or more whole numbers, a slice, or a True or False for each sample")
    is_outside = (chosen < -count) | (chosen >= count)
    if is_outside.any():
        raise IndexError(f"index {chosen[is_outside][0]} is outside the source's {count} samples")
    return chosen.astype(np.int64) % count
