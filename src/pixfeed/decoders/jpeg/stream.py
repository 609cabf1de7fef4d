"""Turn a file's Huffman-coded bytes into one plain stream of bits.

In a file, 0xFF starts a marker, so a data byte of 0xFF has a zero *stuffed* after it. A file may also have a *restart
marker* every so many MCUs, where the bits are padded to a whole byte and the DC predictors start again from zero. With
both taken out beforehand, the inner loop can read eight bytes from anywhere without looking at them.
"""

import numpy as np

from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.native.bits import trailing_zeros
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Struct, address, cast, clear
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY
from pixfeed.native.vector import load, matches, store
from pixfeed.system.buffer import Buffer, reserve

SLACK = 8192  # readable bytes after the stream: more than a lane can use in one run
_LONGEST_SCAN = 1 << 30
_CHUNK = 32  # bytes copied, and searched for 0xFF, at once
_RST0 = 0xD0  # the first of eight restart markers, which take turns
_EOI = 0xD9  # end of image


class Stream(Struct):
    """A scan's bits. Places in it are *bit addresses*: a memory address times eight, plus the bit."""

    start: int
    end: int
    is_regular: int  # whether the markers are as the standard wants them
    restart_count: int
    restarts: Buffer  # the bit address at which each restart marker stood
    bits: Buffer


@routine
def unstuff(stream: Stream, header: JpegHeader, data: Bytes, size: int) -> int:
    """Copy a file's scan into `stream` without its stuffed zeros and restart markers. Returns a status.

    It stops at the first other marker, which should be the end of the image.
    """
    offset = header.scan_start
    interval = header.restart_interval
    if size - offset > _LONGEST_SCAN:
        return FOREIGN
    most_restarts = 0
    if interval:
        most_restarts = min((size - offset) // 2, header.mcu_rows * header.mcu_columns // interval)
    if not (reserve(stream.bits, size - offset + SLACK) and reserve(stream.restarts, 8 * most_restarts)):
        return NO_MEMORY

    out = stream.bits.data
    restarts = cast(stream.restarts.data, np.int64)
    restart_count = 0
    is_regular = True
    has_ended_well = True  # some writers leave out the end marker; the scan shows whether all the blocks are there
    while offset < size:
        # Copy up to the next 0xFF.
        if offset + _CHUNK <= size:
            chunk = load(data + offset, _CHUNK)
            store(out, chunk)
            found = matches(chunk, 0xFF)
            if found == 0:
                offset += _CHUNK
                out += _CHUNK
                continue
            offset += trailing_zeros(found)
            out += trailing_zeros(found)
        elif data[offset] != 0xFF:
            out[0] = data[offset]
            offset += 1
            out += 1
            continue

        # Any number of 0xFF may stand before a marker, but only one before a stuffed zero.
        marker_start = offset
        while offset < size and data[offset] == 0xFF:
            offset += 1
        if offset == size:
            break
        marker = data[offset]
        offset += 1
        if marker == 0:
            is_regular &= offset == marker_start + 2
            out[0] = 0xFF
            out += 1
        elif (marker & 0xF8) == _RST0 and restart_count < most_restarts:
            is_regular &= marker == _RST0 + restart_count % 8
            restarts[restart_count] = 8 * address(out)
            restart_count += 1
        else:
            has_ended_well = marker == _EOI
            break

    clear(out, 16)  # what a look-up near the end reads must not depend on the file before
    stream.start = 8 * address(stream.bits.data)
    stream.end = 8 * address(out)
    stream.is_regular = is_regular and has_ended_well
    stream.restart_count = restart_count
    return DONE
