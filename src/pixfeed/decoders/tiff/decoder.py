"""The TIFF decoder as the protocol sees it. Palettes, faxes and other colour spaces are left to Pillow."""

from importlib.util import find_spec
from typing import Any, BinaryIO

from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.modes import in_mode
from pixfeed.decoders.protocol import (
    FIRST_SIDEWAYS,
    REVERSES_COLUMNS,
    REVERSES_ROWS,
    Decoded,
    Header,
    PythonDecoder,
    Slices,
)
from pixfeed.decoders.raw_arrays import EndsEarly
from pixfeed.decoders.tiff.layout import Layout, layout_of
from pixfeed.decoders.tiff.segments import read_window

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's
HAS_TIFF_EXTRA = bool(find_spec("tifffile") and find_spec("imagecodecs"))


def _pages_read(layout: Layout, decoding: Decoding) -> list[Any]:
    """The modes of 8 bits give the picture that a viewer shows, which is the first page."""
    if decoding.is_eight_bit and not layout.pages_are_rows:
        return layout.pages[:1]
    if layout.lacks_pages and not decoding.keeps_truncated:
        raise EndsEarly
    if layout.other_pages or (layout.is_for_pillow and len(layout.pages) > 1):
        raise ValueError(
            'it has pages that do not stack as bands. mode="RGB" gives the first, and pf.Files(read=) any others'
        )
    return layout.pages


def _upright_size(layout: Layout) -> tuple[int, int]:
    page = layout.pages[0]
    if layout.pages_are_rows:
        return len(layout.pages), page.imagelength
    if layout.orientation >= FIRST_SIDEWAYS:
        return page.imagewidth, page.imagelength
    return page.imagelength, page.imagewidth


def _read_header(file: BinaryIO, decoding: Decoding) -> Header | None:
    if decoding.clips_deep_values and decoding.is_eight_bit:  # exactly Pillow's pixels are wanted
        return None
    layout = layout_of(file)
    page_count = len(_pages_read(layout, decoding))
    if layout.is_for_pillow:
        return None
    return Header(*_upright_size(layout), layout.orientation, *layout.bands(page_count).pixel_type(decoding.mode))


def _reversed(part: slice, length: int) -> slice:
    return slice(length - part.stop, length - part.start)


def _read_upright(file: BinaryIO, layout: Layout, window: Slices, decoding: Decoding) -> NDArray[Any]:
    """A window of the upright image. A TIFF is turned whatever `exif` is, as Pillow turns it."""
    pages = _pages_read(layout, decoding)
    if layout.pages_are_rows:
        all_bands = slice(0, pages[0].imagewidth)
        return read_window(file, pages[window[0]], (window[1], all_bands), decoding.keeps_truncated).transpose(2, 0, 1)
    is_sideways = layout.orientation >= FIRST_SIDEWAYS
    reverses_rows = (REVERSES_ROWS >> layout.orientation) & 1
    reverses_columns = (REVERSES_COLUMNS >> layout.orientation) & 1
    rows, columns = reversed(window) if is_sideways else window
    if reverses_rows:
        rows = _reversed(rows, pages[0].imagelength)
    if reverses_columns:
        columns = _reversed(columns, pages[0].imagewidth)
    values = read_window(file, pages, (rows, columns), decoding.keeps_truncated)
    values = values[:: -1 if reverses_rows else 1, :: -1 if reverses_columns else 1]
    return values.swapaxes(0, 1) if is_sideways else values


def _decode(file: BinaryIO, window: Slices, decoding: Decoding) -> Decoded:
    layout = layout_of(file)
    values = _read_upright(file, layout, window, decoding)
    return in_mode(values, layout.bands(len(_pages_read(layout, decoding))), decoding), _upright_size(layout)


TIFF = PythonDecoder(
    name="tiff",
    signatures=SIGNATURES,
    read_header=_read_header,
    decode=_decode,
    nanoseconds_per_pixel=0,
    nanoseconds_per_used_pixel=60,
    is_installed=HAS_TIFF_EXTRA,
    reads_windows=True,
)
