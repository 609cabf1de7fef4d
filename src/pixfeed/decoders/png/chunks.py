"""Walk a PNG's chunks. A file with anything unusual, such as a tag that might turn it, is left to Pillow."""

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, find
from pixfeed.native.picture import DONE, FOREIGN, NEEDS_MORE

FIRST_CHUNK, FRAME = 8, 12  # a chunk has its length, its name, its data and its CRC
GREY, RGB, PALETTE = 0, 2, 3  # colour types; 4 and 6 are the first two with alpha
IDAT = int.from_bytes(b"IDAT")
_IHDR, _PLTE, _IEND, _EXIF, _ANIMATION = map(int.from_bytes, (b"IHDR", b"PLTE", b"IEND", b"eXIf", b"acTL"))
_ANCILLARY = 1 << 29


class Png(Struct):
    height: int
    width: int
    colour: int
    pixel_bytes: int
    palette: int  # its offset in the file
    palette_size: int
    end: int  # of the last chunk
    packed_size: int  # of all the IDAT chunks' data


@helper
def word(at: Bytes) -> int:
    return int(at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3])


@helper
def is_png(data: Bytes, size: int) -> bool:
    return size >= 33 and word(data) == 0x89504E47 and word(data + 4) == 0x0D0A1A0A


@routine
def parse_png(png: Png, data: Bytes, size: int) -> int:
    """From the first `size` bytes of a file that `is_png`. Returns DONE, NEEDS_MORE or FOREIGN."""
    png.width, png.height, png.colour = word(data + 16), word(data + 20), data[25]
    png.pixel_bytes = 0x4021301 >> 4 * min(png.colour, 7) & 15  # a hexadecimal digit for each colour type
    is_plain = (
        word(data + 8) == 13 and word(data + 12) == _IHDR and data[24] == 8 and data[26] | data[27] | data[28] == 0
    )
    if not (is_plain and png.pixel_bytes and min(png.width, png.height) > 0 and max(png.width, png.height) < 1 << 24):
        return FOREIGN
    at, name, png.palette_size, png.packed_size = FIRST_CHUNK + FRAME + 13, _IHDR, 0, 0
    while name != _IEND:
        if at + FRAME > size or at + FRAME + word(data + at) > size:
            return NEEDS_MORE
        length, body, before, name = word(data + at), data + (at + 8), name, word(data + (at + 4))
        if name == IDAT and (before == IDAT or png.packed_size == 0):
            png.packed_size += length
        elif name == _PLTE and png.palette_size == png.packed_size == 0 and length % 3 == 0 and length <= 768:
            png.palette, png.palette_size = at + 8, length // 3
        elif name != _IEND:
            has_tags = max(find(body, min(length, 24), "exif"), find(body, min(length, 24), "adobe.xmp")) >= 0
            if has_tags or name == _EXIF or name == _ANIMATION or not name & _ANCILLARY:
                return FOREIGN
        at += FRAME + length
    png.end = at
    # Deflate cannot shrink more than 1,032 times, so a file that declares more is not given the memory.
    return DONE if png.height * png.width * png.pixel_bytes <= 1032 * png.packed_size else FOREIGN
