"""How much memory some stores may take together, as what the machine has free goes up and down.

Processes do not ask each other. Each takes a share of what would be free without its own stores and those of its job's
other ranks, and looks again several times a second. So whatever others take, for caches or not, shrinks that share.
"""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from pixfeed.system.machine import free_memory

USUAL_SHARE = 4  # with no budget given, the stores take one part in so many of the free memory

_SPARE_SHARE = 8  # a budget that is given still leaves one part in so many, and these bytes
_SPARE_BYTES = 512 << 20
_WATCHED_FROM = 1 << 20  # bytes; fewer are not worth a thread
_WATCH_SECONDS = 0.2
_SMALL_WORK = 64 << 20  # bytes, which are taken without asking whether they are free
_GRADES_APART = 2  # a record takes another's room only if it is so much better, so that two never take turns


class Member(Protocol):
    """What a budget asks of a store."""

    bytes_by_grade: Counter[float]

    def drop_slab(self, grade: float) -> None:
        """Free some of its records of this grade."""


class Budget:
    """The memory of one process's stores. Whoever changes one of those, or asks for room, holds the `lock`.

    Args:
        most: the bytes that the user has allowed this process, or None for the usual share.
        ranks: how many processes on this machine take as much.
        follows_machine: False for a GPU's memory.
    """

    def __init__(self, most: int | None, ranks: int, follows_machine: bool = True) -> None:
        self.lock = threading.Lock()
        self.members: weakref.WeakSet[Any] = weakref.WeakSet()
        self.limit = most or 0
        self._is_given = most is not None
        self._most = most
        self._ranks = ranks
        self._needs_watcher = follows_machine
        if follows_machine:
            self.measure()

    def _bytes_by_grade(self) -> Counter[float]:
        total = Counter[float]()
        for member in self.members:
            total.update(member.bytes_by_grade)
        return total

    def room_for(self, grade: int) -> int:
        """The bytes that records of this grade could have, if worse ones made way."""
        staying = (size for other, size in self._bytes_by_grade().items() if other > grade - _GRADES_APART)
        return self.limit - sum(staying)

    def make_room(self, size: int) -> None:
        """Drop the worst records until so many more bytes fit."""
        while (sizes := +self._bytes_by_grade()) and sizes.total() + size > self.limit:
            worst = min(sizes)
            for member in self.members:
                if member.bytes_by_grade[worst]:
                    member.drop_slab(worst)
                    break
        if self._needs_watcher and sizes.total() + size >= _WATCHED_FROM:
            self._start_watcher()

    def measure(self) -> None:
        """Set the limit by what is free now, and give memory back if the machine has run short."""
        free = free_memory() // self._ranks
        with self.lock:
            kept = self._bytes_by_grade().total()
            available = free + kept
            allowed = available // USUAL_SHARE
            if self._is_given:
                allowed = max(allowed, available - available // _SPARE_SHARE - _SPARE_BYTES // self._ranks)
            if self._most is None:
                self._most = allowed
            self.limit = min(allowed, self._most)

            # Only once a third of what was to stay free has gone, so that small swings cost nothing.
            if kept > allowed + (available - allowed) // 3:
                self.make_room(0)

    def start_afresh(self, ranks: int) -> None:
        """Take the usual share of what is free now, even if that is more than before."""
        self._most = None
        self._ranks = max(self._ranks, ranks)
        self.measure()

    def _start_watcher(self) -> None:
        """It takes a thread, since a loader that stands idle must give memory back too."""
        self._needs_watcher = False
        is_over = threading.Event()
        weakref.finalize(self, is_over.set)
        arguments = (weakref.WeakMethod(self.measure), is_over)
        with suppress(RuntimeError):  # the system has no more threads
            threading.Thread(target=_watch, args=arguments, name="pixfeed-cache", daemon=True).start()


def _watch(method: weakref.WeakMethod[Any], is_over: threading.Event) -> None:
    while not is_over.wait(_WATCH_SECONDS) and (measure := method()):
        with suppress(OSError, ValueError, MemoryError):  # a control group's files may come and go
            measure()
        del measure


_working: dict[int, int] = {}  # by thread, the bytes that it needs to make what will be kept
os.register_at_fork(after_in_child=_working.clear)


@contextmanager
def working_memory(size: int) -> Iterator[None]:
    """Raise MemoryError if this thread's need and the others' are too much, as when each would decode a huge scene."""
    _working[threading.get_ident()] = size
    try:
        total = sum(_working.copy().values())
        if total > _SMALL_WORK and total > free_memory() // USUAL_SHARE:
            raise MemoryError
        yield
    finally:
        del _working[threading.get_ident()]


_usual_budgets = weakref.WeakValueDictionary[int, Budget]()  # by process, since a forked child needs its own


def budget_for(machine_bytes: int | None, ranks: int) -> Budget:
    """This process's part of a machine's budget. All its loaders that were given none share one."""
    if machine_bytes is not None:
        return Budget(machine_bytes // ranks, ranks)
    budget = _usual_budgets.setdefault(os.getpid(), Budget(None, ranks))
    budget.start_afresh(ranks)
    return budget
