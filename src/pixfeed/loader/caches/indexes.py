"""Keep seek indexes. A decoder checks each against its file's checksum, so a key need say only which file it is."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.reader import needs_native_decoding
from pixfeed.decoders.records import INDEX_HIT, INDEX_STALE, INDEX_WRITTEN, Input
from pixfeed.loader.caches.keys import place_of
from pixfeed.native.compiler import brief_routine
from pixfeed.native.memory import Ints, Pointer, address, cast
from pixfeed.system.stores.store import Record, Store, grade_of, lay_out

_NANOSECONDS_SAVED = 2.0  # roughly, for each pixel of the file


@brief_routine
def _ask(records: Pointer[Record], inputs: Pointer[Input], numbers: Ints, count: int) -> int:
    """Ask for the index of each input that is about to be decoded, unless it has its pack's. Returns how many do."""
    asked = 0
    for row in range(count):
        image = inputs[row]
        has_place = address(image.location.path) != 0 or numbers[row] >= 0
        if has_place and image.index.size and not address(image.index.known) and needs_native_decoding(image):
            record = records[row]
            record.key = place_of(image, numbers[row])
            record.end = image.index.size
            record.grade = grade_of(_NANOSECONDS_SAVED * image.header.height * image.header.width, record.end)
            asked += 1
    return asked


@brief_routine
def _hand_over(records: Pointer[Record], inputs: Pointer[Input], count: int) -> int:
    """Give the inputs the indexes that were found, and return how many. The other records get the room they need."""
    found = 0
    for row in range(count):
        record = records[row]
        slot = inputs[row].index
        if record.address:
            slot.known = cast(record.address, np.uint8)
            slot.size = min(slot.size, record.size)  # the file may have changed
            found += 1
        record.size = 0 if record.address else record.end
    return found


class Indexes:
    """A loader's seek indexes, and how often they have helped."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.hits = 0
        self.reads = 0

    @contextmanager
    def lent_to(self, inputs: Inputs, rows: slice, numbers: NDArray[np.int64], adds: bool = True) -> Iterator[None]:
        """Give these inputs their indexes. If it `adds`, the others get memory for new ones, which are then kept."""
        table = inputs.table[rows]
        records = np.zeros(len(table), Record.dtype)
        asked = _ask(records, table, numbers, len(table))
        if not asked:
            yield
            return
        slots = table["index"]
        memory = [self.store.find(records[:, None])]
        if _hand_over(records, table, len(table)) < asked and adds:
            missing = np.flatnonzero(records["size"])
            admitted = missing[self.store.admits(records[missing])]
            fresh = records[admitted]
            memory.append(lay_out(fresh))
            slots["fresh"][admitted] = fresh["address"]
        yield

        outcomes = np.where(records["key"], slots["outcome"], 0)
        hits = int(np.count_nonzero(outcomes == INDEX_HIT))
        self.hits += hits
        self.reads += asked
        if hits < asked:
            records["address"] = slots["fresh"]
            records["size"] = slots["size"]  # a record may be smaller than the room that it was given
            if (is_stale := outcomes == INDEX_STALE).any():
                self.store.forget(records["key"][is_stale])
            if (is_written := outcomes == INDEX_WRITTEN).any():
                self.store.keep(records[is_written])
