"""The seek index: where decoding can start, every few MCUs of every MCU row.

One file's index is a *record*. It starts with a *stamp* of three int64: the file's checksum, the checksum of the rest
of the record, and the MCUs between entries. Then come 48 bits for each *entry*: 15 for its distance in bits from the
entry before, and 11 for each component's DC predictor. Packs store records, so this is part of their format.

Wherever a function takes `scratch`, that is the 64 bytes that `checksum` needs.
"""

import numpy as np

from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import checksum
from pixfeed.native.memory import Bytes, cast

# The words of a stamp.
_FILE_CHECKSUM = 0
_RECORD_CHECKSUM = 1
_STEP = 2
_STAMP_BYTES = 24
_CHECKSUMS_BYTES = 16
_STEP_LIMIT = 1 << 16

_ENTRY_BYTES = 6
_PADDING_BYTES = 2  # after the last entry, since entries are loaded and stored as 8 bytes
_DISTANCE_BITS = 15
_DISTANCE_MASK = (1 << _DISTANCE_BITS) - 1
DC_BITS = 11
DC_OFFSET = 1024  # added to a predictor, it makes it unsigned
_DC_MASK = (1 << DC_BITS) - 1
_DC0_SHIFT = _DISTANCE_BITS
_DC1_SHIFT = _DC0_SHIFT + DC_BITS
_DC2_SHIFT = _DC1_SHIFT + DC_BITS


@helper
def entry_count(header: JpegHeader) -> int:
    return header.mcu_rows * header.index_columns


@helper
def record_size(header: JpegHeader) -> int:
    """The bytes in a file's record, with the header's spacing of entries."""
    return _STAMP_BYTES + _ENTRY_BYTES * entry_count(header) + _PADDING_BYTES


@helper
def _record_checksum(record: Bytes, header: JpegHeader, scratch: Bytes) -> int:
    return checksum(record + _CHECKSUMS_BYTES, record_size(header) - _CHECKSUMS_BYTES, scratch)


@helper
def _set_step(header: JpegHeader, step: int) -> None:
    header.index_columns = (header.mcu_columns + step - 1) // step
    header.index_step = step


@helper
def write_stamp(record: Bytes, header: JpegHeader, file_checksum: int, scratch: Bytes) -> None:
    """Finish a record whose entries have all been written."""
    stamp = cast(record, np.int64)
    stamp[_STEP] = header.index_step
    stamp[_FILE_CHECKSUM] = file_checksum
    stamp[_RECORD_CHECKSUM] = _record_checksum(record, header, scratch)


@helper
def adopt(record: Bytes, size: int, header: JpegHeader, file_checksum: int, scratch: Bytes) -> bool:
    """Whether these `size` bytes hold a sound record of the file. If so, the header takes its spacing of entries."""
    stamp = cast(record, np.int64)
    usual_step = header.index_step
    step = stamp[_STEP] if size > _STAMP_BYTES and stamp[_FILE_CHECKSUM] == file_checksum else 0
    if not usual_step <= step < _STEP_LIMIT:
        return False
    _set_step(header, step)
    if record_size(header) <= size and stamp[_RECORD_CHECKSUM] == _record_checksum(record, header, scratch):
        return True
    _set_step(header, usual_step)
    return False


@helper
def write_entry(record: Bytes, number: int, distance: int, dc0: int, dc1: int, dc2: int) -> None:
    """Entries must be written in ascending order, since each overwrites the first two bytes of the next."""
    packed = distance & _DISTANCE_MASK
    packed |= ((dc0 + DC_OFFSET) & _DC_MASK) << _DC0_SHIFT
    packed |= ((dc1 + DC_OFFSET) & _DC_MASK) << _DC1_SHIFT
    packed |= ((dc2 + DC_OFFSET) & _DC_MASK) << _DC2_SHIFT
    cast(record + (_STAMP_BYTES + _ENTRY_BYTES * number), np.int64)[0] = packed


@helper
def read_entry(record: Bytes, number: int) -> tuple[int, int, int, int]:
    """An entry's distance in bits from the one before, and its three DC predictors."""
    packed = cast(record + (_STAMP_BYTES + _ENTRY_BYTES * number), np.int64)[0]
    distance = packed & _DISTANCE_MASK
    dc0 = ((packed >> _DC0_SHIFT) & _DC_MASK) - DC_OFFSET
    dc1 = ((packed >> _DC1_SHIFT) & _DC_MASK) - DC_OFFSET
    dc2 = ((packed >> _DC2_SHIFT) & _DC_MASK) - DC_OFFSET
    return distance, dc0, dc1, dc2


@routine
def write_thinned(
    out: Bytes, budget: int, record: Bytes, header: JpegHeader, data: Bytes, size: int, scratch: Bytes
) -> int:
    """Write a record of the file `data` that fits in `budget` bytes, by keeping every so many of `record`'s entries.

    Returns its length, or 0 if there is none that would fit. The header is left with the new spacing.
    """
    usual_step = header.index_step
    old_count = entry_count(header)
    old_columns = header.index_columns
    keep_every = 1
    while record_size(header) > budget:
        if header.index_columns == 1:
            return 0
        keep_every += 1
        _set_step(header, usual_step * keep_every)

    distance = 0  # since the last entry that was kept
    written = 0
    for number in range(old_count):
        old_distance, dc0, dc1, dc2 = read_entry(record, number)
        distance += old_distance
        if (number % old_columns) % keep_every == 0:
            if distance > _DISTANCE_MASK:
                return 0
            write_entry(out, written, distance, dc0, dc1, dc2)
            distance = 0
            written += 1
    write_stamp(out, header, checksum(data, size, scratch), scratch)
    return record_size(header)
