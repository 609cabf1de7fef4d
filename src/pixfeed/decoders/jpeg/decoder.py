"""The decoder's state, and its steps in order."""

from typing import Annotated

from pixfeed.decoders.jpeg.header import Header
from pixfeed.decoders.jpeg.huffman import Huffman, build_tables
from pixfeed.decoders.jpeg.index import adopt, record_size, write_stamp
from pixfeed.decoders.jpeg.scan import Scanner, scan
from pixfeed.decoders.jpeg.stream import Stream, checksum, unstuff
from pixfeed.decoders.jpeg.window import WindowDecoder, decode_window
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Struct, address, copy
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.system.buffer import Buffer, reserve

INDEX_UNUSED, INDEX_HIT, INDEX_WRITTEN, INDEX_STALE = range(4)


class IndexSlot(Struct):
    """How a file's seek index goes in and out of the decoder."""

    known: Bytes  # a record made earlier, or null
    fresh: Bytes  # room for a new one, or null
    size: int  # of each
    outcome: int


class Decoder(Struct):
    huffman: Huffman  # first, so that its tables are aligned
    stream: Stream
    scanner: Scanner
    window: WindowDecoder
    record: Buffer
    spare: Annotated[Bytes, 64]


@routine
def find_index(decoder: Decoder, header: Header, data: Bytes, size: int, slot: IndexSlot, decodes_here: int) -> int:
    """Get the stream, tables and index of the file that `header` was parsed from. With no index, it is scanned."""
    huffman, stream, record = decoder.huffman, decoder.stream, slot.known
    status = unstuff(stream, header, data, size)
    if status != DONE:
        return status
    digest = checksum(data, size, decoder.spare) if address(record) or address(slot.fresh) else 0
    if address(record):
        slot.outcome = INDEX_HIT if adopt(record, slot.size, header, digest, decoder.spare) else INDEX_STALE
    if not build_tables(huffman, header, data, size if decodes_here or slot.outcome != INDEX_HIT else 0):
        return FOREIGN
    if slot.outcome != INDEX_HIT:
        if not reserve(decoder.record, record_size(header)):
            return NO_MEMORY
        record = decoder.record.data
        status = scan(decoder.scanner, huffman, header, stream, record)
        if status != DONE:
            return status
        if address(slot.fresh) and slot.size == record_size(header):
            write_stamp(record, header, digest, decoder.spare)
            copy(slot.fresh, record, slot.size)
            slot.outcome = INDEX_WRITTEN
    decoder.window.blocks.record = record
    return DONE if header.decodable else FOREIGN


@routine
def decode(
    decoder: Decoder, header: Header, data: Bytes, size: int, slot: IndexSlot, wanted: Region, picture: Picture
) -> int:
    """Make `picture` hold a window of the file."""
    status = find_index(decoder, header, data, size, slot, True)
    if status != DONE:
        return status
    return decode_window(decoder.window, decoder.huffman, header, decoder.stream, data, wanted, picture)
