"""The PNG decoder: inflate the whole file, unfilter as much of it as is needed, and make that RGB. Alpha is dropped."""

from typing import Annotated

from pixfeed.decoders.png.chunks import (
    ANCILLARY,
    BODY_OFFSET,
    CHUNK_OVERHEAD,
    FIRST_CHUNK,
    GREY,
    GREY_ALPHA,
    IDAT,
    NAME_OFFSET,
    PALETTE,
    RGB,
    SIGNATURE,
    Png,
    big_endian,
    parse_chunks,
)
from pixfeed.decoders.png.filters import LAST_FILTER, VECTOR_BYTES, unfilter
from pixfeed.decoders.png.zlib import (
    HAS_ZLIB,
    STREAM_END,
    VERSION,
    ZStream,
    begin_inflating,
    crc32,
    end_inflating,
    inflate,
)
from pixfeed.decoders.protocol import NativeDecoder
from pixfeed.decoders.records import EncodedFile, ImageHeader, IndexSlot
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, clear, local_words
from pixfeed.native.picture import BAD_CRC, DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.system.buffer import Buffer, reserve

_STREAM_BYTES = ZStream.dtype.itemsize
_ZLIB_LIMIT = 1 << 32  # bytes that it can be asked for at once


class PngState(Struct):
    """One thread's memory for decoding PNGs."""

    png: Png  # the file last parsed
    streams: Annotated[Pointer[ZStream], 1]


@routine
def read_png_header(state: PngState, file: EncodedFile, header: ImageHeader) -> int:
    """Walk all the chunks, since tags may follow the pixels. Returns DONE, NEEDS_MORE or FOREIGN."""
    status = parse_chunks(state.png, file.data, file.size)
    header.height = state.png.height
    header.width = state.png.width
    return status


@routine
def _inflate_rows(state: PngState, data: Bytes, out: Bytes, size: int) -> int:
    """Check every chunk's CRC, and inflate the IDAT chunks, which must come to exactly `size` bytes."""
    clear(state.streams, 1)
    stream = state.streams[0]
    stream.next_out = out
    stream.avail_out = size
    version = local_words()
    version[0] = VERSION
    if size >= _ZLIB_LIMIT or begin_inflating(stream, version, _STREAM_BYTES):
        return FOREIGN
    at = FIRST_CHUNK
    status = DONE
    has_ended = False
    while at < state.png.end and status == DONE:
        chunk = data + at
        length = big_endian(chunk)
        name = big_endian(chunk + NAME_OFFSET)
        body = chunk + BODY_OFFSET
        if crc32(0, chunk + NAME_OFFSET, BODY_OFFSET - NAME_OFFSET + length) != big_endian(body + length):
            status = FOREIGN if name & ANCILLARY else BAD_CRC
        elif name == IDAT:
            stream.next_in = body
            stream.avail_in = length
            has_ended |= inflate(stream, 0) == STREAM_END
        at += CHUNK_OVERHEAD + length
    if status == DONE and not (has_ended and stream.total_out == size):
        status = FOREIGN
    end_inflating(stream)
    return status


@routine
def _row_to_rgb(png: Png, data: Bytes, out: Bytes, row: Bytes, left: int, right: int) -> int:
    """Look some columns up in the palette, or drop their alpha. Returns False if a pixel is beyond the palette."""
    pixel_bytes = png.pixel_bytes
    has_palette = png.colour_type == PALETTE
    palette = data + png.palette_at
    palette_size = png.palette_size
    channel_step = 0 if png.colour_type == GREY_ALPHA else 1
    for x in range(left, right):
        if has_palette and row[x] >= palette_size:
            return False
        colour = palette + 3 * row[x] if has_palette else row + pixel_bytes * x
        red = colour[0]
        green = colour[channel_step]
        blue = colour[2 * channel_step]
        out[3 * x] = red
        out[3 * x + 1] = green
        out[3 * x + 2] = blue
    return True


@helper
def _describe(picture: Picture, data: Bytes, row_pitch: int, is_grey: bool) -> None:
    """Make `picture` interleaved RGB, or else one grey plane that stands for all three."""
    picture.data = data
    picture.channels = 3
    picture.row_pitch = row_pitch
    picture.pixel_pitch = 1 if is_grey else 3
    picture.plane_pitch = 0 if is_grey else 1
    picture.transposed = False


@routine
def decode_png(
    state: PngState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    """Make `picture` hold the wanted region. A filter needs every pixel above and to the left, and no others."""
    png = state.png
    stride = 1 + png.width * png.pixel_bytes  # a filtered row starts with the type of its filter
    needs_converting = png.colour_type != RGB and png.colour_type != GREY

    # The memory holds a row of zeros, then the rows, and then their RGB form if that is another. Each row is unfiltered
    # to a place one vector earlier, so that whole vectors overwrite nothing that is still unread.
    rows_end = (1 + png.height) * stride + 2 * VECTOR_BYTES
    rgb_pitch = 3 * wanted.right
    rgb_size = wanted.bottom * rgb_pitch if needs_converting else 0
    if not reserve(memory, rows_end + rgb_size):
        return NO_MEMORY
    clear(memory.data, stride)
    plain = memory.data + stride
    filtered = plain + VECTOR_BYTES
    rgb = memory.data + rows_end

    status = _inflate_rows(state, file.data, filtered, png.height * stride)
    if status != DONE:
        return status
    for y in range(png.height):
        if filtered[y * stride] > LAST_FILTER:
            return FOREIGN
    for y in range(wanted.bottom):
        row = plain + y * stride
        above = plain + (y - 1) * stride
        filtered_row = filtered + y * stride
        unfilter(row, above, filtered_row + 1, filtered_row[0], wanted.right * png.pixel_bytes, png.pixel_bytes)
        if needs_converting and y >= wanted.top:
            is_in_palette = _row_to_rgb(png, file.data, rgb + y * rgb_pitch, row, wanted.left, wanted.right)
            if not is_in_palette:
                return FOREIGN

    if needs_converting:
        _describe(picture, rgb, rgb_pitch, False)
    else:
        _describe(picture, plain, stride, png.colour_type == GREY)
    return DONE


PNG = NativeDecoder(
    name="png",
    signatures=(SIGNATURE,),
    state=PngState,
    read_header=read_png_header,
    decode=decode_png,
    causes={BAD_CRC: "the PNG is damaged: a chunk does not match its checksum"},
    nanoseconds_per_pixel=8,
    nanoseconds_per_used_pixel=3,
    is_installed=HAS_ZLIB,
    header_spans_file=True,
)
