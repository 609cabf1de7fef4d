"""Decide which group each sample is in: by the user's numbers, by its shape, or as a step says."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.grouping.order import GroupedOrder, Grouping
from pixfeed.loader.grouping.sizes import Sizes, resizing_steps, sizes_after
from pixfeed.loader.order import Order
from pixfeed.loader.spec import Options
from pixfeed.runner.drawing import Draws, PlacedStep, placed
from pixfeed.sources.base import Source
from pixfeed.sources.image_sizes import image_sizes
from pixfeed.steps.base import Step
from pixfeed.support.fork_safety import cached_property


@runtime_checkable
class SortsImages(Protocol):
    """A step whose results can share a batch only if it puts them in one group."""

    def group_numbers(self, heights: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]: ...


class Grouper:
    """Makes the orders for one source. It finds the images' sizes at most once, however often the steps change."""

    def __init__(self, source: Source, options: Options, threads: int) -> None:
        self._source = source
        self._options = options
        self._threads = threads
        group_by = options.group_by
        if group_by is not None and options.is_sampled:
            raise ValueError("a sampler gives the order, so leave out group_by")
        self._is_by_aspect = isinstance(group_by, str) and group_by == "aspect"
        self._given = None if group_by is None or self._is_by_aspect else _checked_numbers(group_by, len(source))

    def order(self, order: Order, steps: Sequence[Step]) -> Order:
        """The same order, with the groups that the options and these steps ask for, if any."""
        if self._options.is_sampled:
            return order
        settings = {field.name: getattr(order, field.name) for field in fields(Order)}
        grouping = self._grouping(placed(steps))
        return GroupedOrder(**settings, grouping=grouping) if grouping else Order(**settings)

    def _grouping(self, steps: Sequence[PlacedStep]) -> Grouping | None:
        columns = [] if self._given is None else [self._given]
        for number, item in enumerate(steps):
            if isinstance(item.step, SortsImages):
                columns.append(self._sorted_by(item.step, steps[:number]))
        if columns:
            numbers = np.zeros(len(self._source), np.int64)
            for column in columns:
                numbers = _from_zero(numbers * (column.max() + 1) + column)
            return Grouping(_digest(numbers), numbers=numbers)
        if self._is_by_aspect:
            resizing = resizing_steps(steps, self._sizes)
            described = [(item.stream, str(item.step)) for item in resizing]
            return Grouping(_digest(self._sizes, str(described)), sizes=self._sizes, resizing=resizing)
        return None

    def _sorted_by(self, step: SortsImages, earlier: Sequence[PlacedStep]) -> NDArray[np.int64]:
        resizing = resizing_steps(earlier, self._sizes)
        positions = np.arange(len(self._sizes))
        numbers, in_next_pass = (
            step.group_numbers(*sizes_after(resizing, self._sizes, Draws(0, pass_number, positions)).T)
            for pass_number in range(2)
        )
        if (numbers != in_next_pass).any():
            name = type(step).__name__
            raise ValueError(
                f"{name} keeps each image in one group, but the steps before it change shapes at random "
                f"({', '.join(str(item.step) for item in resizing)}). Put {name} before them"
            )
        return numbers

    @cached_property
    def _sizes(self) -> Sizes:
        """A bad sample takes the commonest size, so that its group has others to stand in for it."""
        options = self._options
        sizes = image_sizes(self._source, options.decoding_for(self._source), self._threads, options.workers)
        is_known = sizes.all(axis=1)
        if not is_known.all():
            known, counts = np.unique(sizes[is_known], axis=0, return_counts=True)
            sizes[~is_known] = known[counts.argmax()] if len(known) else 1
        return sizes


def _checked_numbers(group_by: Any, count: int) -> NDArray[np.int64]:
    if isinstance(group_by, str) or callable(group_by):
        raise ValueError(f'group_by must be "aspect" or a group number for each sample, not {group_by!r}')
    values = np.asarray(group_by)
    if values.shape != (count,):
        raise ValueError(f"group_by has shape {values.shape}, but needs one number for each of {count} samples")
    is_whole = values.dtype.kind in "biuU" or (values.dtype.kind == "f" and (values == np.rint(values)).all())
    if not is_whole:
        raise ValueError("group_by must hold whole numbers or names. np.digitize turns measurements into such numbers")
    return _from_zero(values)


def _from_zero(values: NDArray[Any]) -> NDArray[np.int64]:
    """Number the different values in their order, with no gaps."""
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def _digest(numbers: NDArray[np.int64], text: str = "") -> str:
    return hashlib.sha256(numbers.astype("<i8").tobytes() + text.encode()).hexdigest()[:16]
