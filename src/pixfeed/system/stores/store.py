"""What a store is: something that keeps records under keys, for as long as it likes."""

from math import floor, log2
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Struct

Records: TypeAlias = NDArray[np.void]


class Record(Struct):
    """A record that is asked for, or that is to be kept."""

    key: int  # or 0 for none
    address: int  # at which its first byte is, or would be if only a part was asked for; or 0
    size: int
    first: int  # the range of its bytes that is asked for
    end: int
    grade: int  # of one that is to be kept


@helper
def grade_of(nanoseconds: float, size: int) -> int:
    """How well a record pays for its room. Each grade saves twice as much time for a byte as the one below."""
    return floor(log2((nanoseconds + 1) / size))


class Store(Protocol):
    """Many threads may use one at once. None of its methods fails: what cannot be kept or read is just not found."""

    nanoseconds_per_byte: float  # that finding a record may take

    @property
    def used(self) -> int:
        """The bytes that it takes."""

    @property
    def limit(self) -> int:
        """The most that it may take."""

    @property
    def place(self) -> str:
        """Where it is, in words."""

    def find(self, records: Records) -> object:
        """Give records their addresses and sizes, which hold for as long as the result lives.

        They are (rows, alternatives), and only the first that is found in each row matters.
        """

    def admits(self, records: Records) -> NDArray[np.bool_]:
        """Which of these it would keep, going by their sizes and grades."""

    def keep(self, records: Records) -> None:
        """Copy those of these for which there is room, unless it has their keys already."""

    def forget(self, keys: NDArray[np.int64]) -> None:
        """Drop these records, so that their keys can be used again."""

    def age(self) -> None:
        """Note that a few passes have gone by. What was not found in that time may give way to anything."""


def fitting(sizes: NDArray[np.int64], room: int) -> NDArray[np.bool_]:
    """Which of these fit in turn. One that is too large by itself does not shut out those after it."""
    is_possible = sizes <= room
    return is_possible & ((sizes * is_possible).cumsum() <= room)


def lay_out(records: Records) -> NDArray[np.uint8]:
    """Give records of known sizes new memory, and return it."""
    sizes = (records["size"] + 15) & -16
    block = np.empty(sizes.sum(), np.uint8)
    records["address"] = block.ctypes.data + sizes.cumsum() - sizes
    return block
