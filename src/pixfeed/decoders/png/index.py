"""The seek index: where inflating can start, every few bands of rows.

One file's index is a *record*. It starts with a *stamp* of three int64: the file's checksum, the checksum of the rest
of the record, and the record's size. A stamp alone says that the file is sound, so that decoding may stop at any row.

Then come *entries*, from the top down. Each is an `Entry`, and then its *content*, which `runs` packs:

1. The plain row above, with the byte one pixel to the left taken from each.
2. The first bytes of its own rows, which were inflated before the stream could pause.
3. The bytes that later matches borrow from before its rows, as `inflate` explains.

Packs store records, so this is part of their format.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.png.chunks import Png
from pixfeed.decoders.png.inflate import HISTORY_BYTES, MOST_BORROWED, OVERSHOOT_BYTES, Inflater, skip_to
from pixfeed.decoders.png.runs import RUN_SLACK, pack_runs, unpack_runs
from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import checksum
from pixfeed.native.memory import Bytes, Struct, address, assign, cast, copy
from pixfeed.system.buffer import Buffer, reserve

# The words of a stamp.
_FILE_CHECKSUM = 0
_RECORD_CHECKSUM = 1
_SIZE = 2
_STAMP_BYTES = 24
_CHECKSUMS_BYTES = 16

_FILE_SHARE = 7  # a record takes at most one part in so many of its file
_SMALL_BYTES = 1 << 13  # of rows; fewer are inflated in about the time that an index would take to look after


class Entry(Struct):
    """A place where inflating can start."""

    block_start: int  # the position in the stream, in bits, of the header of the block that it is in
    position: int  # and its own
    row: int
    early_bytes: int  # in the second part of its content
    packed_size: int  # of its content


_ENTRY_BYTES = Entry.dtype.itemsize


class Index(Struct):
    """The record that is being read or written, and one of its entries."""

    record: Bytes
    size: int  # so far
    room: int  # the most that it may grow to
    entry: Entry
    packed: Bytes  # that entry's content in the record
    content: Buffer  # and unpacked
    is_entry_open: int  # whether the inflater is still adding to that
    latest_size: int  # of the last entry that was written
    checksum_scratch: Annotated[Bytes, 64]


@helper
def record_room(png: Png, file_size: int) -> int:
    """The most bytes that a file's record should take, or 0 if it is to have none."""
    size = png.height * png.stride
    room = file_size // _FILE_SHARE
    if size < _SMALL_BYTES or room < _STAMP_BYTES:
        return 0
    return room if size > HISTORY_BYTES else _STAMP_BYTES


@helper
def _content_room(png: Png) -> int:
    return png.stride + OVERSHOOT_BYTES + MOST_BORROWED


@helper
def reserve_content(index: Index, png: Png) -> bool:
    """Make room for any entry of this file. Returns False if there is no memory."""
    return reserve(index.content, _content_room(png) + RUN_SLACK) != 0


@helper
def _record_checksum(index: Index) -> int:
    return checksum(index.record + _CHECKSUMS_BYTES, index.size - _CHECKSUMS_BYTES, index.checksum_scratch)


# Writing.


@helper
def begin_record(index: Index, record: Bytes, room: int) -> bool:
    """Start on a record with no entries. Returns False if there is no room even for that."""
    index.record = record
    index.size = _STAMP_BYTES
    index.room = room
    index.is_entry_open = False
    index.latest_size = 0
    return address(record) != 0 and room >= _STAMP_BYTES


@helper
def _open_entry(index: Index, png: Png, inflater: Inflater, row: int, rows: Bytes, above: Bytes) -> None:
    """Note all of an entry but what is borrowed, and have the inflater note that."""
    entry = index.entry
    entry.block_start = inflater.block.start
    entry.position = inflater.stream.position
    entry.row = row
    entry.early_bytes = address(inflater.out) - address(rows)
    content = index.content.data
    row_bytes = png.stride - 1
    pixel_bytes = png.pixel_bytes
    copy(content, above, pixel_bytes)
    for x in range(pixel_bytes, row_bytes):
        content[x] = above[x] - above[x - pixel_bytes]
    copy(content + row_bytes, rows, entry.early_bytes)

    inflater.floor = address(rows)
    inflater.borrowed = content + (row_bytes + entry.early_bytes)
    inflater.borrowed_end = address(content) + _content_room(png)
    inflater.notes_borrowed = True
    index.is_entry_open = True


@routine
def _close_entry(index: Index, inflater: Inflater) -> int:
    """Add the open entry to the record, if it fits."""
    index.is_entry_open = False
    out = index.record + index.size
    content = index.content.data
    room = index.room - index.size - _ENTRY_BYTES
    packed_size = pack_runs(out + _ENTRY_BYTES, room, content, address(inflater.borrowed) - address(content))
    if packed_size < 0:
        index.latest_size = index.room  # so that no more are tried
        return 0
    index.entry.packed_size = packed_size
    copy(out, cast(index.entry, np.uint8), _ENTRY_BYTES)
    index.latest_size = _ENTRY_BYTES + packed_size
    index.size += index.latest_size
    return 0


@routine
def offer_entry(index: Index, png: Png, inflater: Inflater, row: int, rows: Bytes, above: Bytes) -> int:
    """Make an entry for this row if one is due. The inflater has just paused at `rows`, where that row starts.

    `above` is the whole plain row before it. Entries are spread so that the record fills up with the last row.
    """
    if address(rows) - inflater.floor < HISTORY_BYTES:  # the last floor is still within reach
        return 0
    if index.is_entry_open:
        _close_entry(index, inflater)
    if (index.size + index.latest_size) * png.height < index.room * row:
        _open_entry(index, png, inflater, row, rows, above)
    return 0


@helper
def finish_record(index: Index, inflater: Inflater, file_checksum: int) -> None:
    """Stamp the record of a file that has proved sound."""
    if index.is_entry_open:
        _close_entry(index, inflater)
    stamp = cast(index.record, np.int64)
    stamp[_SIZE] = index.size
    stamp[_FILE_CHECKSUM] = file_checksum
    stamp[_RECORD_CHECKSUM] = _record_checksum(index)


# Reading. A record with the right checksums may still be forged, so every number in it is checked.


@helper
def adopt(index: Index, record: Bytes, size: int, file_checksum: int) -> bool:
    """Whether these `size` bytes start with a sound record of the file."""
    stamp = cast(record, np.int64)
    if size < _STAMP_BYTES or stamp[_FILE_CHECKSUM] != file_checksum:
        return False
    index.record = record
    index.size = stamp[_SIZE]
    return bool(_STAMP_BYTES <= index.size <= size and stamp[_RECORD_CHECKSUM] == _record_checksum(index))


@routine
def find_entries(index: Index, png: Png, top: int, bottom: int) -> int:
    """Make `index.entry` the last one at or above the row `top`. If there is none, its row is 0.

    Returns a position in the stream by which all the rows above `bottom` have been inflated.
    """
    stream_end = 8 * png.compressed_size
    index.entry.row = 0
    at = _STAMP_BYTES
    while at + _ENTRY_BYTES <= index.size:
        entry = cast(index.record + at, index.entry)[0]
        at += _ENTRY_BYTES
        if not (0 <= entry.packed_size <= index.size - at and 0 <= entry.block_start <= entry.position <= stream_end):
            break
        if entry.row >= bottom:
            return int(entry.position)
        if 0 < entry.row <= top:
            assign(index.entry, entry)
            index.packed = index.record + at
        at += entry.packed_size
    return stream_end


@routine
def resume_at_entry(index: Index, png: Png, inflater: Inflater, above: Bytes) -> int:
    """Take an inflater that has started on the entry's block to the entry, and write the plain row above it.

    Returns False if the entry is not sound.
    """
    entry = index.entry
    content = index.content.data
    row_bytes = png.stride - 1
    pixel_bytes = png.pixel_bytes
    size = unpack_runs(content, _content_room(png), index.packed, entry.packed_size)
    if not 0 <= entry.early_bytes <= min(OVERSHOOT_BYTES, size - row_bytes) or not skip_to(inflater, entry.position):
        return False
    copy(above, content, pixel_bytes)
    for x in range(pixel_bytes, row_bytes):
        above[x] = content[x] + above[x - pixel_bytes]
    copy(inflater.out, content + row_bytes, entry.early_bytes)
    inflater.out += entry.early_bytes
    inflater.borrowed = content + (row_bytes + entry.early_bytes)
    inflater.borrowed_end = address(content) + size
    return True
