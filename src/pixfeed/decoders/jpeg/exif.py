"""Find an image's orientation (1 to 8) in its EXIF or XMP metadata, as Pillow would.

EXIF is a small TIFF file: a byte order, the number 42, and the offset of a directory. The directory is a count and then
entries of twelve bytes: a tag, a type, a number of values, and the value itself if it fits in four bytes.
"""

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, find

ABSENT = -1  # the metadata does not give an orientation
UNCLEAR = -2  # it is malformed, so only Pillow can say what Pillow makes of it

_BIG_ENDIAN = ord("M")
_LITTLE_ENDIAN = ord("I")
_TIFF_MAGIC = 42
_ENTRY_BYTES = 12
_ORIENTATION_TAG = 0x0112
_TYPE_UINT16 = 3

_XMP_NAME = "tiff:Orientation"
_XMP_NAME_LENGTH = len(_XMP_NAME)
_EQUALS = ord("=")
_QUOTE = ord('"')
_END_OF_TAG = ord(">")
_DIGIT_ZERO = ord("0")


@helper
def _read_uint16(data: Bytes, is_big_endian: int) -> int:
    """`is_big_endian` is 1 or 0, which is also where the low byte is."""
    return int((data[1 - is_big_endian] << 8) | data[is_big_endian])


@helper
def _read_uint32(data: Bytes, is_big_endian: int) -> int:
    high = _read_uint16(data + (2 - 2 * is_big_endian), is_big_endian)
    low = _read_uint16(data + 2 * is_big_endian, is_big_endian)
    return (high << 16) | low


@routine
def exif_orientation(tiff: Bytes, length: int) -> int:
    """The orientation in the `length` bytes of an EXIF segment's TIFF structure, or ABSENT or UNCLEAR."""
    if length < 8 or tiff[0] != tiff[1] or (tiff[0] != _BIG_ENDIAN and tiff[0] != _LITTLE_ENDIAN):
        return UNCLEAR
    is_big_endian = int(tiff[0] == _BIG_ENDIAN)
    directory = _read_uint32(tiff + 4, is_big_endian)
    if _read_uint16(tiff + 2, is_big_endian) != _TIFF_MAGIC or directory + 2 > length:
        return UNCLEAR
    entry_count = _read_uint16(tiff + directory, is_big_endian)
    if directory + 2 + _ENTRY_BYTES * entry_count > length:
        return UNCLEAR
    orientation = ABSENT
    for number in range(entry_count):
        entry = tiff + (directory + 2 + _ENTRY_BYTES * number)
        if _read_uint16(entry, is_big_endian) == _ORIENTATION_TAG:
            if _read_uint16(entry + 2, is_big_endian) != _TYPE_UINT16 or _read_uint32(entry + 4, is_big_endian) != 1:
                return UNCLEAR
            orientation = _read_uint16(entry + 8, is_big_endian)
    return orientation


@routine
def xmp_orientation(text: Bytes, length: int) -> int:
    """The digit in `tiff:Orientation="6"` or `<tiff:Orientation>6`, or ABSENT or UNCLEAR."""
    offset = find(text, length, _XMP_NAME)
    if offset < 0:
        return ABSENT
    offset += _XMP_NAME_LENGTH
    if offset + 3 > length:
        return UNCLEAR
    if text[offset] == _EQUALS and text[offset + 1] == _QUOTE:
        offset += 1
    elif text[offset] != _END_OF_TAG:
        return UNCLEAR
    digit = text[offset + 1] - _DIGIT_ZERO
    return digit if 0 <= digit <= 9 else UNCLEAR
