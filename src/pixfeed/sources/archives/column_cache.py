"""Keep the columns of Parquet's row groups, which can only be read whole."""

from collections import OrderedDict
from typing import Any

from pixfeed.support.fork_safety import fork_safe_lock

_lock = fork_safe_lock()


class ColumnCache:
    """The columns of row groups that were used last, by group and name, up to `budget` bytes. Threads share it."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0
        # Each column with its size, which Arrow is slow to tell. The one that was used longest ago comes first.
        self._entries: OrderedDict[tuple[int, str], tuple[Any, int]] = OrderedDict()

    def __reduce__(self) -> tuple[type["ColumnCache"], tuple[int]]:
        """It is pickled empty."""
        return type(self), (self._budget,)

    def __contains__(self, key: tuple[int, str]) -> bool:
        return key in self._entries

    def get(self, key: tuple[int, str]) -> Any:
        """The column, or None if it is not kept."""
        with _lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            column, _ = self._entries[key]
            return column

    def put(self, key: tuple[int, str], column: Any) -> None:
        """Keep a column, and drop those that were used longest ago until the rest fit."""
        with _lock:
            if key in self._entries:  # another thread has read it too
                return
            size = column.nbytes
            self._entries[key] = (column, size)
            self._used += size
            while self._used > self._budget:
                _, (_, dropped_size) = self._entries.popitem(last=False)
                self._used -= dropped_size
