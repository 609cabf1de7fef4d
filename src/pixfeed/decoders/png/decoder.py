"""The PNG decoder: inflate the whole file, unfilter as much of it as is needed, and give that part's own values."""

from typing import Annotated

from pixfeed.decoders.png.chunks import (
    ANCILLARY,
    BODY_OFFSET,
    CHUNK_OVERHEAD,
    FIRST_CHUNK,
    IDAT,
    NAME_OFFSET,
    PALETTE,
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
from pixfeed.native.vector import load, shuffler, store
from pixfeed.system.buffer import Buffer, reserve

_STREAM_BYTES = ZStream.dtype.itemsize
_ZLIB_LIMIT = 1 << 32  # bytes that it can be asked for at once

_swap_bytes = shuffler([at ^ 1 for at in range(VECTOR_BYTES)])


class PngState(Struct):
    """One thread's memory for decoding PNGs."""

    png: Png  # the file last parsed
    streams: Annotated[Pointer[ZStream], 1]


@helper
def _looks_up_colours(png: Png, file: EncodedFile) -> bool:
    return png.colour_type == PALETTE and not file.choices.keeps_indices


@helper
def _channels_given(png: Png, file: EncodedFile) -> int:
    if _looks_up_colours(png, file):
        return 4 if png.alpha_count else 3
    return png.bands


@routine
def read_png_header(state: PngState, file: EncodedFile, header: ImageHeader) -> int:
    """Walk all the chunks, since tags may follow the pixels. Returns DONE, NEEDS_MORE or FOREIGN."""
    status = parse_chunks(state.png, file.data, file.size)
    header.height = state.png.height
    header.width = state.png.width
    header.channels = _channels_given(state.png, file)
    header.has_alpha = header.channels == 2 or header.channels == 4
    header.value_type = state.png.value_bytes - 1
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
def _look_up_colours(png: Png, data: Bytes, out: Bytes, row: Bytes, left: int, right: int) -> int:
    """Look some columns up in the palette. Returns False if a pixel is beyond it."""
    palette = data + png.palette_at
    palette_size = png.palette_size
    alphas = data + png.alphas_at
    alpha_count = png.alpha_count
    channels = 4 if alpha_count else 3
    for x in range(left, right):
        index = row[x]
        if index >= palette_size:
            return False
        pixel = out + channels * x
        red = palette[3 * index]
        green = palette[3 * index + 1]
        blue = palette[3 * index + 2]
        pixel[0] = red
        pixel[1] = green
        pixel[2] = blue
        if alpha_count:
            pixel[3] = alphas[index] if index < alpha_count else 255
    return True


@helper
def _to_native_words(out: Bytes, row: Bytes, first: int, end: int) -> None:
    """Copy some bytes of big-endian words. It may read and write a vector more."""
    for at in range(first, end, VECTOR_BYTES):
        store(out + at, _swap_bytes(load(row + at, VECTOR_BYTES)))


@helper
def _describe(picture: Picture, data: Bytes, row_pitch: int, channels: int) -> None:
    """Make `picture` interleaved."""
    picture.data = data
    picture.channels = channels
    picture.row_pitch = row_pitch
    picture.pixel_pitch = channels
    picture.plane_pitch = 1
    picture.transposed = False


@routine
def decode_png(
    state: PngState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    """Make `picture` hold the wanted region. A filter needs every pixel above and to the left, and no others."""
    png = state.png
    stride = 1 + png.width * png.pixel_bytes  # a filtered row starts with the type of its filter
    channels = _channels_given(png, file)
    looks_up_colours = _looks_up_colours(png, file)
    is_deep = png.value_bytes == 2

    # The memory holds the rows' final form if that is another, a row of zeros, and then the rows. Each row is
    # unfiltered to a place one vector earlier, so that whole vectors overwrite nothing that is still unread.
    final_pitch = channels * wanted.right
    final_stride = final_pitch * png.value_bytes
    final_size = wanted.bottom * final_stride + VECTOR_BYTES if looks_up_colours or is_deep else 0
    if not reserve(memory, final_size + (1 + png.height) * stride + 2 * VECTOR_BYTES):
        return NO_MEMORY
    final = memory.data
    clear(final + final_size, stride)
    plain = final + (final_size + stride)
    filtered = plain + VECTOR_BYTES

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
        if y >= wanted.top:
            out = final + y * final_stride
            if is_deep:
                _to_native_words(out, row, wanted.left * png.pixel_bytes, final_stride)
            elif looks_up_colours and not _look_up_colours(png, file.data, out, row, wanted.left, wanted.right):
                return FOREIGN

    if final_size:
        _describe(picture, final, final_pitch, channels)
    else:
        _describe(picture, plain, stride, channels)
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
