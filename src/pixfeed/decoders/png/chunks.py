"""Walk a PNG's chunks. A file with anything unusual, such as a tag that might turn it, is left to Pillow.

After the signature, each chunk has four bytes of length, four of name, its body, and four of CRC.
"""

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, Struct, find
from pixfeed.native.picture import DONE, FOREIGN, NEEDS_MORE

SIGNATURE = b"\x89PNG\r\n\x1a\n"
FIRST_CHUNK = len(SIGNATURE)
NAME_OFFSET = 4
BODY_OFFSET = 8
CHUNK_OVERHEAD = 12  # all but the body

# Colour types.
GREY = 0
RGB = 2
PALETTE = 3
GREY_ALPHA = 4
RGB_ALPHA = 6

IDAT = int.from_bytes(b"IDAT")
_IHDR = int.from_bytes(b"IHDR")
_PLTE = int.from_bytes(b"PLTE")
_IEND = int.from_bytes(b"IEND")
_TRANSPARENCY = int.from_bytes(b"tRNS")
_EXIF = int.from_bytes(b"eXIf")
_ANIMATION = int.from_bytes(b"acTL")
ANCILLARY = 1 << 29  # this bit of a name makes its first letter small, which means that the pixels do not depend on it

_IHDR_LENGTH = 13
_SECOND_CHUNK = FIRST_CHUNK + CHUNK_OVERHEAD + _IHDR_LENGTH
_SIDE_LIMIT = 1 << 24
_LONGEST_PALETTE = 3 * 256
_KEYWORD_BYTES = 24  # of a text chunk: enough to tell whether it holds EXIF or XMP
_BEST_COMPRESSION = 1032  # the most that deflate can shrink anything by


class Png(Struct):
    """What a file's chunks say."""

    height: int
    width: int
    colour_type: int
    bands: int  # values in a pixel, which is one for a palette's index
    value_bytes: int
    pixel_bytes: int
    palette_at: int  # an offset in the file
    palette_size: int  # in colours
    alphas_at: int  # the offset of the opacities of the palette's first colours
    alpha_count: int
    end: int  # of the last chunk
    compressed_size: int  # of all the IDAT chunks' bodies


@helper
def big_endian(at: Bytes) -> int:
    """The 32-bit number at this address."""
    return int((at[0] << 24) | (at[1] << 16) | (at[2] << 8) | at[3])


@helper
def _bands_of(colour_type: int) -> int:
    """The values in a pixel of this type, or 0 if there is no such type."""
    if colour_type == GREY or colour_type == PALETTE:
        return 1
    if colour_type == GREY_ALPHA:
        return 2
    if colour_type == RGB:
        return 3
    if colour_type == RGB_ALPHA:
        return 4
    return 0


@helper
def _read_ihdr(png: Png, chunk: Bytes) -> bool:
    """Read the first chunk. Returns whether the image is plain: 8 or 16 bits deep, and not interlaced."""
    if big_endian(chunk) != _IHDR_LENGTH or big_endian(chunk + NAME_OFFSET) != _IHDR:
        return False
    body = chunk + BODY_OFFSET
    png.width = big_endian(body)
    png.height = big_endian(body + 4)
    depth = body[8]
    png.colour_type = body[9]
    png.bands = _bands_of(png.colour_type)
    png.value_bytes = depth // 8
    png.pixel_bytes = png.bands * png.value_bytes
    has_plain_depth = depth == 8 or (depth == 16 and png.colour_type != PALETTE)
    methods = body[10] | body[11] | body[12]  # of compressing, filtering and interlacing
    has_sound_size = min(png.width, png.height) > 0 and max(png.width, png.height) < _SIDE_LIMIT
    return has_plain_depth and methods == 0 and png.pixel_bytes > 0 and has_sound_size


@helper
def _is_first_palette(png: Png, length: int) -> bool:
    """Whether a palette of this length is sound, and comes before any other palette and before the pixels."""
    is_first = png.palette_size == 0 and png.compressed_size == 0
    return is_first and length % 3 == 0 and length <= _LONGEST_PALETTE


@helper
def _are_first_alphas(png: Png, length: int) -> bool:
    """The same for the opacities of its colours. In files with no palette, that chunk names one clear colour."""
    is_first = png.alpha_count == 0 and png.compressed_size == 0
    return is_first and png.colour_type == PALETTE and 0 < length <= png.palette_size


@helper
def _can_be_skipped(name: int, body: Bytes, length: int) -> bool:
    """Whether a chunk surely changes nothing in the pixels that Pillow would give."""
    if name == _EXIF or name == _ANIMATION or name == _TRANSPARENCY or not (name & ANCILLARY):
        return False
    keyword_length = min(length, _KEYWORD_BYTES)
    return bool(find(body, keyword_length, "exif") < 0 and find(body, keyword_length, "adobe.xmp") < 0)


@helper
def parse_chunks(png: Png, data: Bytes, size: int) -> int:
    """Fill `png` from the first `size` bytes of a file. Returns DONE, NEEDS_MORE or FOREIGN."""
    if size < _SECOND_CHUNK or not _read_ihdr(png, data + FIRST_CHUNK):
        return FOREIGN
    png.palette_size = 0
    png.alpha_count = 0
    png.compressed_size = 0
    at = _SECOND_CHUNK
    name = _IHDR
    while name != _IEND:
        if at + CHUNK_OVERHEAD > size:
            return NEEDS_MORE
        length = big_endian(data + at)
        if at + CHUNK_OVERHEAD + length > size:
            return NEEDS_MORE
        previous_name = name
        name = big_endian(data + (at + NAME_OFFSET))
        if name == IDAT and (previous_name == IDAT or png.compressed_size == 0):
            png.compressed_size += length
        elif name == _PLTE and _is_first_palette(png, length):
            png.palette_at = at + BODY_OFFSET
            png.palette_size = length // 3
        elif name == _TRANSPARENCY and _are_first_alphas(png, length):
            png.alphas_at = at + BODY_OFFSET
            png.alpha_count = length
        elif name != _IEND and not _can_be_skipped(name, data + (at + BODY_OFFSET), length):
            return FOREIGN
        at += CHUNK_OVERHEAD + length
    png.end = at
    # A file that declares more pixels than its bytes could hold is not given the memory for them.
    return DONE if png.height * png.width * png.pixel_bytes <= _BEST_COMPRESSION * png.compressed_size else FOREIGN
