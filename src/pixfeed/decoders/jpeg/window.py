"""Decode one window of an indexed JPEG into a planar picture, a band of rows at a time."""

from pixfeed.decoders.jpeg.blocks import Blocks, decode_blocks, prepare_blocks
from pixfeed.decoders.jpeg.colour import convert_row, lines_size
from pixfeed.decoders.jpeg.header import Header
from pixfeed.decoders.jpeg.huffman import Huffman
from pixfeed.decoders.jpeg.stream import Stream
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct
from pixfeed.native.moves import copy_reversed
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.system.buffer import Buffer, reserve

_BAND_BLOCKS = 2048  # blocks decoded together: enough to keep the lanes busy, few enough to stay in cache

# Bit n is set if EXIF orientation n reverses that axis of the stored image. From 5 up, the axes are also swapped.
_REVERSES_ROWS = 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7
_REVERSES_COLUMNS = 1 << 2 | 1 << 3 | 1 << 7 | 1 << 8


class WindowDecoder(Struct):
    blocks: Blocks
    lines: Buffer
    pixels: Buffer


@helper
def _reversed_if(condition: int, first: int, end: int, size: int) -> tuple[int, int]:
    return (size - end, size - first) if condition else (first, end)


@helper
def reversals(header: Header) -> tuple[int, int]:
    """Whether the stored rows, and the stored columns, are in the opposite order to the upright image's."""
    return _REVERSES_ROWS >> header.orientation & 1, _REVERSES_COLUMNS >> header.orientation & 1


@helper
def stored_window(header: Header, wanted: Region) -> tuple[int, int, int, int]:
    """The top, bottom, left and right in the stored image of a region of the upright one."""
    top, bottom, left, right = wanted.top, wanted.bottom, wanted.left, wanted.right
    if header.orientation >= 5:
        top, bottom, left, right = left, right, top, bottom
    top, bottom = _reversed_if(reversals(header)[0], top, bottom, header.height)
    left, right = _reversed_if(reversals(header)[1], left, right, header.width)
    return top, bottom, left, right


@helper
def mcus_under(header: Header, top: int, bottom: int, left: int, right: int) -> tuple[int, int, int, int]:
    """The MCU rows and columns that a stored window needs. Subsampled chroma reaches one pixel further."""
    reach_y, reach_x = header.mcu_height // 16, header.mcu_width // 16
    return (
        max(top - reach_y, 0) // header.mcu_height,
        min((bottom + reach_y - 1) // header.mcu_height + 1, header.mcu_rows),
        max(left - reach_x, 0) // header.mcu_width,
        min((right + reach_x - 1) // header.mcu_width + 1, header.mcu_columns),
    )


@routine
def decode_window(
    window: WindowDecoder,
    huffman: Huffman,
    header: Header,
    stream: Stream,
    data: Bytes,
    wanted: Region,
    picture: Picture,
) -> int:
    """Make `picture` hold at least `wanted`, a non-empty region of the upright image."""
    transposed, (reverse_rows, reverse_columns) = header.orientation >= 5, reversals(header)
    top, bottom, left, right = stored_window(header, wanted)
    left &= -2
    height, width, blocks, reach_y = bottom - top, right - left, window.blocks, header.mcu_height // 16
    row, end_row, blocks.first_column, blocks.end_column = mcus_under(header, top, bottom, left, right)
    band = _BAND_BLOCKS // ((blocks.end_column - blocks.first_column) * header.mcu_blocks) + 2
    blocks.ring = min(band + 1, end_row - row)

    pitch, planes = (width + 31) & -32, header.component_count
    if not (
        prepare_blocks(blocks, huffman, header, stream, data)
        and reserve(window.lines, lines_size(pitch) + planes * pitch)
        and reserve(window.pixels, planes * height * pitch)
    ):
        return NO_MEMORY
    lines, pixels, unreversed = window.lines.data, window.pixels.data, window.lines.data + lines_size(pitch)

    for y in range(top, bottom):
        if row < end_row and y + reach_y >= row * header.mcu_height:
            if not decode_blocks(blocks, huffman, header, stream, row, min(row + band, end_row)):
                return FOREIGN
            row += band
        out = pixels + (bottom - 1 - y if reverse_rows else y - top) * pitch
        if reverse_columns:
            convert_row(header, blocks.planes, y, left, right, lines, unreversed, pitch)
            copy_reversed(out, height * pitch, unreversed, pitch, planes, width, 1)
        else:
            convert_row(header, blocks.planes, y, left, right, lines, out, height * pitch)

    top = _reversed_if(reverse_rows, top, bottom, header.height)[0]
    left = _reversed_if(reverse_columns, left, right, header.width)[0]
    picture.data, picture.transposed = pixels + -(top * pitch + left), transposed
    picture.channels, picture.row_pitch, picture.pixel_pitch = 3, pitch, 1
    picture.plane_pitch = height * pitch if planes == 3 else 0
    return DONE
