"""From a PNG's chunks to its plain rows, a band at a time, so that the work stays in the processor's cache.

A file with no index is *scanned*: inflated to its end with all its checksums checked. Only a clean scan earns an index.
"""

import numpy as np

from pixfeed.decoders.png.blocks import STREAM_PADDING
from pixfeed.decoders.png.checksums import CRC_SCRATCH_BYTES, FIRST_ADLER, adler32
from pixfeed.decoders.png.chunks import Png, big_endian, check_crcs, gather_stream
from pixfeed.decoders.png.filters import BAND_ROWS, LAST_FILTER, Band, plain_stride, unfilter_band
from pixfeed.decoders.png.index import Index, find_entries, offer_entry, reserve_content, resume_at_entry
from pixfeed.decoders.png.inflate import (
    ENDED,
    HISTORY_BYTES,
    OVERSHOOT_BYTES,
    PAUSED,
    Inflater,
    inflate,
    start_inflating,
)
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, address, cast, clear, copy, local_words
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Region
from pixfeed.system.buffer import Buffer, reserve

_FIRST_BLOCK = 16  # its position, after zlib's header
_ADLER_BYTES = 4
_READ_AHEAD_BYTES = 32  # of the stream, since an inflater that starts elsewhere may pause a little later
_SLIDE_AFTER = 4 * HISTORY_BYTES  # of filtered rows


class Rows(Struct):
    """One file's rows, on their way."""

    inflater: Inflater
    band: Band
    index: Index
    stream_memory: Buffer
    filtered_memory: Buffer  # the latest filtered rows
    plain: Bytes  # where the first plain row would be, even if only later ones exist
    stride: int  # of those
    size: int  # how many bytes of each are wanted
    end: int  # the first row that is not
    is_scanning: int
    is_indexing: int
    adler: int  # of what has been scanned


@routine
def _prepare(rows: Rows, png: Png, first: int, end: int, right: int, memory: Buffer) -> int:
    """Get memory for the rows from `first` up to `end`, as far as the column `right`. False if there is none."""
    rows.size = (right * png.bands * png.depth + 7) >> 3
    rows.end = end
    rows.stride = plain_stride(png.stride - 1 if first else rows.size, png.pixel_bytes)
    filtered_size = _SLIDE_AFTER + BAND_ROWS * png.stride + OVERSHOOT_BYTES
    if not reserve(rows.filtered_memory, filtered_size) or not reserve_content(rows.index, png):
        return False
    if not reserve(memory, (1 + end - first + BAND_ROWS) * rows.stride):
        return False
    clear(memory.data, rows.stride)  # the row above
    rows.plain = memory.data + (1 - first) * rows.stride
    return True


@helper
def _slide(rows: Rows, filtered: Bytes) -> Bytes:
    """Move what the inflater still needs to the start of its memory. Returns the new place of `filtered`."""
    inflater = rows.inflater
    kept = filtered - HISTORY_BYTES
    copy(rows.filtered_memory.data, kept, address(inflater.out) - address(kept))
    distance = address(kept) - address(rows.filtered_memory.data)
    inflater.out = inflater.out - distance
    inflater.floor -= distance
    moved: Bytes = filtered - distance
    return moved


@routine
def _make_rows(rows: Rows, png: Png, first: int, end: int) -> int:
    """Inflate these rows, and unfilter those that are wanted. Returns where the next would start, or 0 for damage."""
    inflater = rows.inflater
    filtered = rows.filtered_memory.data
    for top in range(first, end, BAND_ROWS):
        if address(filtered) - address(rows.filtered_memory.data) > _SLIDE_AFTER:
            filtered = _slide(rows, filtered)
        plain = rows.plain + top * rows.stride
        if rows.is_indexing:
            offer_entry(rows.index, png, inflater, top, filtered, plain - rows.stride)
        count = min(BAND_ROWS, end - top)
        size = count * png.stride
        if inflate(inflater, address(filtered) + size) != PAUSED:
            return 0
        for y in range(count):
            if filtered[y * png.stride] > LAST_FILTER:
                return 0
        if rows.is_scanning:
            rows.adler = adler32(rows.adler, filtered, size)
        if top < rows.end:
            unfilter_band(rows.band, plain, rows.stride, filtered, png.stride, count, rows.size, png.pixel_bytes)
        filtered += size
    return int(address(filtered))


@routine
def _start(rows: Rows, png: Png, data: Bytes, block_start: int, end: int) -> int:
    """Gather the stream from a block's header up to the byte `end`, and start inflating. Returns a status."""
    first = block_start >> 3
    end = max(first, min(end, png.compressed_size))
    if not reserve(rows.stream_memory, end - first + STREAM_PADDING):
        return NO_MEMORY
    gather_stream(png, data, rows.stream_memory.data, first, end)
    stream = rows.inflater.stream
    stream.data = rows.stream_memory.data - first
    stream.size = end
    return DONE if start_inflating(rows.inflater, block_start, rows.filtered_memory.data) else FOREIGN


@helper
def _has_zlib_header(png: Png, data: Bytes) -> bool:
    """Whether the stream says that it is deflated, with a window of at most 32 KB and no dictionary."""
    header = cast(local_words(), np.uint8)
    gather_stream(png, data, header, 0, 2)
    return bool(header[0] & 0x8F == 8 and header[1] & 0x20 == 0 and ((header[0] << 8) | header[1]) % 31 == 0)


@helper
def _ends_soundly(rows: Rows, rows_end: int) -> bool:
    """Whether the stream ends where the rows do, which is at this address, and with their checksum."""
    inflater = rows.inflater
    if inflate(inflater, rows_end + 1) != ENDED or address(inflater.out) != rows_end:
        return False
    stream = inflater.stream
    at = (stream.position + 7) >> 3
    return at + _ADLER_BYTES <= stream.size and big_endian(stream.data + at) == rows.adler


@helper
def scan_rows(rows: Rows, png: Png, data: Bytes, wanted: Region, memory: Buffer) -> int:
    """Make the wanted part of the plain rows, and check the whole file. Returns a status.

    If it `is_indexing`, it adds entries to the record that has been begun, and so makes all of the rows.
    """
    if not reserve(rows.stream_memory, png.end + CRC_SCRATCH_BYTES):
        return NO_MEMORY
    status = check_crcs(png, data, rows.stream_memory.data)
    if status != DONE:
        return status
    if png.compressed_size < 2 or not _has_zlib_header(png, data):
        return FOREIGN
    bottom = png.height if rows.is_indexing else wanted.bottom
    right = png.width if rows.is_indexing else wanted.right
    if not _prepare(rows, png, 0, bottom, right, memory):
        return NO_MEMORY
    status = _start(rows, png, data, _FIRST_BLOCK, png.compressed_size)
    if status != DONE:
        return status
    rows.is_scanning = True
    rows.adler = FIRST_ADLER
    rows_end = _make_rows(rows, png, 0, png.height)
    return DONE if rows_end and _ends_soundly(rows, rows_end) else FOREIGN


@helper
def seek_rows(rows: Rows, png: Png, data: Bytes, wanted: Region, memory: Buffer) -> int:
    """Make the wanted part of the plain rows from the nearest entry of the record that has been adopted."""
    index = rows.index
    end_position = find_entries(index, png, wanted.top, wanted.bottom)
    first = index.entry.row
    if not _prepare(rows, png, first, wanted.bottom, wanted.right, memory):
        return NO_MEMORY
    block_start = index.entry.block_start if first else _FIRST_BLOCK
    status = _start(rows, png, data, block_start, (end_position >> 3) + _READ_AHEAD_BYTES)
    if status != DONE:
        return status
    if first and not resume_at_entry(index, png, rows.inflater, memory.data):
        return FOREIGN
    rows.is_scanning = False
    rows.is_indexing = False
    return DONE if _make_rows(rows, png, first, wanted.bottom) else FOREIGN
