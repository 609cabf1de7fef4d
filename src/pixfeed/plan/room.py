"""Where a plan's outputs go."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Room:
    """Where outputs get their memory on the host, and how they are laid out."""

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

    def shape(self, channels: int, room: Room) -> tuple[int, ...]:
        count, size = self.end - self.first, (self.height, self.width)
        return (count, channels, *size) if room.channels_first else (count, *size, channels)
