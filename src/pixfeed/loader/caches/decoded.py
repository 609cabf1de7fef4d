"""Keep decoded pixels between passes, within a budget, in the memory of whichever device makes the batches."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.reader import CACHED, Input
from pixfeed.native.compiler import brief_routine
from pixfeed.native.memory import Ints, Pointer, Struct
from pixfeed.native.picture import DONE, set_planar

_SLAB = 64 << 20  # memory is taken in pieces of this size, so that small chunks waste none


class Entry(Struct):
    address: int
    stamp: int
    height: np.int32
    width: np.int32


@brief_routine
def _point_at_kept(inputs: Pointer[Input], samples: Ints, count: int, entries: Pointer[Entry], channels: int) -> int:
    """Returns how many there were."""
    hits = 0
    for number in range(count):
        given, entry = inputs[number], entries[samples[number]]
        if entry.address and entry.stamp == given.stamp and entry.height == given.height and entry.width == given.width:
            set_planar(given.picture, entry.address, channels, given.height, given.width)
            given.kind, given.status, hits = CACHED, DONE, hits + 1
    return hits


def on_host(size: int) -> tuple[Any, int]:
    block = np.empty(size, np.uint8)
    return block, block.ctypes.data


class DecodedCache:
    """Each image is kept whole and upright, as planes. `allocate` gives some bytes' owner and their address."""

    def __init__(self, samples: int, budget: int, allocate: Callable[[int], tuple[Any, int]]) -> None:
        self._entries = np.zeros(samples if budget >= Entry.dtype.itemsize * samples else 0, Entry.dtype)
        self._allocate, self._slabs, self._lock = allocate, list[Any](), threading.Lock()
        self._next = self._left = 0
        self.budget, self.used = budget, self._entries.nbytes
        self.hits = self.reads = 0

    @contextmanager
    def lent_to(self, inputs: Inputs, rows: slice, samples: NDArray[np.int64]) -> Iterator[None]:
        """Point these inputs at their kept pixels, or at room for them; afterwards, note those that were written."""
        if not len(self._entries):
            yield
            return
        table, images = inputs.table[rows], inputs.images
        with self._lock:
            hits = _point_at_kept(table, samples, len(table), self._entries, images.channels)
            self.hits, self.reads = self.hits + hits, self.reads + len(table)
        if hits == len(table):
            yield
            return
        sizes = table["height"] * table["width"] * (images.channels * np.dtype(images.dtype).itemsize)
        table["keep"] = self._room(np.where(table["kind"] == CACHED, 0, sizes + 15 & -16))
        yield
        written = (table["keep"] != 0) & (table["status"] == DONE)
        with self._lock:
            for name in Entry.dtype.names or () if written.any() else ():
                self._entries[name][samples[written]] = table["keep" if name == "address" else name][written]

    def _room(self, sizes: NDArray[np.int64]) -> NDArray[np.int64]:
        """An address for each size that the budget still has room for, and 0 for the others."""
        with self._lock:
            room = max(self._left, self.budget - self.used)
            sizes = np.where(sizes <= room, sizes, 0)
            ends = sizes.cumsum()
            granted = (sizes > 0) & (ends <= room)
            if (needed := int(ends[granted].max(initial=0))) > self._left:
                self._left = max(needed, min(_SLAB, self.budget - self.used))
                owner, self._next = self._allocate(self._left)
                self._slabs.append(owner)
                self.used += self._left
            start, self._next, self._left = self._next, self._next + needed, self._left - needed
        return np.where(granted, start + ends - sizes, 0)
