"""The seek index: where decoding can start, every few MCUs of every MCU row.

A record is a stamp (the file's checksum and length, and the entry count), then 48 bits per entry: 15 for the distance
in bits from the entry before, and 11 for each component's DC predictor. Records are never changed once written.
"""

import numpy as np

from pixfeed.jpeg.header import Header
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, cast

_STAMP_BYTES, _ENTRY_BYTES = 24, 6


@helper
def entry_count(header: Header) -> int:
    return header.mcu_rows * header.index_columns


@helper
def record_size(header: Header) -> int:
    return _STAMP_BYTES + _ENTRY_BYTES * entry_count(header) + 2  # entries are moved as 8 bytes


@helper
def write_stamp(record: Bytes, header: Header, checksum: int, size: int) -> None:
    stamp = cast(record, np.int64)
    stamp[0], stamp[1], stamp[2] = checksum, size, entry_count(header)


@helper
def has_stamp(record: Bytes, header: Header, checksum: int, size: int) -> bool:
    stamp = cast(record, np.int64)
    return bool(stamp[0] == checksum and stamp[1] == size and stamp[2] == entry_count(header))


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
