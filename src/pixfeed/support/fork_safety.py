"""Locks and cached values that a fork cannot leave stuck.

A forked child has only the thread that forked. It would wait for ever for a lock that any other thread held just then.
"""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


def fork_safe_lock() -> "threading.RLock":
    """A lock that every fork waits for. It lasts as long as the process, so make one for a module, not an object."""
    lock = threading.RLock()
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class cached_property(Generic[Value]):
    """As that of functools, which holds a lock on Python 3.11. Threads that race to compute it all get one value."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...

    def __get__(self, instance: object, owner: type) -> Value | Self:
        if instance is None:
            return self
        value: Value = vars(instance).setdefault(self._name, self._compute(instance))
        return value
