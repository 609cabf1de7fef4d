"""An order whose batches each hold one group."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.grouping.schedule import Ints, Schedule, dealt, dealt_count, group_batches
from pixfeed.loader.grouping.shapes import aspect_groups, order_by_shape
from pixfeed.loader.grouping.sizes import Sizes, sizes_after
from pixfeed.loader.order import OTHER_GROUPS, Batches, Leg, Order, Place
from pixfeed.runner.drawing import Draws, PlacedStep
from pixfeed.steps.randomness import STAND_INS, WEIGHTED_ORDER, Rng
from pixfeed.support.columns import Ragged, starts_of
from pixfeed.support.fork_safety import cached_property

_PASSES_KEPT = 3  # the one being delivered, the next, and one for an iteration beside those
_RANDOM_STAND_INS = 16

# What each of a position's random numbers decides.
_SAMPLE = 0
_GROUP = 1
_BATCH_PLACE = 2
_SHAPE_NOISE = slice(3, 5)


class Grouping(NamedTuple):
    """Either each sample's group, numbered from 0; or else its size, and the steps that change sizes."""

    digest: str  # of all the rest, for saved states
    numbers: Ints | None = None
    sizes: Sizes | None = None
    resizing: tuple[PlacedStep, ...] = ()


class _Pass(NamedTuple):
    samples: Ints  # at each position
    schedule: Schedule


@dataclass(frozen=True, kw_only=True)
class GroupedOrder(Order):
    """Unlike a plain order, it works out a whole pass at once. A place still counts the positions that are taken.

    Which positions those are depends on how the pass was cut. So a state lists its legs, and a loader that cuts it
    otherwise, as with more ranks, first works out what they have left.
    """

    grouping: Grouping = field(compare=False)
    resumed_pass: int = -1
    earlier_legs: tuple[Leg, ...] = ()  # of that pass
    _passes: dict[int, _Pass] = field(default_factory=dict, init=False, compare=False, repr=False)

    @cached_property
    def group_numbers(self) -> Ints:
        """Each sample's. With `drop_last`, rare shapes join others, or they would never be delivered."""
        if self.grouping.numbers is not None:
            return self.grouping.numbers
        assert self.grouping.sizes is not None
        return aspect_groups(self.grouping.sizes, self.batch_size if self.drop_last else 1)

    @property
    def in_words(self) -> str:
        return f"{super().in_words}, in {self.group_numbers.max() + 1:,} groups"

    @cached_property
    def batch_count(self) -> int:
        is_weighted = self.cumulative_weights is not None  # then only one batch of all is short
        return dealt_count(self, np.array([self.size]) if is_weighted else np.bincount(self.group_numbers))

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"groups": self.grouping.digest}

    def settled(self, place: Place) -> Place:
        return place if self._batch_at(*place) is not None else Place(place.pass_number + 1, 0)

    def after(self, place: Place) -> Place:
        return self.batches(place, 1)[1]

    def batches(self, place: Place, most: int) -> tuple[Batches, Place]:
        schedule = self._pass(place.pass_number).schedule
        first = int(schedule.round_starts.searchsorted(place.position))
        own_count = len(range(self.rank, len(schedule.batches), self.world_size))
        end = min(first + most, own_count)
        starts = tuple(schedule.round_starts[first:end].tolist())
        following = Place(place.pass_number + 1, 0)
        if end < own_count:
            following = Place(place.pass_number, int(schedule.round_starts[end]))
        return Batches(place.pass_number, starts), following

    def positions(self, batches: Batches) -> tuple[Ints, list[int]]:
        schedule = self._pass(batches.pass_number).schedule
        own = schedule.batches.take(schedule.round_starts.searchsorted(batches.starts) * self.world_size + self.rank)
        return own.values, own.starts.tolist()

    def indices(self, pass_number: int, positions: Ints) -> Ints:
        return self._pass(pass_number).samples[positions % self.size]

    def legs(self, place: Place) -> tuple[Leg, ...]:
        if not place.position:
            return ()
        earlier = self.earlier_legs if place.pass_number == self.resumed_pass else ()
        own = Leg(self.grouping.digest, self.batch_size, self.world_size, self.drop_last, self.pad_last, place.position)
        return earlier if earlier and earlier[-1].end == place.position else (*earlier, own)

    def resumed(self, place: Place, legs: tuple[Leg, ...]) -> Order:
        if not place.position:
            return self
        if {leg.groups for leg in legs} != {self.grouping.digest}:
            raise ValueError(OTHER_GROUPS)
        earlier = legs[:-1] if legs[-1:] == self.legs(place) else legs
        return replace(self, resumed_pass=place.pass_number, earlier_legs=earlier) if earlier else self

    def stand_in(self, pass_number: int, position: int, tries: int) -> int:
        """One of the same group. If chance finds no good one, each is tried in turn, and then the next group's."""
        members = self._members
        group = self.group_numbers[self.indices(pass_number, np.array([position]))]
        if tries > _RANDOM_STAND_INS:
            place = members.starts[group[0]] + tries - _RANDOM_STAND_INS - 1
            return int(members.values[place % len(members.values)])
        drawn = Rng(self.seed, pass_number, STAND_INS, np.array([position])).uniforms(tries)[:, -1]
        return int(self._drawn_from(group, drawn)[0])

    def _batch_at(self, pass_number: int, position: int) -> int | None:
        """The number of this rank's batch in the round that starts here, if it has one."""
        schedule = self._pass(pass_number).schedule
        number = int(schedule.round_starts.searchsorted(position)) * self.world_size + self.rank
        return number if number < len(schedule.batches) else None

    def _pass(self, pass_number: int) -> _Pass:
        """Planner threads ask too. Two that work out the same pass get the same result, so there is no lock."""
        found = self._passes.get(pass_number)
        if found is None:
            found = self._worked_out(pass_number)
            for old in list(self._passes)[: -(_PASSES_KEPT - 1)]:
                self._passes.pop(old, None)
            self._passes[pass_number] = found
        return found

    def _worked_out(self, pass_number: int) -> _Pass:
        left = np.arange(self.size)
        samples = super().indices(pass_number, left)
        for leg in self.earlier_legs if pass_number == self.resumed_pass else ():
            cutting = {name: getattr(leg, name) for name in ("batch_size", "world_size", "drop_last", "pad_last")}
            schedule = replace(self, **cutting)._scheduled(pass_number, left, samples)
            done = int(schedule.round_starts.searchsorted(leg.end)) * leg.world_size
            left = np.setdiff1d(
                left, schedule.batches.values[: schedule.batches.starts[min(done, len(schedule.batches))]]
            )
        return _Pass(samples, self._scheduled(pass_number, left, samples))

    def _scheduled(self, pass_number: int, left: Ints, samples: Ints) -> Schedule:
        """Deal out the positions that are `left`. With weights, it draws their `samples` anew."""
        numbers = Rng(self.seed, pass_number, WEIGHTED_ORDER, np.arange(self.size)).uniforms(_SHAPE_NOISE.stop)
        if self.cumulative_weights is not None:
            # Each batch's worth of positions draws a group, so every pass has as many batches.
            leaders = left[np.arange(len(left)) // self.batch_size * self.batch_size]
            groups = self.group_numbers[self.cumulative_weights.searchsorted(numbers[leaders, _GROUP], "right")]
            samples[left] = self._drawn_from(groups, numbers[left, _SAMPLE])

        arrange = None
        if self.grouping.sizes is not None:
            arrange = partial(self._by_shape, pass_number, samples, numbers[:, _SHAPE_NOISE] * self.random)
        batches = group_batches(self, left, self.group_numbers[samples[left]], arrange)

        firsts = np.minimum.reduceat(batches.values, batches.starts[:-1])
        places = numbers[firsts, _BATCH_PLACE] if self.random else firsts
        return dealt(self, batches.take(places.argsort(kind="stable")), taken=self.size - len(left))

    def _by_shape(self, pass_number: int, samples: Ints, noise: NDArray[np.float64], positions: Ints) -> Ints:
        """One group's positions, in the order of the shapes that this pass's draws will give them."""
        assert self.grouping.sizes is not None
        draws = Draws(self.seed, pass_number, positions)
        sizes = sizes_after(self.grouping.resizing, self.grouping.sizes[samples[positions]], draws)
        return positions[order_by_shape(sizes, noise[positions], self.batch_size)]

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        totals = self.cumulative_weights
        return np.ones(self.size) if totals is None else np.diff(totals, prepend=0)

    @cached_property
    def _members(self) -> Ragged:
        """Each group's samples, apart from those that are never drawn."""
        groups = self.group_numbers
        members = Ragged(groups.argsort(kind="stable"), starts_of(np.bincount(groups)))
        return members.where(self._weights[members.values] > 0)

    @cached_property
    def _weight_before(self) -> NDArray[np.float64]:
        """The total before each of the members, and after the last."""
        return np.append(0, self._weights[self._members.values].cumsum())

    def _drawn_from(self, groups: Ints, uniforms: NDArray[np.float64]) -> Ints:
        """A sample of each of these groups, by weight."""
        firsts = self._members.starts[groups]
        ends = self._members.starts[groups + 1]
        totals = self._weight_before
        drawn = totals[firsts] + uniforms * (totals[ends] - totals[firsts])
        places: Ints = (totals.searchsorted(drawn, "right") - 1).clip(firsts, ends - 1)
        return self._members.values[places]
