"""The list of a memory store's records: a hash table, in which one native call looks up all of a chunk's keys."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Ints, Pointer, Struct, assign
from pixfeed.system.stores.store import Record, Records


class Entry(Struct):
    """Where a record is. One with the key 0 is empty, and one with no address has been removed."""

    key: int
    address: int
    size: int
    slab: int


ENTRY_BYTES = 4 * Entry.dtype.itemsize  # for each record, since the table is a quarter to a half full


@helper
def _entry_for(table: Pointer[Entry], length: int, key: int) -> Entry:
    """The key's own, or else the empty one that it would take."""
    at = key & (length - 1)
    while table[at].key and table[at].key != key:
        at = (at + 1) & (length - 1)
    entry: Entry = table[at]
    return entry


@brief_routine
def _find(table: Pointer[Entry], length: int, records: Pointer[Record], count: int, slabs: Ints) -> int:
    found = 0
    for number in range(count):
        record = records[number]
        record.address = 0
        if record.key:
            entry = _entry_for(table, length, record.key)
            record.address = entry.address
            record.size = entry.size
            slabs[found] = entry.slab
            found += entry.address != 0
    return found


@brief_routine
def _enter(table: Pointer[Entry], length: int, entries: Pointer[Entry], count: int) -> int:
    for number in range(count):
        assign(_entry_for(table, length, entries[number].key), entries[number])
    return 0


class Entries:
    """It takes no lock of its own."""

    def __init__(self) -> None:
        self._table = np.zeros(1, Entry.dtype)
        self._changes_left = 0  # before the table is made anew

    def keys(self) -> NDArray[np.int64]:
        """Those of all the records."""
        return np.asarray(self._table["key"][self._table["address"] != 0])

    def find(self, records: Records) -> NDArray[np.int64]:
        """Give records their addresses and sizes. Returns the slab of each one that was found."""
        slabs = np.empty(records.size, np.int64)
        return slabs[: _find(self._table, len(self._table), records, records.size, slabs)]

    def add(self, records: Records, slab: int) -> None:
        """List records that are at their addresses in this slab."""
        entries = np.zeros(len(records), Entry.dtype)
        for name in ("key", "address", "size"):
            entries[name] = records[name]
        entries["slab"] = slab
        self._enter(entries)

    def remove(self, keys: NDArray[np.int64]) -> None:
        entries = np.zeros(len(keys), Entry.dtype)
        entries["key"] = keys
        self._enter(entries)

    def _enter(self, entries: NDArray[np.void]) -> None:
        if len(entries) > self._changes_left:
            entries = np.concatenate([self._table[self._table["address"] != 0], entries])
            self._table = np.zeros(1 << (3 * len(entries)).bit_length(), Entry.dtype)
            self._changes_left = len(self._table) // 2
        self._changes_left -= len(entries)
        _enter(self._table, len(self._table), entries, len(entries))
