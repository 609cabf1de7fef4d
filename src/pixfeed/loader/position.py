"""Where a loader is in its epochs: where the next iteration starts, and what a state saves.

An epoch is one iteration over the loader, which makes `repeat` passes over the data. Scripts also iterate for other
reasons, as when a callback logs `next(iter(loader))`. So one iteration, the training loop's, is the *main* one, and
decides the position. One that begins while that is running is an *aside*, and moves nothing.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pixfeed.loader.lightning import holds_nothing, watch_fetcher
from pixfeed.loader.order import Leg, Place

_ENDLESS_PASSES = 2**32  # that are set apart for each epoch of a loader with repeat=None
_SCATTER = 0x1E3779B97F4A7C15  # takes the passes of asides far from those of any epoch


class Progress(NamedTuple):
    """A point in an epoch."""

    epoch: int
    first_pass: int  # of the epoch
    place: Place  # of the next batch
    other_epochs: tuple[int, ...] = ()  # by which a state of version 1 may know the same point
    checksum: int | None = None  # of the indices that a sampler has given in this pass
    legs: tuple[Leg, ...] = ()  # of this pass so far, if it is in groups


@dataclass(eq=False)
class Iteration:
    """One `for` loop over a loader, or one call of `iter`."""

    start: Progress
    progress: Progress
    is_named: bool = False  # by `set_epoch`
    is_second_try: bool = False  # at a named epoch, whose first iteration was only a look
    batches: int = 0
    is_running: bool = True  # until its iterator is exhausted or dropped
    before_latest: Progress | None = None  # its progress before the latest batch
    is_latest_unused: Callable[[], bool] = holds_nothing  # whether the loop has only fetched that batch ahead

    @property
    def is_finished(self) -> bool:
        """Whether its last batch has been delivered."""
        return self.progress.epoch > self.start.epoch

    @property
    def was_a_look(self) -> bool:
        return self.batches == 1 and not self.is_running and not self.is_finished


class Position:
    """Follows a loader's iterations, and tells the training loop's from the others."""

    def __init__(self, repeat: int | None) -> None:
        self._passes_per_epoch = repeat or _ENDLESS_PASSES
        self._asked: Progress | None = self._start_of(0)  # by `set_epoch` or a loaded state, for the next iteration
        self.is_new = True  # until it is told where to start, or an iterator is made
        self._is_named = False
        self._main = Iteration(self._asked, self._asked, is_running=False)
        self._latest: Iteration | None = None  # to deliver a batch
        self._streak = 0  # the batches that it has delivered in a row
        self._aside_count = 0
        self._long_aside: Iteration | None = None  # one that took several batches since the main one took any
        self._opened: weakref.ref[Any] | None = None  # an iterator that has been made, and has not begun

    def set_epoch(self, epoch: int) -> None:
        """Naming the epoch that comes next anyway, or one that is to be resumed, changes nothing but its name."""
        asked = self._asked
        following = self._after(asked or self._main.start)
        if asked and epoch in (asked.epoch, *asked.other_epochs):
            self.resume(asked._replace(epoch=epoch, other_epochs=()))
        else:
            self.resume(following if epoch == following.epoch else self._start_of(epoch))
        self._is_named = True

    def resume(self, progress: Progress) -> None:
        self.is_new = False
        self._asked = progress
        self._is_named = False
        self._latest = None

    def to_save(self) -> Progress:
        main = self._main
        if main.before_latest and main.is_latest_unused():
            return main.before_latest
        is_about_to_begin = self._opened is not None and self._opened() is not None and not main.is_running
        if is_about_to_begin or (self._asked and not self._latest):
            return self.upcoming()
        latest = self._latest
        if latest and latest.is_running and (latest is self._long_aside or not main.is_running):
            return latest.progress
        return main.progress

    def upcoming(self) -> Progress:
        """Where the next iteration starts."""
        if self._asked:
            return self._asked
        start = self._main.start
        if self._needs_second_try():  # like any iteration it has new passes, unless it has saved ones to finish
            is_resumed = start.place != Place(start.first_pass, 0)
            return start if is_resumed else self._after(start)._replace(epoch=start.epoch)
        following = self._after(self._long_aside.start if self._long_aside and self._main.is_running else start)
        if not self._aside_count:
            return following
        # Each further aside has batches of its own, since a loop may take a partner for every batch this way.
        first_pass = (following.first_pass + self._aside_count * _SCATTER) % 2**62
        return Progress(following.epoch, first_pass, Place(first_pass, 0))

    def open(self, iterator: object) -> None:
        """An iterator has been made. It begins with its first batch, by when the one that it replaces is gone."""
        self.is_new = False
        self._opened = weakref.ref(iterator)

    def begin(self) -> Iteration:
        start = self.upcoming()
        iteration = Iteration(start, start, is_latest_unused=watch_fetcher())
        self._opened = None
        if self._asked:
            iteration.is_named = self._is_named
            self._asked = None
            self._make_main(iteration)
        elif self._needs_second_try():
            iteration.is_named = True
            iteration.is_second_try = True
            self._make_main(iteration)
        elif self._main.is_running or self._main.is_named:  # a loop that names its epochs would have named this one
            self._aside_count += 1
        else:
            self._make_main(iteration)
        return iteration

    def is_main(self, iteration: Iteration) -> bool:
        return iteration is self._main

    def advance(
        self, iteration: Iteration, place: Place, checksum: int | None = None, legs: tuple[Leg, ...] = ()
    ) -> None:
        """A batch is being delivered, and the next is at `place`."""
        start = iteration.start
        is_last = place.pass_number >= start.first_pass + self._passes_per_epoch
        within = Progress(start.epoch, start.first_pass, place, checksum=checksum, legs=legs)
        iteration.before_latest = iteration.progress
        iteration.progress = self._after(start) if is_last else within
        iteration.batches += 1
        self._streak = self._streak + 1 if iteration is self._latest else 1
        self._latest = iteration
        if iteration is self._main:
            self._long_aside = None
        elif self._streak > 1 or is_last:
            if self._takes_over(iteration):
                self._make_main(iteration)
            else:
                self._long_aside = iteration

    def end(self, iteration: Iteration) -> None:
        iteration.is_running = False
        if iteration is self._main:
            self._aside_count = 0

    def _takes_over(self, aside: Iteration) -> bool:
        """Whether an aside that is more than a look turns out to be the training loop."""
        main = self._main
        if not main.is_running:
            return True
        if self._long_aside not in (None, aside):  # a second long one, so the main iterator is only being held
            return True
        if not aside.is_finished:
            return False
        if main.is_finished:
            return self._streak < aside.batches  # they ran side by side, as in zip(loader, loader)
        return main.batches == 1  # the main one was a look whose iterator is still held

    def _needs_second_try(self) -> bool:
        """A look between `set_epoch` and the training loop does not count as an epoch."""
        main = self._main
        return main.is_named and main.was_a_look and not main.is_second_try

    def _make_main(self, iteration: Iteration) -> None:
        self._main = iteration
        self._aside_count = 0
        self._long_aside = None

    def _start_of(self, epoch: int) -> Progress:
        first_pass = epoch * self._passes_per_epoch
        return Progress(epoch, first_pass, Place(first_pass, 0))

    def _after(self, progress: Progress) -> Progress:
        """The start of the next epoch."""
        first_pass = progress.first_pass + self._passes_per_epoch
        return Progress(progress.epoch + 1, first_pass, Place(first_pass, 0))

    def __getstate__(self) -> dict[str, object]:
        """A copy has no iterators."""
        main = replace(self._main, is_running=False, is_latest_unused=holds_nothing)
        ended = {"_main": main, "_latest": None, "_long_aside": None}
        return vars(self) | ended | {"_aside_count": 0, "_opened": None}
