"""JPEG 2000 of more than 8 bits or 4 bands, through imagecodecs. Pillow would shift, cut or refuse its values."""

import struct
from importlib.util import find_spec
from typing import BinaryIO

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.limits import check_decoded_size, check_shape
from pixfeed.decoders.modes import Bands, in_mode
from pixfeed.decoders.protocol import Decoded, Header, PythonDecoder, Slices

_CODESTREAM = b"\xff\x4f\xff\x51"  # its start, and the marker of the segment with its sizes
_CONTAINER = b"\0\0\0\x0cjP  "
_BOX = struct.Struct(">I4s")  # its length and its name
_SIZES = struct.Struct(">8x4I16xHB")  # right, bottom, left, top; the number of bands; the first's bits less one
_SIGNED = 0x80
_MOST_BOXES = 64


def _read_sizes(file: BinaryIO) -> bytes:
    """The start of the codestream, which is the whole file or one of its boxes."""
    position = 0
    for _ in range(_MOST_BOXES):
        file.seek(position)
        start = file.read(_SIZES.size)
        if start.startswith(_CODESTREAM) or len(start) < _SIZES.size:
            return start
        length, name = _BOX.unpack_from(start)
        has_long_length = length == 1
        if name == b"jp2c":
            position += 2 * _BOX.size if has_long_length else _BOX.size
        else:
            position += int.from_bytes(start[8:16]) if has_long_length else length
    return b""


def _read_header(file: BinaryIO, decoding: Decoding) -> Header | None:
    start = _read_sizes(file)
    if decoding.is_eight_bit or len(start) < _SIZES.size:
        return None
    right, bottom, left, top, count, precision = _SIZES.unpack(start)
    if precision < 8 and count <= 4:
        return None
    if not find_spec("imagecodecs"):
        raise ValueError("a JPEG 2000 of more than 8 bits or 4 bands needs imagecodecs: pip install imagecodecs")
    height = bottom - top
    width = right - left
    check_shape(height, width, count)
    check_decoded_size(height, width, count)
    largest = 2 ** ((precision & ~_SIGNED) + 1) - 1
    dtype = np.min_scalar_type(-largest if precision & _SIGNED else largest)
    return Header(height, width, 1, *Bands(count, dtype).pixel_type(decoding.mode))


def _decode(file: BinaryIO, window: Slices, decoding: Decoding) -> Decoded:
    import imagecodecs

    values = np.atleast_3d(imagecodecs.jpeg2k_decode(file.read(), planar=False))
    height, width, count = values.shape
    return in_mode(values[window], Bands(count, values.dtype), decoding), (height, width)


DEEP_JPEG_2000 = PythonDecoder(
    name="jpeg2000",
    signatures=(_CONTAINER, _CODESTREAM),
    read_header=_read_header,
    decode=_decode,
    nanoseconds_per_pixel=150,
    nanoseconds_per_used_pixel=0,
)
