"""One field's values for many samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Number
from operator import getitem
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.support.tensors import is_tensor


def starts_of(counts: ArrayLike) -> NDArray[np.int64]:
    starts = np.zeros(len(counts := np.asarray(counts, np.int64)) + 1, np.int64)
    np.add.accumulate(counts, out=starts[1:])
    return starts


@dataclass(frozen=True)
class Ragged:
    """A run of values for each row, in one flat array: row i has `values[starts[i] : starts[i + 1]]`."""

    values: NDArray[Any]
    starts: NDArray[np.int64]

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each value's row."""
        return np.arange(len(self)).repeat(self.counts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.starts[row] : self.starts[row + 1]]

    def take(self, rows: NDArray[np.int64]) -> Self:
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(counts)
        return type(self)(self.values[np.arange(starts[-1]) + (self.starts[rows] - starts[:-1]).repeat(counts)], starts)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return type(self)(self.values[keep], starts_of(keep)[self.starts])

    def split(self) -> list[NDArray[Any]]:
        return [self.values[first:end] for first, end in pairwise(self.starts.tolist())]


@dataclass(frozen=True)
class Picked:
    """Some rows of a large array, not yet copied."""

    stack: NDArray[Any]
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> NDArray[Any]:
        picked: NDArray[Any] = self.stack[self.rows[row]]
        return picked


@dataclass(frozen=True)
class Lazy:
    """Masks that cost too much to make while planning. A worker calls `read(*key)`, which may raise ValueError."""

    keys: Sequence[tuple[Any, ...]]
    read: Callable[..., NDArray[Any]]
    dtype: str = "uint8"

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.read(*self.keys[row])


Column: TypeAlias = NDArray[Any] | list[Any] | Ragged | Picked | Lazy


def taken(column: Column, rows: NDArray[np.int64]) -> Column:
    if isinstance(column, np.ndarray):
        return column[rows] if column.ndim < 3 else Picked(column, rows)
    return column.take(rows) if isinstance(column, Ragged) else [column[row] for row in rows.tolist()]


def stacked(values: list[Any]) -> Any:
    """An array, if they are numbers or arrays of one shape."""
    is_regular = all(isinstance(value, Number | np.generic | np.ndarray) for value in values)
    return np.array(values) if is_regular and len({np.shape(value) for value in values}) == 1 else values


def _copied(value: Any) -> Any:
    """Arrays and containers, at any depth. Other objects are shared: they may be large, or impossible to copy."""
    if isinstance(value, np.ndarray):
        return np.array(value)
    if type(value) in (list, tuple, set, bytearray):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(inner) for key, inner in value.items()}
    return value.clone() if is_tensor(value) else value


def sliced(column: Column, first: int, end: int) -> NDArray[Any] | list[Any]:
    """These rows, to hand over. Listed values are copied, since they are the source's own."""
    if isinstance(column, np.ndarray):
        return column[first:end]
    if isinstance(column, list):
        return [_copied(value) for value in column[first:end]]
    if isinstance(column, Picked):
        return np.asarray(column.stack[column.rows[first:end]])
    return [column[row] for row in range(first, end)]


def parted(
    starts: NDArray[np.int64], indices: NDArray[np.int64]
) -> list[tuple[int, NDArray[np.int64], NDArray[np.int64]]]:
    """For each part that has some of these indices: its number, their rows, and their indices within it."""
    owners = starts.searchsorted(indices, "right") - 1
    rows = owners.argsort(kind="stable")
    within = (indices - starts[owners])[rows]
    numbers, firsts = np.unique(owners[rows], return_index=True)
    spans = pairwise([*firsts.tolist(), len(rows)])
    return [(number, rows[a:b], within[a:b]) for number, (a, b) in zip(numbers.tolist(), spans, strict=True)]


def merged(parts: Sequence[tuple[NDArray[np.int64], Any]]) -> Column:
    """One column from several, each with the rows that it stands for."""
    order, columns = np.concatenate([rows for rows, _ in parts]).argsort(), [column for _, column in parts]
    if all(isinstance(column, np.ndarray) and column.shape[1:] == columns[0].shape[1:] for column in columns):
        return np.concatenate(columns)[order]
    if all(isinstance(column, Ragged) and column.values.shape[1:] == columns[0].values.shape[1:] for column in columns):
        counts = np.concatenate([column.counts for column in columns])
        return Ragged(np.concatenate([column.values for column in columns]), starts_of(counts)).take(order)
    places = [(column, row) for column in columns for row in range(len(column))]
    if any(isinstance(column, Lazy) for column in columns):
        types = [column.dtype if isinstance(column, Lazy) else np.asarray(column[0]).dtype for column in columns]
        return Lazy([places[number] for number in order.tolist()], getitem, np.result_type(*types).name)
    return [getitem(*places[number]) for number in order.tolist()]
