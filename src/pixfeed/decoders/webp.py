"""Decode plain WebP files without the GIL, by the libwebp that Pillow is linked with.

A plain file is one chunk of pixels. One with more, such as tags or frames, is left to Pillow.
"""

import numpy as np

from pixfeed.decoders.protocol import NativeDecoder
from pixfeed.decoders.records import EncodedFile, ImageHeader, IndexSlot
from pixfeed.native.compiler import helper, routine
from pixfeed.native.instruction import I64
from pixfeed.native.memory import Bytes, Struct, cast
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region, set_interleaved
from pixfeed.system.buffer import Buffer, reserve
from pixfeed.system.libc import external
from pixfeed.system.libraries import borrow

_HAS_LIBWEBP = borrow("PIL._webp", "WebPDecodeRGBInto", "WebPDecodeRGBAInto")
_decode_rgb = external("PIL._webp.WebPDecodeRGBInto", I64)
_decode_rgba = external("PIL._webp.WebPDecodeRGBAInto", I64)

# Offsets in the file. It starts with "RIFF", its length after that field, and "WEBP"; then comes the first chunk.
_RIFF_LENGTH = 4
_RIFF_BODY = 8
_CHUNK_NAME = 12
_CHUNK_LENGTH = 16
_CHUNK_BODY = 20
_HEADER_BYTES = _CHUNK_BODY + 10

_LOSSY = int.from_bytes(b"VP8 ", "little")
_LOSSY_START_CODE = 0x2A019D
_LOSSLESS = int.from_bytes(b"VP8L", "little")
_LOSSLESS_START_CODE = 0x2F
_SIDE_BITS = 14
_SIDE_MASK = (1 << _SIDE_BITS) - 1


class WebpState(Struct):
    """What the header of the file last parsed says."""

    height: int
    width: int
    channels: int
    end: int  # of the chunk of pixels


@helper
def _little_endian(at: Bytes) -> int:
    """The 32-bit number at this address."""
    return int(cast(at, np.uint32)[0])


@routine
def read_webp_header(state: WebpState, file: EncodedFile, header: ImageHeader) -> int:
    """Read the size from the start of the first chunk, which must be the only one. Returns DONE or FOREIGN."""
    if file.size < _HEADER_BYTES:
        return FOREIGN
    name = _little_endian(file.data + _CHUNK_NAME)
    body = file.data + _CHUNK_BODY
    state.channels = 3
    if name == _LOSSY and (_little_endian(body + 2) >> 8) == _LOSSY_START_CODE:
        sides = _little_endian(body + 6)
        state.width = sides & _SIDE_MASK
        state.height = (sides >> 16) & _SIDE_MASK
    elif name == _LOSSLESS and body[0] == _LOSSLESS_START_CODE:
        sides = _little_endian(body + 1)
        state.width = (sides & _SIDE_MASK) + 1
        state.height = ((sides >> _SIDE_BITS) & _SIDE_MASK) + 1
        state.channels += (sides >> (2 * _SIDE_BITS)) & 1  # the bit that says whether alpha is used
    else:
        return FOREIGN
    padded_length = (_little_endian(file.data + _CHUNK_LENGTH) + 1) & -2  # chunks end at even offsets
    state.end = _CHUNK_BODY + padded_length
    is_only_chunk = state.end == _RIFF_BODY + _little_endian(file.data + _RIFF_LENGTH)
    if state.width == 0 or state.height == 0 or not is_only_chunk or state.end > file.length:
        return FOREIGN
    header.height = state.height
    header.width = state.width
    header.channels = state.channels
    header.has_alpha = state.channels == 4
    return DONE


@routine
def decode_webp(
    state: WebpState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    """Make `picture` hold the whole image, whichever region is wanted."""
    pitch = state.channels * state.width
    size = state.height * pitch
    if not reserve(memory, size):
        return NO_MEMORY
    if state.channels == 4:
        is_decoded = _decode_rgba(file.data, min(file.size, state.end), memory.data, size, pitch)
    else:
        is_decoded = _decode_rgb(file.data, min(file.size, state.end), memory.data, size, pitch)
    if not is_decoded:
        return FOREIGN
    set_interleaved(picture, memory.data, pitch, state.channels)
    return DONE


WEBP = NativeDecoder(
    name="webp",
    signatures=(b"RIFF????WEBP",),
    state=WebpState,
    read_header=read_webp_header,
    decode=decode_webp,
    nanoseconds_per_pixel=12,
    nanoseconds_per_used_pixel=0.5,
    is_installed=_HAS_LIBWEBP,
)
