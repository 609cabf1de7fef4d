"""Cut a pass into batches that each hold one group, and deal them to the ranks.

Every sample keeps the position that it would have had without groups, and so its draws. Only the batches that the
positions fall into differ. A repeat has its original's position plus a multiple of the source's size.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Order
from pixfeed.support.columns import Ragged, starts_of

Ints = NDArray[np.int64]


class Schedule(NamedTuple):
    """All ranks' batches. Round r has `world_size` of them, from number `r * world_size` on."""

    batches: Ragged  # the positions in each
    round_starts: Ints  # how many of the pass's positions are taken before each round, and after the last


def group_batches(order: Order, positions: Ints, groups: Ints, arrange: Callable[[Ints], Ints] | None = None) -> Ragged:
    """Cut each group into full batches and at most one short one, which `drop_last` leaves out.

    `groups` has the group of each of the `positions`. `arrange` reorders one group's positions before they are cut.
    """
    by_group = Ragged(positions[groups.argsort(kind="stable")], starts_of(np.bincount(groups)))
    if order.drop_last:
        full = by_group.counts // order.batch_size * order.batch_size
        by_group = by_group.where(_places(by_group) < full[by_group.owners])
    if arrange:
        for members in by_group.split():
            if len(members):
                members[:] = arrange(members)
    starts = np.flatnonzero(_places(by_group) % order.batch_size == 0)
    return Ragged(by_group.values, np.append(starts, len(by_group.values)))


def dealt(order: Order, batches: Ragged, taken: int) -> Schedule:
    """The schedule that gives every rank as many of these batches, after `taken` positions of the pass."""
    lacking = -len(batches) % order.world_size
    if order.drop_last:
        batches = batches.take(np.arange(len(batches) // order.world_size * order.world_size))
    elif lacking:
        batches = _split(batches, lacking)
    round_starts = taken + np.append(batches.starts[: -1 : order.world_size], batches.starts[-1])
    if order.pad_last or (order.random and len(batches) % order.world_size):
        batches = _with_repeats(order, batches)
    return Schedule(batches, round_starts)


def dealt_count(order: Order, group_sizes: Ints) -> int:
    """How many batches `dealt` gives this rank in a whole pass."""
    if order.drop_last:
        return int((group_sizes // order.batch_size).sum()) // order.world_size
    batch_count = int((-(-group_sizes // order.batch_size)).sum())
    batch_count += -batch_count % order.world_size
    if not (order.random or order.pad_last):
        batch_count = min(batch_count, order.size)
    return len(range(order.rank, batch_count, order.world_size))


def _places(rows: Ragged) -> Ints:
    """Each value's place in its row."""
    return np.arange(len(rows.values)) - rows.starts[rows.owners]


def _split(batches: Ragged, extra: int) -> Ragged:
    """Make so many more batches by cutting up the last of the largest, as far as they have samples to spare."""
    largest = batches.counts.argsort(kind="stable")[::-1][:extra]
    sizes = batches.counts[largest]
    pieces = np.ones_like(sizes)
    for _ in range(min(extra, int((sizes - 1).sum()))):
        pieces[(sizes / pieces).argmax()] += 1
    cuts = [
        batches.starts[batch] + np.arange(1, count) * size // count
        for batch, size, count in zip(largest, sizes, pieces, strict=True)
    ]
    return Ragged(batches.values, np.sort(np.concatenate([batches.starts, *cuts])))


def _with_repeats(order: Order, batches: Ragged) -> Ragged:
    """Fill the last round with the first batches. With `pad_last`, also make each round's batches one size."""
    numbers = np.arange(len(batches) + -len(batches) % order.world_size)
    originals = numbers % len(batches)
    sizes = batches.counts[originals]
    if order.pad_last:
        sizes = sizes.reshape(-1, order.world_size).max(axis=1).repeat(order.world_size)

    filled = Ragged(np.empty(sizes.sum(), np.int64), starts_of(sizes))
    owners = originals[filled.owners]
    laps, places = np.divmod(_places(filled), batches.counts[owners])
    is_repeat = (laps > 0) | (filled.owners >= len(batches))
    filled.values[:] = batches.values[batches.starts[owners] + places]
    filled.values[is_repeat] += order.size * np.arange(1, np.count_nonzero(is_repeat) + 1)
    return filled
