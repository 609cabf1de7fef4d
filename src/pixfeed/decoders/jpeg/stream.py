"""Turn a file's entropy-coded bytes into one plain bit stream."""

import numpy as np

from pixfeed.decoders.jpeg.header import Header
from pixfeed.native.bits import multiply_add, scramble, trailing_zeros
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Struct, address, cast, clear, copy
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY
from pixfeed.native.vector import lane, load, matches, splat, store
from pixfeed.system.buffer import Buffer, reserve

SLACK = 8192  # readable bytes after the stream: more than a lane can use in one run
_LONGEST = 1 << 30
_RST0, _EOI = 0xD0, 0xD9


class Stream(Struct):
    """Places in a stream are bit addresses: a memory address times eight, plus the bit."""

    start: int
    end: int
    regular: int  # the markers are as the standard wants them
    restart_count: int
    restarts: Buffer  # where each restart marker stood
    bits: Buffer


@routine
def unstuff(stream: Stream, header: Header, data: Bytes, size: int) -> int:
    """Copy the scan without its stuffed zeros and restart markers."""
    at, interval = header.scan_start, header.restart_interval
    if size - at > _LONGEST:
        return FOREIGN
    most_restarts = min((size - at) // 2, header.mcu_rows * header.mcu_columns // interval) if interval else 0
    if not (reserve(stream.bits, size - at + SLACK) and reserve(stream.restarts, 8 * most_restarts)):
        return NO_MEMORY
    out, restarts = stream.bits.data, cast(stream.restarts.data, np.int64)
    count, regular, marker = 0, True, 0
    while at < size:
        if at + 32 <= size:
            chunk = load(data + at, 32)
            store(out, chunk)
            found = matches(chunk, 0xFF)
            if found == 0:
                at, out = at + 32, out + 32
                continue
            at, out = at + trailing_zeros(found), out + trailing_zeros(found)
        elif data[at] != 0xFF:
            out[0] = data[at]
            at, out = at + 1, out + 1
            continue
        first = at
        while at < size and data[at] == 0xFF:
            at += 1
        if at == size:
            break
        marker, at = data[at], at + 1
        if marker == 0:
            regular &= at == first + 2
            out[0] = 0xFF
            out += 1
        elif marker & 0xF8 == _RST0 and count < most_restarts:
            regular &= marker == _RST0 + count % 8
            restarts[count] = 8 * address(out)
            count += 1
        else:
            break
    clear(out, 16)
    stream.start, stream.end = 8 * address(stream.bits.data), 8 * address(out)
    stream.regular, stream.restart_count = regular and marker == _EOI, count
    return DONE


@routine
def checksum(data: Bytes, size: int, spare: Bytes) -> int:
    """A fast 64-bit hash that tells a changed file from the indexed one. `spare` is 64 bytes of scratch."""
    total, salt = splat(size, np.uint64, 8), splat(0, np.uint64, 8)
    clear(spare, 64)
    copy(spare, data + (size & -64), size & 63)
    for at in range(0, size + 1, 64):
        words = load(cast(data + at if at + 64 <= size else spare, np.uint64), 8)
        salt += 0x1E3779B97F4A7C15  # so that moving bytes changes the sum
        salted = words ^ salt
        total += (salted & 0xFFFFFFFF) * (salted >> 32) + words
    result = 0
    for number in range(8):
        result = scramble(multiply_add(result, 1, lane(total, number)))
    return result
