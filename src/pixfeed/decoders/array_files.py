"""Decoders for files that are a short header and a raw array: NumPy's .npy, .flo, and PGM and PPM of more than 8 bits.

Pillow would scale the values of the latter, and cut those of colour files to 8 bits.
"""

import io
import re
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.limits import MOST_USUAL_BANDS, check_shape
from pixfeed.decoders.locations import has_channels_first
from pixfeed.decoders.modes import Bands, in_mode
from pixfeed.decoders.protocol import Decoded, Header, PythonDecoder, Slices
from pixfeed.decoders.raw_arrays import EndsEarly, read_rows
from pixfeed.errors import FileChanged

# What NumPy raises for a damaged .npy file. It reads the header as Python.
NPY_ERRORS = (ValueError, TypeError, EOFError, OverflowError, MemoryError, SyntaxError, TokenError)

_LONGEST_HEADER = 4096  # bytes
_GAP = rb"(?:\s|#[^\r\n]*+)++"
_FLO_HEADER = struct.Struct("<4sii")
_PNM_HEADER = re.compile(rb"P([56])" + 3 * (_GAP + rb"(\d{1,9})") + rb"\s")


class _Layout(NamedTuple):
    """Where an image's values are: in `planes` arrays of (rows, columns, `interleaved`), one after another."""

    offset: int
    dtype: np.dtype[Any]
    planes: int
    rows: int
    columns: int
    interleaved: int
    is_transposed: bool = False  # whether those rows are the image's columns

    @property
    def bands(self) -> Bands:
        return Bands(self.planes * self.interleaved, self.dtype)

    @property
    def size(self) -> tuple[int, int]:
        return (self.columns, self.rows) if self.is_transposed else (self.rows, self.columns)

    @property
    def plane_bytes(self) -> int:
        return self.rows * self.columns * self.interleaved * self.dtype.itemsize


def _npy_layout(file: BinaryIO, decoding: Decoding) -> _Layout:
    start = file.read(_LONGEST_HEADER)
    length_end = 10 if start[6:7] == b"\1" else 12  # the header's length has two bytes in version 1, and later four
    return _parse_npy(start[: length_end + int.from_bytes(start[8:length_end], "little")])


@lru_cache(256)  # parsing takes longer than reading a small image, and most files have the same header
def _parse_npy(header: bytes) -> _Layout:
    stream = io.BytesIO(header)
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(stream)
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise ValueError(f"it is an array of shape {shape}, not an image. pf.Files(read=) can pick one out of it")
    starts_with_channels = len(shape) == 3 and has_channels_first(shape)
    if starts_with_channels and shape[2] <= MOST_USUAL_BANDS and shape[1] != shape[2]:
        raise ValueError(f"its shape {shape} may be (H, W, C) or (C, H, W). Give (H, W, C) with pf.Files(read=)")

    # Fortran's order is C's, with the axes reversed.
    shape = (*shape, 1)[:3]
    first, middle, last = reversed(shape) if is_fortran else shape
    if starts_with_channels != is_fortran:
        return _Layout(len(header), dtype, first, middle, last, 1, is_fortran)
    return _Layout(len(header), dtype, 1, first, middle, last, is_fortran)


def _pnm_layout(file: BinaryIO, decoding: Decoding) -> _Layout | None:
    """None for a file that Pillow gives as it is, and for the modes of 8 bits, in which its scaling is right."""
    header = _PNM_HEADER.match(file.read(_LONGEST_HEADER))
    if not header or decoding.is_eight_bit:
        return None
    kind, width, height, white = map(int, header.groups())
    if not 255 < white <= 65535:
        return None
    return _Layout(header.end(), np.dtype(">u2"), 1, height, width, 1 if kind == 5 else 3)


def _flo_layout(file: BinaryIO, decoding: Decoding) -> _Layout:
    """Middlebury's optical flow: the signature, the width and the height, and then x and y for each pixel."""
    header = file.read(_FLO_HEADER.size)
    _, width, height = _FLO_HEADER.unpack(header.ljust(_FLO_HEADER.size, b"\0"))
    if min(width, height) < 1:
        raise ValueError(f"its header gives the size {height} x {width}")
    return _Layout(_FLO_HEADER.size, np.dtype("<f4"), 1, height, width, 2)


_ReadLayout = Callable[[BinaryIO, Decoding], _Layout | None]


def _read_header(read_layout: _ReadLayout, file: BinaryIO, decoding: Decoding) -> Header | None:
    layout = read_layout(file, decoding)
    if layout is None:
        return None
    check_shape(*layout.size, layout.bands.count)
    pixel_type = layout.bands.pixel_type(decoding.mode)
    end = layout.offset + layout.planes * layout.plane_bytes
    if file.seek(0, io.SEEK_END) < end and not decoding.keeps_truncated:
        raise EndsEarly
    return Header(*layout.size, 1, *pixel_type)


def _decode(read_layout: _ReadLayout, file: BinaryIO, window: Slices, decoding: Decoding) -> Decoded:
    layout = read_layout(file, decoding)
    if layout is None:
        raise FileChanged("the file changed while it was being read")
    stored_window = (window[1], window[0]) if layout.is_transposed else window
    row_shape = (layout.columns, layout.interleaved)
    planes = []
    for number in range(layout.planes):
        offset = layout.offset + number * layout.plane_bytes
        planes.append(read_rows(file, offset, row_shape, layout.dtype, stored_window, decoding.keeps_truncated))
    values = planes[0] if len(planes) == 1 else np.moveaxis(np.stack(planes)[..., 0], 0, -1)
    return in_mode(values.swapaxes(0, 1) if layout.is_transposed else values, layout.bands, decoding), layout.size


def _decoder(name: str, signatures: tuple[bytes, ...], read_layout: _ReadLayout) -> PythonDecoder:
    return PythonDecoder(
        name=name,
        signatures=signatures,
        read_header=partial(_read_header, read_layout),
        decode=partial(_decode, read_layout),
        nanoseconds_per_pixel=0,
        nanoseconds_per_used_pixel=8,
        reads_windows=True,
    )


NPY = _decoder("npy", (np.lib.format.MAGIC_PREFIX,), _npy_layout)
FLO = _decoder("flo", (b"PIEH",), _flo_layout)
DEEP_PNM = _decoder("pnm", (b"P5", b"P6"), _pnm_layout)
