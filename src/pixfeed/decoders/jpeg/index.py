"""The seek index: where decoding can start, every few MCUs of every MCU row.

A record is a stamp of three words: the file's checksum, the checksum of the rest of the record, and the MCUs between
entries. Then come 48 bits per entry: 15 for the distance in bits from the entry before, and 11 for each component's DC
predictor. Packs store records, so this is part of their format.
"""

import numpy as np

from pixfeed.decoders.jpeg.header import Header
from pixfeed.decoders.jpeg.stream import checksum
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, cast

_STAMP_BYTES, _ENTRY_BYTES = 24, 6


@helper
def entry_count(header: Header) -> int:
    return header.mcu_rows * header.index_columns


@helper
def record_size(header: Header) -> int:
    return _STAMP_BYTES + _ENTRY_BYTES * entry_count(header) + 2  # entries are moved as 8 bytes


@helper
def _own_checksum(record: Bytes, header: Header, spare: Bytes) -> int:
    return checksum(record + 16, record_size(header) - 16, spare)


@helper
def _set_step(header: Header, step: int) -> None:
    header.index_step, header.index_columns = step, (header.mcu_columns + step - 1) // step


@helper
def write_stamp(record: Bytes, header: Header, file_checksum: int, spare: Bytes) -> None:
    stamp = cast(record, np.int64)
    stamp[0], stamp[2] = file_checksum, header.index_step
    stamp[1] = _own_checksum(record, header, spare)


@helper
def adopt(record: Bytes, size: int, header: Header, file_checksum: int, spare: Bytes) -> bool:
    """Whether these `size` bytes hold a sound record of the file. If so, the header takes its spacing."""
    stamp, usual = cast(record, np.int64), header.index_step
    step = stamp[2] if size > _STAMP_BYTES and stamp[0] == file_checksum else 0
    if not usual <= step < 1 << 16:
        return False
    _set_step(header, step)
    if record_size(header) <= size and stamp[1] == _own_checksum(record, header, spare):
        return True
    _set_step(header, usual)
    return False


@helper
def write_entry(record: Bytes, number: int, distance: int, dc0: int, dc1: int, dc2: int) -> None:
    """Entries must be written in ascending order."""
    packed = distance & 32767 | (dc0 + 1024 & 2047) << 15 | (dc1 + 1024 & 2047) << 26 | (dc2 + 1024 & 2047) << 37
    cast(record + (_STAMP_BYTES + _ENTRY_BYTES * number), np.int64)[0] = packed


@helper
def read_entry(record: Bytes, number: int) -> tuple[int, int, int, int]:
    """The distance and the three predictors."""
    packed = cast(record + (_STAMP_BYTES + _ENTRY_BYTES * number), np.int64)[0]
    return packed & 32767, (packed >> 15 & 2047) - 1024, (packed >> 26 & 2047) - 1024, (packed >> 37 & 2047) - 1024


@routine
def write_thinned(out: Bytes, budget: int, record: Bytes, header: Header, data: Bytes, size: int, spare: Bytes) -> int:
    """Copy every so many of a record's entries, to fit `budget` bytes. Returns the length, or 0 if none would fit."""
    usual, count, columns, every = header.index_step, entry_count(header), header.index_columns, 1
    while record_size(header) > budget:
        if header.index_columns == 1:
            return 0
        every += 1
        _set_step(header, usual * every)
    distance = written = 0
    for number in range(count):
        further, dc0, dc1, dc2 = read_entry(record, number)
        distance += further
        if number % columns % every == 0:
            if distance >= 1 << 15:
                return 0
            write_entry(out, written, distance, dc0, dc1, dc2)
            distance, written = 0, written + 1
    write_stamp(out, header, checksum(data, size, spare), spare)
    return record_size(header)
