"""Plain WebP files, without the GIL, by the libwebp that Pillow is linked with.

A plain file is one chunk of pixels. One with more, such as tags or frames, is left to Pillow.
"""

from pixfeed.native.compiler import helper
from pixfeed.native.instruction import I64
from pixfeed.native.memory import Bytes, Struct
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture
from pixfeed.system.buffer import Buffer, reserve
from pixfeed.system.libc import external
from pixfeed.system.libraries import borrow

IS_THERE = borrow("PIL._webp", "WebPDecodeRGBInto")
_decode_into = external("PIL._webp.WebPDecodeRGBInto", I64)
_RIFF, _WEBP, _LOSSY, _LOSSLESS = (int.from_bytes(name, "little") for name in (b"RIFF", b"WEBP", b"VP8 ", b"VP8L"))
_BODY, _SIDE = 20, 0x3FFF


class WebpDecoder(Struct):
    height: int
    width: int
    end: int  # of the chunk


@helper
def _word(at: Bytes) -> int:
    return int(at[0] | at[1] << 8 | at[2] << 16 | at[3] << 24)


@helper
def is_webp(data: Bytes, size: int) -> bool:
    return size >= _BODY + 10 and _word(data) == _RIFF and _word(data + 8) == _WEBP


@helper
def parse_webp(webp: WebpDecoder, data: Bytes, file_size: int) -> int:
    """From the start of a file that `is_webp`. Returns DONE or FOREIGN."""
    name, body, webp.end = _word(data + 12), data + _BODY, _BODY + (_word(data + 16) + 1 & -2)
    if name == _LOSSY and _word(body + 2) >> 8 == 0x2A019D:
        webp.width, webp.height = _word(body + 6) & _SIDE, _word(body + 6) >> 16 & _SIDE
    elif name == _LOSSLESS and body[0] == 0x2F:
        webp.width, webp.height = (_word(body + 1) & _SIDE) + 1, (_word(body + 1) >> 14 & _SIDE) + 1
    else:
        return FOREIGN
    return DONE if webp.width * webp.height and webp.end == 8 + _word(data + 4) and webp.end <= file_size else FOREIGN


@helper
def decode_webp(webp: WebpDecoder, data: Bytes, size: int, memory: Buffer, picture: Picture) -> int:
    """Make `picture` hold the file that `webp` was parsed from. Alpha is dropped."""
    pitch = 3 * webp.width
    if not reserve(memory, webp.height * pitch):
        return NO_MEMORY
    if not _decode_into(data, min(size, webp.end), memory.data, webp.height * pitch, pitch):
        return FOREIGN
    picture.data, picture.channels, picture.transposed = memory.data, 3, False
    picture.row_pitch, picture.pixel_pitch, picture.plane_pitch = pitch, 3, 1
    return DONE
