"""What the fields that workers write have in common, and the first of them: the image."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.backend import Execution
from pixfeed.errors import RowError
from pixfeed.plan.room import Block, Room

Arrays: TypeAlias = dict[str, Any]  # by field: an array or a list, with a value for each row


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
        return {"image": self._execution.output(self._view, block, room)}

    def run(self, first: int, end: int) -> list[RowError]:
        return [] if self._view else self._execution.run(first, end)

    def costs(self) -> NDArray[np.float64]:
        return np.zeros(1) if self._view else self._execution.costs()
