"""Tell a JPEG that lacks only its end marker from one that lacks pixels, for the kinds that Pillow decodes.

Given an end marker, libjpeg takes either, and makes up what is missing.
"""

import io
import re

from PIL import Image

END_MARKER = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")  # but for restart markers, which stand among a scan's bits
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN = 0xDA
_COEFFICIENTS = 64
_PADDINGS = (b"\x00" * 64, b"\xdb\x6d\xb6" * 21, b"\xa5" * 64)


def lacks_only_end_marker(data: bytes) -> bool:
    """Whether all its scans are there, and the last is whole: then no bytes after it can change a pixel."""
    if not _ends_in_last_scan(data):
        return False
    first, *others = (data.removesuffix(b"\xff") + padding + END_MARKER for padding in _PADDINGS)
    pixels = _pixels(first)
    return all(_pixels(other) == pixels for other in others) and _pixels(data + END_MARKER) == pixels


def _pixels(data: bytes) -> bytes:
    return Image.open(io.BytesIO(data)).tobytes()


def _ends_in_last_scan(data: bytes) -> bool:
    """Whether it has no end marker, and a scan that gives the lowest bit of each coefficient of each component."""
    missing: set[tuple[int, int]] = set()
    position = len(END_MARKER)
    while marker := _MARKER.search(data, position):
        kind = marker[0][1]
        length = int.from_bytes(data[marker.end() : marker.end() + 2])
        position = marker.end() + length
        body = data[marker.end() + 2 : position]
        if marker[0] == END_MARKER or position > len(data):
            return False
        if kind in _FRAMES:
            missing = {(component, number) for component in body[6::3] for number in range(_COEFFICIENTS)}
        elif kind == _SCAN and len(body) >= 6:
            first, last, bits = body[-3:]
            if bits & 15 == 0:
                missing -= {(component, number) for component in body[1:-3:2] for number in range(first, last + 1)}
    return not missing
