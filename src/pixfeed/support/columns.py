"""Columns: one field's values for many samples.

Fields are kept by column, and not by sample, so that Python's work is for a whole batch at once. A column has a row for
each sample, and gives `len(column)` and `column[row]`. It takes one of five forms:

    an array    values of one shape, such as labels
    a list      anything else that is at hand, such as captions or masks of different sizes
    `Ragged`    a varying number of values for each sample, such as boxes
    `RowView`    rows of a large array, such as a stack of masks, that have not been copied yet
    `Lazy`      values that a worker makes when it needs them, such as masks from files
"""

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
    """Where runs of these lengths start when they are laid end to end, and then where the last one ends.

    >>> starts_of([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    counts = np.asarray(counts, np.int64)
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=starts[1:])
    return starts


@dataclass(frozen=True)
class Ragged:
    """A run of values for each row, in one flat array: row i has `values[starts[i] : starts[i + 1]]`."""

    values: NDArray[Any]
    starts: NDArray[np.int64]

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many values each row has."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each value, the row that it belongs to."""
        return np.arange(len(self)).repeat(self.counts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.starts[row] : self.starts[row + 1]]

    def take(self, rows: NDArray[np.int64]) -> Self:
        """A copy of these rows, in this order."""
        old_starts = self.starts[rows]
        counts = self.starts[rows + 1] - old_starts
        new_starts = starts_of(counts)
        # All of a row's values move by the same distance.
        distances = old_starts - new_starts[:-1]
        old_positions = np.arange(new_starts[-1]) + distances.repeat(counts)
        return type(self)(self.values[old_positions], new_starts)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        """The same rows, with only those values for which `keep` is True."""
        kept_before = starts_of(keep)  # for each value, how many of those before it are kept
        return type(self)(self.values[keep], kept_before[self.starts])

    def split(self) -> list[NDArray[Any]]:
        """Each row's values, as views."""
        return [self.values[first:end] for first, end in pairwise(self.starts.tolist())]


@dataclass(frozen=True)
class RowView:
    """Some rows of a large array, not yet copied: row i is `stack[rows[i]]`."""

    stack: NDArray[Any]
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> NDArray[Any]:
        value: NDArray[Any] = self.stack[self.rows[row]]
        return value


@dataclass(frozen=True)
class Lazy:
    """Masks that cost too much to make while planning. Row i is `read(*keys[i])`, which a worker calls.

    `read` raises ValueError for a mask that is damaged. `dtype` is given ahead, so that a batch can be allocated.
    """

    keys: Sequence[tuple[Any, ...]]
    read: Callable[..., NDArray[Any]]
    dtype: str = "uint8"

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.read(*self.keys[row])


Column: TypeAlias = NDArray[Any] | list[Any] | Ragged | RowView | Lazy


def take_rows(column: Column, rows: NDArray[np.int64]) -> Column:
    """These rows of a column, in this order."""
    if isinstance(column, np.ndarray):
        if column.ndim >= 3:  # each row may be as large as an image
            return RowView(column, rows)
        return column[rows]
    if isinstance(column, Ragged):
        return column.take(rows)
    return [column[row] for row in rows.tolist()]


def stack_values(values: list[Any]) -> Any:
    """The values as one array, if they are numbers or arrays of one shape; otherwise the list itself."""
    are_numeric = all(isinstance(value, Number | np.generic | np.ndarray) for value in values)
    if are_numeric and len({np.shape(value) for value in values}) == 1:
        return np.array(values)
    return values


def slice_rows(column: Column, first: int, end: int) -> NDArray[Any] | list[Any]:
    """The rows from `first` up to `end`, as an array or a list that can be handed to the user.

    A list's values are copied, since they are the source's own, and the user may write into them.
    """
    if isinstance(column, np.ndarray):
        return column[first:end]
    if isinstance(column, list):
        return [_copy(value) for value in column[first:end]]
    if isinstance(column, RowView):
        return np.asarray(column.stack[column.rows[first:end]])
    return [column[row] for row in range(first, end)]


def _copy(value: Any) -> Any:
    """Copy arrays, tensors and containers, at any depth. Other objects are shared: they may be impossible to copy."""
    if isinstance(value, np.ndarray):
        return np.array(value)
    if type(value) in (list, tuple, set, bytearray):
        return type(value)(map(_copy, value))
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    return value.clone() if is_tensor(value) else value


def part_numbers(starts: NDArray[np.int64], indices: NDArray[np.int64] | int) -> Any:
    """The part that holds each index, or the one index, of a whole that is made of parts, such as shards.

    `starts` is `starts_of` the parts' lengths.
    """
    return starts.searchsorted(indices, "right") - 1


def group_by_part(
    starts: NDArray[np.int64], indices: NDArray[np.int64]
) -> list[tuple[int, NDArray[np.int64], NDArray[np.int64]]]:
    """Group indices by the part that holds them. `merge_parts` puts what the parts then give back in order.

    For each part that holds some, the result has its number, their rows in `indices`, and their indices within it.

    >>> for part, rows, inner_indices in group_by_part(starts_of([10, 10]), np.array([12, 3, 19])):
    ...     print(part, rows, inner_indices)
    0 [1] [3]
    1 [0 2] [2 9]
    """
    parts = part_numbers(starts, indices)
    rows_by_part = parts.argsort(kind="stable")
    inner_indices = (indices - starts[parts])[rows_by_part]
    used_parts, group_starts = np.unique(parts[rows_by_part], return_index=True)
    groups = pairwise([*group_starts.tolist(), len(indices)])
    return [
        (part, rows_by_part[first:end], inner_indices[first:end])
        for part, (first, end) in zip(used_parts.tolist(), groups, strict=True)
    ]


def merge_parts(parts: Sequence[tuple[NDArray[np.int64], Any]]) -> Column:
    """One column from several. Each comes with the rows of the result that it fills."""
    columns = [column for _, column in parts]
    order = np.concatenate([rows for rows, _ in parts]).argsort()
    first = columns[0]
    if all(isinstance(column, np.ndarray) and column.shape[1:] == first.shape[1:] for column in columns):
        return np.concatenate(columns)[order]
    if all(isinstance(column, Ragged) and column.values.shape[1:] == first.values.shape[1:] for column in columns):
        values = np.concatenate([column.values for column in columns])
        counts = np.concatenate([column.counts for column in columns])
        return Ragged(values, starts_of(counts)).take(order)

    # The columns differ in form or shape, so each value is looked up by itself.
    cells = [(column, row) for column in columns for row in range(len(column))]
    cells = [cells[position] for position in order.tolist()]
    if any(isinstance(column, Lazy) for column in columns):
        dtypes = [column.dtype if isinstance(column, Lazy) else np.asarray(column[0]).dtype for column in columns]
        return Lazy(cells, getitem, np.result_type(*dtypes).name)
    return [column[row] for column, row in cells]
