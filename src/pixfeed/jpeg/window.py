"""Decode one window of an indexed JPEG into an upright planar picture, a strip at a time."""

from pixfeed.jpeg.blocks import Blocks, decode_blocks, prepare_blocks
from pixfeed.jpeg.colour import convert_row
from pixfeed.jpeg.header import Header
from pixfeed.jpeg.huffman import Huffman
from pixfeed.jpeg.stream import Stream
from pixfeed.native.buffer import Buffer, reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct
from pixfeed.native.moves import copy_reversed, transpose
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region

_STRIP = 32  # rows converted and turned together
_BAND_BLOCKS = 2048  # blocks decoded together: enough to keep the lanes busy, few enough to stay in cache

# Bit n is set if EXIF orientation n reverses that axis of the stored image. From 5 up, the axes are also swapped.
_REVERSES_ROWS = 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7
_REVERSES_COLUMNS = 1 << 2 | 1 << 3 | 1 << 7 | 1 << 8


class Window(Struct):
    blocks: Blocks
    strip: Buffer
    pixels: Buffer


@helper
def _reversed_if(condition: int, first: int, end: int, size: int) -> tuple[int, int]:
    return (size - end, size - first) if condition else (first, end)


@routine
def decode_window(
    window: Window, huffman: Huffman, header: Header, stream: Stream, data: Bytes, wanted: Region, picture: Picture
) -> int:
    """Make `picture` hold at least `wanted`, a non-empty region of the upright image."""
    swapped = header.orientation >= 5
    reverse_rows, reverse_columns = (
        _REVERSES_ROWS >> header.orientation & 1,
        _REVERSES_COLUMNS >> header.orientation & 1,
    )
    top, bottom, left, right = wanted.top, wanted.bottom, wanted.left, wanted.right
    if swapped:
        top, bottom, left, right = left, right, top, bottom
    top, bottom = _reversed_if(reverse_rows, top, bottom, header.height)
    left, right = _reversed_if(reverse_columns, left, right, header.width)
    left &= -2
    height, width = bottom - top, right - left

    # Subsampled chroma is interpolated, which reaches one pixel further.
    reach_y, reach_x = header.mcu_height // 16, header.mcu_width // 16
    blocks = window.blocks
    blocks.first_column = max(left - reach_x, 0) // header.mcu_width
    blocks.end_column = min((right + reach_x - 1) // header.mcu_width + 1, header.mcu_columns)
    row = max(top - reach_y, 0) // header.mcu_height
    end_row = min((bottom + reach_y - 1) // header.mcu_height + 1, header.mcu_rows)
    band = _BAND_BLOCKS // ((blocks.end_column - blocks.first_column) * header.mcu_blocks) + 1
    blocks.ring = min(band + _STRIP // header.mcu_height + 1, end_row - row)

    strip_pitch, planes = (width + 31) & -32, header.component_count
    pitch, rows = (height | 32, width) if swapped else (strip_pitch, height)
    if not (
        prepare_blocks(blocks, huffman, header, stream, data)
        and reserve(window.strip, strip_pitch * (2 + planes * _STRIP))
        and reserve(window.pixels, planes * rows * pitch)
    ):
        return NO_MEMORY
    lines, strip, pixels = window.strip.data, window.strip.data + 2 * strip_pitch, window.pixels.data

    for first in range(top, bottom, _STRIP):
        count = min(_STRIP, bottom - first)
        needed = min((first + count + reach_y - 1) // header.mcu_height + 1, end_row)
        if row < needed:
            until = min(max(needed, row + band), end_row)
            if not decode_blocks(blocks, huffman, header, stream, row, until):
                return FOREIGN
            row = until
        place = bottom - first - count if reverse_rows else first - top
        for within in range(count):
            y = first + (count - 1 - within if reverse_rows else within)
            if swapped or reverse_columns:
                convert_row(
                    header, blocks.planes, y, left, right, lines, strip + within * strip_pitch, _STRIP * strip_pitch
                )
            else:
                convert_row(
                    header, blocks.planes, y, left, right, lines, pixels + (place + within) * pitch, rows * pitch
                )
        for plane in range(planes):
            source, target = strip + plane * _STRIP * strip_pitch, pixels + plane * rows * pitch
            if swapped and reverse_columns:
                transpose(target + ((rows - 1) * pitch + place), -pitch, source, strip_pitch, count, width)
            elif swapped:
                transpose(target + place, pitch, source, strip_pitch, count, width)
            elif reverse_columns:
                for within in range(count):
                    copy_reversed(target + (place + within) * pitch, source + within * strip_pitch, width, 1)

    top = _reversed_if(reverse_rows, top, bottom, header.height)[0]
    left = _reversed_if(reverse_columns, left, right, header.width)[0]
    picture.data = pixels + -(left * pitch + top if swapped else top * pitch + left)
    picture.channels, picture.row_pitch, picture.pixel_pitch = 3, pitch, 1
    picture.plane_pitch = rows * pitch if planes == 3 else 0
    return DONE
