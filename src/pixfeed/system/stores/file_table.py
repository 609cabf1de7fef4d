"""The layout of a store's file, and the kernels that read and write it.

The file is a hash table of `Slot`s, and then the records. Each record has a checksum for every *block* of its bytes,
and then those. The checksums depend on the key and the size too, so nothing else in the file is trusted. Readers take
no lock, and copy records out instead of mapping them. So the file may be damaged, cut short or deleted at any time, and
a writer may be killed at any point.
"""

import os

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import checksum, derive
from pixfeed.native.instruction import I32
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, address, cast, clear, local_words
from pixfeed.system.libc import external, read_file, write_file
from pixfeed.system.stores.store import Record

BLOCK = 16 << 10  # bytes
SLOTS_TRIED = 10  # for a key, from its own on; they fit `local_words`

_WORD = 8
_LARGEST_RECORD = 1 << 40
_WILL_NEED = getattr(os, "POSIX_FADV_WILLNEED", 0)
_CAN_ADVISE = bool(_WILL_NEED)  # macOS cannot

_advise = external("posix_fadvise", I32)


class Slot(Struct):
    """Where a record is. One with the key 0 is empty."""

    key: int
    offset: int
    size: int


class Table(Struct):
    """An open file, and how many slots a key can have as its own. A few more follow those."""

    file: int
    slots: int


SLOT_BYTES = Slot.dtype.itemsize


@helper
def blocks_in(size: int) -> int:
    return (size + BLOCK - 1) // BLOCK


@helper
def stored_size(size: int) -> int:
    return _WORD * blocks_in(size) + size


@helper
def _block_checksum(record: Record, block: int) -> int:
    start = block * BLOCK
    data = cast(record.address + start, np.uint8)
    content = checksum(data, min(BLOCK, record.size - start), cast(local_words(), np.uint8))
    return derive(derive(derive(record.key, record.size), block), content)


@helper
def _start_reading(file: int, offset: int, count: int) -> None:
    """Have the system fetch these bytes in the background, so that a disk gets all of a chunk's reads at once."""
    if _CAN_ADVISE:
        _advise(file, offset, max(count, 1), _WILL_NEED)


@helper
def _start_reading_record(file: int, record: Record) -> None:
    first, end = _blocks_wanted(record)
    checksums = record.address + _WORD * first
    start = record.address + _WORD * blocks_in(record.size) + first * BLOCK
    count = min(end * BLOCK, record.size) - first * BLOCK
    if first:
        _start_reading(file, checksums, _WORD * (end - first))
        _start_reading(file, start, count)
    else:
        _start_reading(file, checksums, start + count - checksums)


@routine
def _look_up(table: Table, key: int, slot: Ints) -> int:
    """Return where the key's slot is in the file, and copy it out. If it has none, that is a slot that it can take."""
    nearby = local_words()
    clear(nearby, 3 * SLOTS_TRIED)
    start = SLOT_BYTES * (key % table.slots)
    read_file(table.file, cast(nearby, np.uint8), SLOT_BYTES * SLOTS_TRIED, start)
    chosen = (key >> 40) % SLOTS_TRIED  # if all are taken
    for number in range(SLOTS_TRIED - 1, -1, -1):
        if nearby[3 * number] == 0:
            chosen = number
    for number in range(SLOTS_TRIED):
        if nearby[3 * number] == key:
            chosen = number
    for word in range(3):
        slot[word] = nearby[3 * chosen + word]
    return start + SLOT_BYTES * chosen


@routine
def forget_keys(table: Table, keys: Ints, count: int) -> int:
    slot = local_words()
    for number in range(count):
        position = _look_up(table, keys[number], slot)
        if slot[0] == keys[number]:
            slot[0] = 0
            write_file(table.file, cast(slot, np.uint8), _WORD, position)
    return 0


@helper
def _blocks_wanted(record: Record) -> tuple[int, int]:
    return min(record.first, record.size) // BLOCK, blocks_in(min(record.end, record.size))


@helper
def _memory_wanted(record: Record) -> int:
    """For the blocks that are asked for, and their checksums. It is in whole cache lines."""
    first, end = _blocks_wanted(record)
    return (min(end * BLOCK, record.size) - first * BLOCK + _WORD * (end - first) + 63) & -64


@routine
def _read_record(file: int, record: Record, memory: Bytes) -> int:
    """Read what is asked for of a record, whose `address` is still its offset. Returns whether that is sound."""
    first, end = _blocks_wanted(record)
    offset = record.address
    count = min(end * BLOCK, record.size) - first * BLOCK
    checksums = memory + count
    record.address = address(memory) - first * BLOCK
    checksum_bytes = _WORD * (end - first)
    if first >= end or read_file(file, checksums, checksum_bytes, offset + _WORD * first) < checksum_bytes:
        return False
    if read_file(file, memory, count, offset + _WORD * blocks_in(record.size) + first * BLOCK) < count:
        return False
    is_sound = True
    for block in range(first, end):
        is_sound &= cast(checksums, np.int64)[block - first] == _block_checksum(record, block)
    return is_sound


@routine
def find_records(
    table: Table, records: Pointer[Record], rows: int, alternatives: int, memory: Bytes, capacity: int
) -> int:
    """Do a store's `find`. Returns the memory that this takes; if that is more than there is, nothing was read."""
    slot = local_words()
    needed = 0
    for row in range(rows):
        is_found = False
        for number in range(row * alternatives, (row + 1) * alternatives):
            record = records[number]
            record.address = 0
            if record.key and not is_found:
                _look_up(table, record.key, slot)
                is_found = slot[0] == record.key
                if is_found:
                    record.address = min(max(slot[1], 1), _LARGEST_RECORD << 20)
                    record.size = min(max(slot[2], 1), _LARGEST_RECORD)
                    needed += _memory_wanted(record)
                    _start_reading_record(table.file, record)
    if needed > capacity:
        return needed
    for number in range(rows * alternatives):
        record = records[number]
        if record.address and _read_record(table.file, record, memory):
            memory += _memory_wanted(record)
        elif record.address:
            record.address = 0
            forget_keys(table, cast(record, np.int64), 1)
    return needed


@routine
def mark_present(table: Table, records: Pointer[Record], count: int) -> int:
    """Take the keys from those records that the file has."""
    slot = local_words()
    for number in range(count):
        _look_up(table, records[number].key, slot)
        if slot[0] == records[number].key:
            records[number].key = 0
    return 0


@routine
def write_records(table: Table, records: Pointer[Record], count: int, offset: int, checksums: Ints) -> int:
    """Write records end to end, and after each its slot. Returns False if the disk did not take them all."""
    slot = local_words()
    for number in range(count):
        record = records[number]
        blocks = blocks_in(record.size)
        for block in range(blocks):
            checksums[block] = _block_checksum(record, block)
        if not write_file(table.file, cast(checksums, np.uint8), _WORD * blocks, offset):
            return False
        if not write_file(table.file, cast(record.address, np.uint8), record.size, offset + _WORD * blocks):
            return False
        position = _look_up(table, record.key, slot)
        slot[0] = record.key
        slot[1] = offset
        slot[2] = record.size
        if not write_file(table.file, cast(slot, np.uint8), SLOT_BYTES, position):
            return False
        offset += stored_size(record.size)
    return True
