"""Find the orientation tag, as Pillow would."""

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, find

ABSENT = -1
UNCLEAR = -2

_ORIENTATION_TAG, _SHORT = 0x0112, 3


@helper
def _short(at: Bytes, big_endian: int) -> int:
    return int(at[1 - big_endian] << 8 | at[big_endian])


@helper
def _long(at: Bytes, big_endian: int) -> int:
    return _short(at + (2 - 2 * big_endian), big_endian) << 16 | _short(at + 2 * big_endian, big_endian)


@routine
def exif_orientation(tiff: Bytes, length: int) -> int:
    """The tag's value in the TIFF structure of an EXIF segment."""
    if length < 8 or tiff[0] != tiff[1] or (tiff[0] != 0x4D and tiff[0] != 0x49):
        return UNCLEAR
    big_endian = int(tiff[0] == 0x4D)
    directory = _long(tiff + 4, big_endian)
    if _short(tiff + 2, big_endian) != 42 or directory + 2 > length:
        return UNCLEAR
    count = _short(tiff + directory, big_endian)
    if directory + 2 + 12 * count > length:
        return UNCLEAR
    found = ABSENT
    for number in range(count):
        entry = tiff + (directory + 2 + 12 * number)
        if _short(entry, big_endian) == _ORIENTATION_TAG:
            if _short(entry + 2, big_endian) != _SHORT or _long(entry + 4, big_endian) != 1:
                return UNCLEAR
            found = _short(entry + 8, big_endian)
    return found


@routine
def xmp_orientation(text: Bytes, length: int) -> int:
    """The digit in `tiff:Orientation="6"` or `<tiff:Orientation>6`."""
    at = find(text, length, "tiff:Orientation")
    if at < 0:
        return ABSENT
    at += 16
    if at + 3 > length:
        return UNCLEAR
    if text[at] == 0x3D and text[at + 1] == 0x22:
        at += 1
    elif text[at] != 0x3E:
        return UNCLEAR
    digit = text[at + 1] - 0x30
    return digit if 0 <= digit <= 9 else UNCLEAR
