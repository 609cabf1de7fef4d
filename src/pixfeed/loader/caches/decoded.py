"""Keep decoded pixels between passes, within a budget, in the memory of whichever device makes the batches."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Ints, Pointer, Struct
from pixfeed.native.picture import DONE, set_planar

_SLAB = 64 << 20  # memory is taken in pieces of this size, so that small chunks waste none
_ALIGNMENT = 16  # of each image


class Entry(Struct):
    """Where a sample's pixels are kept, and what shows that its file is still the same."""

    address: int  # or 0
    fingerprint: int
    height: np.int32
    width: np.int32


@helper
def _holds(entry: Entry, image: Input) -> bool:
    """Whether the entry has this image's pixels."""
    has_size = entry.height == image.header.height and entry.width == image.header.width
    return bool(entry.address != 0 and has_size and entry.fingerprint == image.recognition.fingerprint)


@brief_routine
def _point_at_kept(
    inputs: Pointer[Input], first: int, count: int, samples: Ints, entries: Pointer[Entry], channels: int
) -> int:
    """Give `count` inputs, from the `first` on, the pixels that are kept for their samples. Returns the hits."""
    hits = 0
    for number in range(count):
        image = inputs[first + number]
        entry = entries[samples[number]]
        if _holds(entry, image):
            set_planar(image.picture, entry.address, channels, image.header.height, image.header.width)
            image.cache.is_resident = True
            image.result.status = DONE
            hits += 1
    return hits


@brief_routine
def _note_written(inputs: Pointer[Input], first: int, count: int, samples: Ints, entries: Pointer[Entry]) -> int:
    """Fill the entries of those of these inputs whose pixels the back end has left where it was asked to."""
    for number in range(count):
        image = inputs[first + number]
        if image.cache.keep_at and image.result.status == DONE:
            entry = entries[samples[number]]
            entry.address = image.cache.keep_at
            entry.fingerprint = image.recognition.fingerprint
            entry.height = image.header.height
            entry.width = image.header.width
    return 0


def allocate_on_host(size: int) -> tuple[Any, int]:
    """The `allocate` of a cache in the host's memory."""
    block = np.empty(size, np.uint8)
    return block, block.ctypes.data


class DecodedCache:
    """Keeps each image whole and upright, as planes, until the budget is spent. Nothing is ever evicted.

    Args:
        samples: the length of the source.
        budget: in bytes, the table of entries included.
        allocate: takes a number of bytes, and returns an object that owns so much memory, and its address.
    """

    def __init__(self, samples: int, budget: int, allocate: Callable[[int], tuple[Any, int]]) -> None:
        entries_fit = budget >= Entry.dtype.itemsize * samples
        self._entries = np.zeros(samples if entries_fit else 0, Entry.dtype)
        self._allocate = allocate
        self._slabs: list[Any] = []
        self._free_address = 0  # in the last slab
        self._free_bytes = 0
        self._lock = threading.Lock()
        self.budget = budget
        self.used = self._entries.nbytes
        self.hits = 0
        self.reads = 0

    @contextmanager
    def lent_to(self, inputs: Inputs, rows: slice, samples: NDArray[np.int64]) -> Iterator[None]:
        """Point these inputs at their kept pixels, or at memory for them; afterwards, note those that were written."""
        if not len(self._entries):
            yield
            return
        first, end, _ = rows.indices(len(inputs))
        count = end - first
        with self._lock:
            hits = _point_at_kept(inputs.address, first, count, samples, self._entries, inputs.images.channels)
            self.hits += hits
            self.reads += count
        if hits == count:
            yield
            return
        sizes = (inputs.decoded_bytes(rows) + (_ALIGNMENT - 1)) & -_ALIGNMENT
        sizes[inputs.pixel_slots(rows)["is_resident"] != 0] = 0
        inputs.keep_pixels_at(rows, self._reserve(sizes))
        yield
        with self._lock:
            _note_written(inputs.address, first, count, samples, self._entries)

    def _reserve(self, sizes: NDArray[np.int64]) -> NDArray[np.int64]:
        """An address for each size that the budget still allows, and 0 for the others."""
        with self._lock:
            available = max(self._free_bytes, self.budget - self.used)
            sizes = np.where(sizes <= available, sizes, 0)  # so that one huge image does not shut out those after it
            ends = sizes.cumsum()
            granted = (sizes > 0) & (ends <= available)
            needed = int(ends[granted].max(initial=0))
            if needed > self._free_bytes:
                self._add_slab(max(needed, min(_SLAB, self.budget - self.used)))
            start = self._free_address
            self._free_address += needed
            self._free_bytes -= needed
        return np.where(granted, start + ends - sizes, 0)

    def _add_slab(self, size: int) -> None:
        owner, self._free_address = self._allocate(size)
        self._slabs.append(owner)
        self._free_bytes = size
        self.used += size
