"""Keep the columns of Parquet's row groups, which can only be read whole."""

import threading
from collections import OrderedDict
from typing import Any


class ColumnCache:
    """The columns of row groups that were used last, by group and name, up to `budget` bytes. Threads share it."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        # Each column with its size, which Arrow is slow to tell. The one that was used longest ago comes first.
        self._entries: OrderedDict[tuple[int, str], tuple[Any, int]] = OrderedDict()

    def __reduce__(self) -> tuple[type["ColumnCache"], tuple[int]]:
        """It is pickled empty."""
        return type(self), (self._budget,)

    def __contains__(self, key: tuple[int, str]) -> bool:
        return key in self._entries

    def get(self, key: tuple[int, str]) -> Any:
        """The column, or None if it is not kept."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            column, _ = self._entries[key]
            return column

    def put(self, key: tuple[int, str], column: Any) -> None:
        with self._lock:
            self._entries[key] = (column, column.nbytes)
            while sum(size for _, size in self._entries.values()) > self._budget:
                self._entries.popitem(last=False)
