"""The PNG decoder as the protocol sees it: its state, and its steps in order."""

from pixfeed.decoders.png.chunks import SIGNATURE, Png, parse_chunks
from pixfeed.decoders.png.index import adopt, begin_record, finish_record, record_room
from pixfeed.decoders.png.rows import Rows, scan_rows, seek_rows
from pixfeed.decoders.png.values import Values, channels_given, make_values
from pixfeed.decoders.protocol import NativeDecoder
from pixfeed.decoders.records import INDEX_HIT, INDEX_STALE, INDEX_WRITTEN, EncodedFile, ImageHeader, IndexSlot
from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import checksum
from pixfeed.native.memory import Struct, address
from pixfeed.native.picture import BAD_CRC, DONE, Picture, Region, set_interleaved
from pixfeed.system.buffer import Buffer


class PngState(Struct):
    """One thread's memory for decoding PNGs."""

    rows: Rows
    values: Values
    png: Png  # the file last parsed


@routine
def read_png_header(state: PngState, file: EncodedFile, header: ImageHeader) -> int:
    """Walk all the chunks, since tags may follow the pixels. Returns DONE, NEEDS_MORE or FOREIGN."""
    png = state.png
    status = parse_chunks(png, file.data, file.size)
    if status != DONE:
        return status
    header.height = png.height
    header.width = png.width
    header.channels = channels_given(png, file)
    header.has_alpha = header.channels == 2 or header.channels == 4
    header.value_type = png.depth == 16
    header.index_size = record_room(png, file.size)
    return DONE


@helper
def _make_rows(rows: Rows, png: Png, file: EncodedFile, slot: IndexSlot, wanted: Region, memory: Buffer) -> int:
    """Use the slot's record if it is this file's. Otherwise scan the file, and leave one if the slot has the memory."""
    index = rows.index
    file_checksum = 0
    if address(slot.known) or address(slot.fresh):
        file_checksum = checksum(file.data, file.size, index.checksum_scratch)
    if address(slot.known):
        if adopt(index, slot.known, slot.size, file_checksum):
            slot.outcome = INDEX_HIT
            return seek_rows(rows, png, file.data, wanted, memory)
        slot.outcome = INDEX_STALE

    rows.is_indexing = begin_record(index, slot.fresh, slot.size)
    status = scan_rows(rows, png, file.data, wanted, memory)
    if status == DONE and rows.is_indexing:
        finish_record(index, rows.inflater, file_checksum)
        slot.size = index.size
        slot.outcome = INDEX_WRITTEN
    return status


@routine
def decode_png(
    state: PngState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    """Make `picture` hold the wanted region."""
    status = _make_rows(state.rows, state.png, file, index, wanted, memory)
    if status != DONE:
        return status
    set_interleaved(picture, state.rows.plain, state.rows.stride, state.png.bands)
    return make_values(state.values, state.png, file, picture, wanted)


PNG = NativeDecoder(
    name="png",
    signatures=(SIGNATURE,),
    state=PngState,
    read_header=read_png_header,
    decode=decode_png,
    causes={BAD_CRC: "the PNG is damaged: a chunk does not match its checksum"},
    nanoseconds_per_pixel=2,
    nanoseconds_per_used_pixel=2,
    header_spans_file=True,
    is_slow_to_compile=True,
)
