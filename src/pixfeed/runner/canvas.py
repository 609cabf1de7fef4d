"""What the fields that workers write have in common, and the first of them: the image."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.errors import BadSample

Arrays: TypeAlias = dict[str, Any]  # by field: an array or a list, with a value for each row


class Canvas(ABC):
    @abstractmethod
    def allocate(self, block: "Block", room: BatchFormat) -> Arrays:
        """Make these rows' outputs, which the caller must keep alive while they run."""

    @abstractmethod
    def run(self, first: int, end: int) -> list[BadSample]:
        """Write the rows of these samples. Threads may run different samples at once."""

    @abstractmethod
    def costs(self) -> NDArray[np.float64]:
        """Rough seconds for each sample."""


class ImageCanvas(Canvas):
    """One view's. The first view's runs them all, since they share a decode."""

    def __init__(self, execution: CpuBackend, view: int) -> None:
        self._execution, self._view = execution, view

    def allocate(self, block: "Block", room: BatchFormat) -> Arrays:
        return {"image": self._execution.output(self._view, range(block.first, block.end), room)}

    def run(self, first: int, end: int) -> list[BadSample]:
        return [] if self._view else self._execution.run(first, end)

    def costs(self) -> NDArray[np.float64]:
        return np.zeros(1) if self._view else self._execution.costs()


class Block(NamedTuple):
    first: int
    end: int
    height: int
    width: int
    padded: bool
