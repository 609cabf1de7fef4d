"""Walk a PNG's chunks. A file with anything unusual, such as a tag that might turn it, is left to Pillow.

After the signature, each chunk has four bytes of length, four of name, its body, and four of CRC.
"""

from pixfeed.decoders.jpeg.exif import ABSENT, exif_orientation, xmp_orientation
from pixfeed.decoders.png.checksums import crc32
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, copy, find
from pixfeed.native.picture import BAD_CRC, DONE, FOREIGN, NEEDS_MORE

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_FIRST_CHUNK = len(SIGNATURE)
_NAME_OFFSET = 4
_BODY_OFFSET = 8
_CHUNK_OVERHEAD = 12  # all but the body

# Colour types.
GREY = 0
RGB = 2
PALETTE = 3
GREY_ALPHA = 4
RGB_ALPHA = 6

_IDAT = int.from_bytes(b"IDAT")
_IHDR = int.from_bytes(b"IHDR")
_PLTE = int.from_bytes(b"PLTE")
_IEND = int.from_bytes(b"IEND")
_TRANSPARENCY = int.from_bytes(b"tRNS")
_EXIF = int.from_bytes(b"eXIf")
_INTERNATIONAL_TEXT = int.from_bytes(b"iTXt")
_ANIMATION = int.from_bytes(b"acTL")
_ANCILLARY = 1 << 29  # this bit makes a name's first letter small, which means that the pixels do not depend on it

_IHDR_LENGTH = 13
_SECOND_CHUNK = _FIRST_CHUNK + _CHUNK_OVERHEAD + _IHDR_LENGTH
_SIDE_LIMIT = 1 << 24
_LONGEST_ROW = 1 << 20  # bytes; a whole band of rows gets memory, however few there are
_LONGEST_PALETTE = 3 * 256
_KEYWORD_BYTES = 24  # of a text chunk: enough to tell whether it holds EXIF or XMP
_PLAIN_XMP = "XML:com.adobe.xmp\0\0"  # the keyword, and the flag that says that the text is not compressed
_BEST_COMPRESSION = 1032  # the most that deflate can shrink anything by


class Png(Struct):
    """What a file's chunks say."""

    height: int
    width: int
    colour_type: int
    bands: int  # values in a pixel, which is one for a palette's index
    depth: int  # bits in a value
    pixel_bytes: int  # rounded up
    stride: int  # of the filtered rows, each of which starts with the type of its filter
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
    """Read the first chunk. Returns whether the image is sound, and not interlaced."""
    if big_endian(chunk) != _IHDR_LENGTH or big_endian(chunk + _NAME_OFFSET) != _IHDR:
        return False
    body = chunk + _BODY_OFFSET
    png.width = big_endian(body)
    png.height = big_endian(body + 4)
    depth = body[8]
    png.colour_type = body[9]
    png.bands = _bands_of(png.colour_type)
    png.depth = depth
    png.pixel_bytes = (png.bands * depth + 7) >> 3
    png.stride = 1 + ((png.width * png.bands * depth + 7) >> 3)
    is_shallow = (depth == 1 or depth == 2 or depth == 4) and png.bands == 1
    has_sound_depth = is_shallow or depth == 8 or (depth == 16 and png.colour_type != PALETTE)
    methods = body[10] | body[11] | body[12]  # of compressing, filtering and interlacing
    has_sound_size = min(png.width, png.height) > 0 and max(png.width, png.height) < _SIDE_LIMIT
    return has_sound_depth and methods == 0 and png.bands > 0 and has_sound_size and png.stride <= _LONGEST_ROW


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
    if name == _ANIMATION or name == _TRANSPARENCY or not (name & _ANCILLARY):
        return False
    keyword_length = min(length, _KEYWORD_BYTES)
    if name == _EXIF:
        return ABSENT <= exif_orientation(body, length) <= 1
    if name == _INTERNATIONAL_TEXT and find(body, keyword_length, _PLAIN_XMP) == 0:
        return ABSENT <= xmp_orientation(body, length) <= 1
    return bool(find(body, keyword_length, "exif\0") < 0 and find(body, keyword_length, "adobe.xmp") < 0)


@helper
def parse_chunks(png: Png, data: Bytes, size: int) -> int:
    """Fill `png` from the first `size` bytes of a file. Returns DONE, NEEDS_MORE or FOREIGN."""
    if size < _SECOND_CHUNK or not _read_ihdr(png, data + _FIRST_CHUNK):
        return FOREIGN
    png.palette_size = 0
    png.alpha_count = 0
    png.compressed_size = 0
    at = _SECOND_CHUNK
    name = _IHDR
    while name != _IEND:
        if at + _CHUNK_OVERHEAD > size:
            return NEEDS_MORE
        length = big_endian(data + at)
        if at + _CHUNK_OVERHEAD + length > size:
            return NEEDS_MORE
        previous_name = name
        name = big_endian(data + (at + _NAME_OFFSET))
        if name == _IDAT and (previous_name == _IDAT or png.compressed_size == 0):
            png.compressed_size += length
        elif name == _PLTE and _is_first_palette(png, length):
            png.palette_at = at + _BODY_OFFSET
            png.palette_size = length // 3
        elif name == _TRANSPARENCY and _are_first_alphas(png, length):
            png.alphas_at = at + _BODY_OFFSET
            png.alpha_count = length
        elif name != _IEND and not _can_be_skipped(name, data + (at + _BODY_OFFSET), length):
            return FOREIGN
        at += _CHUNK_OVERHEAD + length
    png.end = at
    # A file that declares more pixels than its bytes could hold is not given the memory for them.
    return DONE if png.height * png.stride <= _BEST_COMPRESSION * png.compressed_size else FOREIGN


@routine
def check_crcs(png: Png, data: Bytes, scratch: Bytes) -> int:
    """Check the chunks that were parsed. Returns DONE or BAD_CRC, or FOREIGN if the pixels do not need the bad one.

    `scratch` must be what `crc32` needs for the whole file.
    """
    at = _FIRST_CHUNK
    while at < png.end:
        length = big_endian(data + at)
        name = data + (at + _NAME_OFFSET)
        checked_size = _BODY_OFFSET - _NAME_OFFSET + length
        if crc32(name, checked_size, scratch) != big_endian(name + checked_size):
            return FOREIGN if big_endian(name) & _ANCILLARY else BAD_CRC
        at += _CHUNK_OVERHEAD + length
    return DONE


@routine
def gather_stream(png: Png, data: Bytes, out: Bytes, first: int, end: int) -> int:
    """Copy the bytes from `first` up to `end` of the stream that the IDAT chunks' bodies make together."""
    at = _FIRST_CHUNK
    passed = 0  # of the stream
    while at < png.end and passed < end:
        length = big_endian(data + at)
        if big_endian(data + (at + _NAME_OFFSET)) == _IDAT:
            start = max(first, passed)
            count = min(end, passed + length) - start
            if count > 0:
                copy(out + (start - first), data + (at + _BODY_OFFSET + start - passed), count)
            passed += length
        at += _CHUNK_OVERHEAD + length
    return 0
