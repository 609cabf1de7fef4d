"""The JPEG decoder as the protocol sees it: its state, and its steps in order."""

from typing import Annotated

from pixfeed.decoders.jpeg.blocks import coefficient_destinations
from pixfeed.decoders.jpeg.header import JpegHeader, parse_header
from pixfeed.decoders.jpeg.huffman import Huffman, build_tables
from pixfeed.decoders.jpeg.index import adopt, record_size, write_stamp
from pixfeed.decoders.jpeg.scan import Scanner, scan
from pixfeed.decoders.jpeg.stream import Stream, unstuff
from pixfeed.decoders.jpeg.window import WindowDecoder, decode_window
from pixfeed.decoders.protocol import FIRST_SIDEWAYS, KEEPING_TRUNCATED, NativeDecoder
from pixfeed.decoders.records import (
    INDEX_HIT,
    INDEX_STALE,
    INDEX_WRITTEN,
    UNCHANGED_MODE,
    EncodedFile,
    ImageHeader,
    IndexSlot,
)
from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import checksum
from pixfeed.native.memory import Bytes, Pointer, Struct, address, copy
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, TRUNCATED, Picture, Region
from pixfeed.system.buffer import Buffer, reserve

_DESTINATIONS = coefficient_destinations().astype("uint16")
_DESTINATION_COUNT = len(_DESTINATIONS)


class JpegState(Struct):
    """One thread's memory for decoding JPEGs."""

    huffman: Huffman  # first, so that its tables are aligned
    stream: Stream
    scanner: Scanner
    window: WindowDecoder
    record: Buffer  # the seek index of a file that came without one
    checksum_scratch: Annotated[Bytes, 64]
    headers: Annotated[Pointer[JpegHeader], 1]  # of the file last parsed
    has_destinations: int  # whether `huffman.destination` has been filled


@routine
def read_jpeg_header(state: JpegState, file: EncodedFile, header: ImageHeader) -> int:
    """Parse the file up to its first scan. Returns DONE, NEEDS_MORE or FOREIGN."""
    status = parse_header(state.headers, file.data, file.size)
    if status != DONE:
        return status
    stored = state.headers[0]
    if not file.choices.applies_exif:
        stored.orientation = 1
    is_sideways = stored.orientation >= FIRST_SIDEWAYS
    header.height = stored.width if is_sideways else stored.height
    header.width = stored.height if is_sideways else stored.width
    header.orientation = stored.orientation
    header.channels = 1 if stored.component_count == 1 else 3
    if stored.component_count == 4 and file.choices.mode == UNCHANGED_MODE:
        header.channels = 4  # CMYK, which Pillow decodes
    if stored.decodable:
        header.index_size = record_size(stored)
    else:
        header.is_only_checked = True
    return DONE


@helper
def _fill_destinations(state: JpegState) -> None:
    """Give a new thread its copy of the fixed table that says where each coefficient is stored."""
    for position in range(_DESTINATION_COUNT):
        state.huffman.destination[position] = _DESTINATIONS[position]
    state.has_destinations = True


@helper
def _make_index(state: JpegState, slot: IndexSlot, file_checksum: int) -> int:
    """Scan the stream into `state.record`, and leave a copy in the slot if that has memory for one."""
    header = state.headers[0]
    if not reserve(state.record, record_size(header)):
        return NO_MEMORY
    record = state.record.data
    status = scan(state.scanner, state.huffman, header, state.stream, record)
    if status == DONE and address(slot.fresh) and slot.size == record_size(header):
        write_stamp(record, header, file_checksum, state.checksum_scratch)
        copy(slot.fresh, record, slot.size)
        slot.outcome = INDEX_WRITTEN
    return status


@routine
def find_index(state: JpegState, file: EncodedFile, slot: IndexSlot, decodes_on_cpu: int) -> int:
    """Get the bit stream, the Huffman tables and the seek index of the file whose header was last read.

    A file that comes with no sound index is scanned to its end, which is also what finds any damage.
    """
    header = state.headers[0]
    if not state.has_destinations:
        _fill_destinations(state)
    status = unstuff(state.stream, header, file.data, file.size)
    if status != DONE:
        return status

    file_checksum = 0
    if address(slot.known) or address(slot.fresh):
        file_checksum = checksum(file.data, file.size, state.checksum_scratch)
    has_index = False
    if address(slot.known):
        has_index = adopt(slot.known, slot.size, header, file_checksum, state.checksum_scratch)
        slot.outcome = INDEX_HIT if has_index else INDEX_STALE

    # The more bytes the CPU will decode with them, the more elaborate the tables that pay off.
    bytes_to_decode = file.size if decodes_on_cpu or not has_index else 0
    if not build_tables(state.huffman, header, file.data, bytes_to_decode):
        return FOREIGN
    if not has_index:
        status = _make_index(state, slot, file_checksum)
        if status == TRUNCATED and file.choices.keeps_truncated:
            return FOREIGN
        if status != DONE:
            return status
    state.window.blocks.record = slot.known if has_index else state.record.data
    return DONE if header.decodable else FOREIGN


@routine
def decode_jpeg(
    state: JpegState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    """Make `picture` hold the wanted region of the file. The pixels lie in the state, so `memory` is not used."""
    status = find_index(state, file, index, True)
    if status != DONE:
        return status
    return decode_window(state.window, state.huffman, state.headers[0], state.stream, file.data, wanted, picture)


JPEG = NativeDecoder(
    name="jpeg",
    signatures=(b"\xff\xd8",),
    state=JpegState,
    read_header=read_jpeg_header,
    decode=decode_jpeg,
    causes={TRUNCATED: f"the JPEG is truncated or damaged: its data ends before its last block; {KEEPING_TRUNCATED}"},
    nanoseconds_per_pixel=0,
    nanoseconds_per_used_pixel=4.5,
    is_on_gpu=True,
    is_slow_to_compile=True,
)
