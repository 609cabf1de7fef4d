"""What the fields that workers write have in common, and the first of them: the image."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.backend import Execution
from pixfeed.dtypes import numpy_dtype
from pixfeed.errors import RowError

Arrays: TypeAlias = dict[str, Any]  # by field: an array or a list, with a value for each row


@dataclass(frozen=True)
class Room:
    """Where outputs get their memory, and how they are laid out."""

    empty: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]] = np.empty
    channels_first: bool = False
    ragged: str = "error"
    for_torch: bool = False
    maps_last: bool = False  # whether pose maps have their channels last


@dataclass(frozen=True)
class Block:
    """Output rows that share an array."""

    first: int
    end: int
    height: int
    width: int
    padded: bool  # whether some rows are smaller


class Canvas(ABC):
    @abstractmethod
    def allocate(self, block: Block, room: Room) -> Arrays:
        """Make these rows' outputs, which the caller must keep alive while they run."""

    @abstractmethod
    def run(self, first: int, end: int) -> list[RowError]:
        """Write the rows of these samples. Threads may run different samples at once."""

    @abstractmethod
    def costs(self) -> NDArray[np.float64]:
        """Rough seconds for each sample."""


class ImageCanvas(Canvas):
    """One view's. The first view's runs them all, since they share a decode."""

    def __init__(self, execution: Execution, view: int) -> None:
        self._execution, self._view = execution, view

    def allocate(self, block: Block, room: Room) -> Arrays:
        plan, count, size = self._execution.plans[self._view], block.end - block.first, (block.height, block.width)
        dtype = np.dtype(np.int16) if room.for_torch and plan.dtype == "bfloat16" else numpy_dtype(plan.dtype)
        images = room.empty(
            (count, plan.channels, *size) if room.channels_first else (count, *size, plan.channels), dtype
        )
        if block.padded:
            images.fill(0)
        self._execution.aim(block.first, images.transpose(0, 2, 3, 1) if room.channels_first else images, self._view)
        return {"image": images}

    def run(self, first: int, end: int) -> list[RowError]:
        return [] if self._view else self._execution.run(first, end)

    def costs(self) -> NDArray[np.float64]:
        return np.zeros(1) if self._view else self._execution.costs()
