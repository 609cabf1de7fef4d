"""Which samples a job needs, if its steps join each with partners.

A sample that goes into a join is a *piece* of the one that comes out. The first piece has that sample's own position.
A partner has a position beyond all those of the pass, which decides its draws, and which sample of the source it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.runner.drawing import Draws, PlacedStep, chosen_rows, is_chosen_by_chance
from pixfeed.steps.barriers.joining import Joining
from pixfeed.support.columns import starts_of

BEYOND_PASS = 2**44  # no pass has so many positions


class Join(NamedTuple):
    """The samples that come out of one step that joins."""

    starts: NDArray[np.int64]  # of each one's pieces, and then their end
    samples: NDArray[np.int64]  # the numbers that their errors carry
    draws: Draws

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each piece, the row of the sample that it goes into."""
        return np.arange(len(self.samples)).repeat(np.diff(self.starts))


class Lineage(NamedTuple):
    """Some samples, and what they become at each of the joins that are still to come."""

    samples: NDArray[np.int64]
    draws: Draws
    joins: tuple[Join, ...] = ()

    def after(self, count: int) -> "Lineage":
        """The samples that come out of so many joins."""
        if not count:
            return self
        join = self.joins[count - 1]
        return Lineage(join.samples, join.draws, self.joins[count:])

    def rows_for(self, bounds: Sequence[int]) -> list[int]:
        """Where the pieces of the final samples at these bounds start."""
        for join in reversed(self.joins):
            bounds = join.starts[list(bounds)].tolist()
        return list(bounds)

    def part(self, first: int, end: int) -> "Lineage":
        """That of only these final samples."""
        joins = []
        for join in reversed(self.joins):
            starts = join.starts[first : end + 1]
            joins.append(Join(starts - starts[0], join.samples[first:end], _sliced(join.draws, first, end)))
            first = starts.item(0)
            end = starts.item(-1)
        return Lineage(self.samples[first:end], _sliced(self.draws, first, end), tuple(reversed(joins)))

    def first_pieces(self) -> NDArray[np.int64]:
        """By the number of any sample of a whole lineage, the row of the one from the source that it began as."""
        rows = [np.arange(len(self.samples))]
        for join in self.joins:
            rows.append(rows[-1][join.starts[:-1]])
        return np.concatenate(rows)


def _sliced(draws: Draws, first: int, end: int) -> Draws:
    return draws._replace(positions=draws.positions[first:end])


def lineage_of(steps: Sequence[PlacedStep], draws: Draws) -> Lineage:
    """Work back from the final samples' draws, through the steps that join, to the samples that must be read.

    Those are numbered from 0, and the samples that come out of each join carry on from there.
    """
    backwards = []
    spacing = BEYOND_PASS  # between the positions of one sample's pieces
    for item in reversed(steps):
        assert isinstance(item.step, Joining)
        counts = np.ones(len(draws.positions), np.int64)
        counts[_joined_rows(item, item.step, draws)] += item.step.partners
        starts = starts_of(counts)
        backwards.append((starts, draws))
        places = np.arange(starts[-1]) - starts[:-1].repeat(counts)
        draws = draws._replace(positions=draws.positions.repeat(counts) + spacing * places)
        spacing *= 1 + item.step.partners

    joins = []
    end = len(draws.positions)
    for starts, joined_draws in reversed(backwards):
        joins.append(Join(starts, np.arange(end, end + len(starts) - 1), joined_draws))
        end += len(starts) - 1
    return Lineage(np.arange(len(draws.positions)), draws, tuple(joins))


def _joined_rows(item: PlacedStep, step: Joining, draws: Draws) -> NDArray[np.int64]:
    rows = chosen_rows(item, draws)
    rows = np.arange(len(draws.positions)) if rows is None else rows
    return rows[is_chosen_by_chance(item, step.p, draws, rows=rows)] if step.p < 1 else rows


def within_batch(item: PlacedStep, batch: Lineage) -> tuple[NDArray[np.int64], Lineage]:
    """For a join whose partners are the next samples of a batch: each piece's row in that batch, and their lineage."""
    lineage = lineage_of([item], batch.draws)
    [join] = lineage.joins
    places = np.arange(join.starts[-1]) - join.starts[join.owners]
    rows = (join.owners + places) % len(batch.samples)
    return rows, Lineage(batch.samples[rows], lineage.draws, (join._replace(samples=batch.samples),))
