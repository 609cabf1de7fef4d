"""Decode one window of an indexed JPEG into a planar picture, a band of rows at a time.

Callers speak of the *upright* image, with the EXIF orientation applied, and the file holds the *stored* one. Rows and
columns are reversed here, as they are written. An image that is stored sideways is only marked as `transposed`, since
the next kernel can often turn it for less.
"""

from pixfeed.decoders.jpeg.blocks import Blocks, decode_blocks, prepare_blocks
from pixfeed.decoders.jpeg.colour import PIXELS_AT_ONCE, convert_row, lines_size
from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.decoders.jpeg.huffman import Huffman
from pixfeed.decoders.jpeg.stream import Stream
from pixfeed.decoders.protocol import FIRST_SIDEWAYS, REVERSES_COLUMNS, REVERSES_ROWS
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct
from pixfeed.native.moves import copy_reversed
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region
from pixfeed.system.buffer import Buffer, reserve

_BAND_BLOCKS = 2048  # blocks decoded together: enough to keep the lanes busy, few enough to stay in cache


class WindowDecoder(Struct):
    """The working memory of `decode_window`, and the pixels that it made last."""

    blocks: Blocks
    lines: Buffer  # scratch for one row
    pixels: Buffer


@helper
def _reversed_if(condition: int, first: int, end: int, size: int) -> tuple[int, int]:
    """A range of an axis of `size` pixels, counted from the other end if `condition` is true."""
    if condition:
        return size - end, size - first
    return first, end


@helper
def reversals(header: JpegHeader) -> tuple[int, int]:
    """Whether the stored rows, and the stored columns, are in the opposite order to the upright image's."""
    reverse_rows = (REVERSES_ROWS >> header.orientation) & 1
    reverse_columns = (REVERSES_COLUMNS >> header.orientation) & 1
    return reverse_rows, reverse_columns


@helper
def stored_window(header: JpegHeader, wanted: Region) -> tuple[int, int, int, int]:
    """The top, bottom, left and right in the stored image of a region of the upright one."""
    top = wanted.top
    bottom = wanted.bottom
    left = wanted.left
    right = wanted.right
    if header.orientation >= FIRST_SIDEWAYS:
        top, left = left, top
        bottom, right = right, bottom
    reverse_rows, reverse_columns = reversals(header)
    top, bottom = _reversed_if(reverse_rows, top, bottom, header.height)
    left, right = _reversed_if(reverse_columns, left, right, header.width)
    return top, bottom, left, right


@helper
def mcus_under(header: JpegHeader, top: int, bottom: int, left: int, right: int) -> tuple[int, int, int, int]:
    """The range of MCU rows, and then that of MCU columns, that a window of the stored image needs."""
    reach_y = header.mcu_height // 16  # 1 if the chroma is subsampled, since its filter then reads a pixel further
    reach_x = header.mcu_width // 16
    first_row = max(top - reach_y, 0) // header.mcu_height
    end_row = min((bottom + reach_y - 1) // header.mcu_height + 1, header.mcu_rows)
    first_column = max(left - reach_x, 0) // header.mcu_width
    end_column = min((right + reach_x - 1) // header.mcu_width + 1, header.mcu_columns)
    return first_row, end_row, first_column, end_column


@routine
def decode_window(
    window: WindowDecoder,
    huffman: Huffman,
    header: JpegHeader,
    stream: Stream,
    data: Bytes,
    wanted: Region,
    picture: Picture,
) -> int:
    """Make `picture` hold at least `wanted`, a non-empty region of the upright image. Returns a status.

    The tables, the stream and `window.blocks.record` must be those of the file `data`.
    """
    is_sideways = header.orientation >= FIRST_SIDEWAYS
    reverse_rows, reverse_columns = reversals(header)
    top, bottom, left, right = stored_window(header, wanted)
    left &= -2  # two pixels may share a chroma sample
    height = bottom - top
    width = right - left

    blocks = window.blocks
    reach_y = header.mcu_height // 16  # as in `mcus_under`
    mcu_row, end_row, blocks.first_column, blocks.end_column = mcus_under(header, top, bottom, left, right)
    blocks_per_row = (blocks.end_column - blocks.first_column) * header.mcu_blocks
    band_rows = _BAND_BLOCKS // blocks_per_row + 2
    blocks.ring_rows = min(band_rows + 1, end_row - mcu_row)  # the chroma's filter also reads the row before a band

    pitch = (width + (PIXELS_AT_ONCE - 1)) & -PIXELS_AT_ONCE
    planes = header.component_count
    if not (
        prepare_blocks(blocks, huffman, header, stream, data)
        and reserve(window.lines, lines_size(pitch) + planes * pitch)
        and reserve(window.pixels, planes * height * pitch)
    ):
        return NO_MEMORY
    lines = window.lines.data
    pixels = window.pixels.data
    unreversed = lines + lines_size(pitch)

    for y in range(top, bottom):
        if mcu_row < end_row and y + reach_y >= mcu_row * header.mcu_height:  # this row needs the next band
            if not decode_blocks(blocks, huffman, header, stream, mcu_row, min(mcu_row + band_rows, end_row)):
                return FOREIGN
            mcu_row += band_rows
        out_row = bottom - 1 - y if reverse_rows else y - top
        out = pixels + out_row * pitch
        if reverse_columns:
            convert_row(header, blocks.planes, y, left, right, lines, unreversed, pitch)
            copy_reversed(out, height * pitch, unreversed, pitch, planes, width, 1)
        else:
            convert_row(header, blocks.planes, y, left, right, lines, out, height * pitch)

    picture_top, _ = _reversed_if(reverse_rows, top, bottom, header.height)
    picture_left, _ = _reversed_if(reverse_columns, left, right, header.width)
    picture.data = pixels - (picture_top * pitch + picture_left)
    picture.transposed = is_sideways
    picture.channels = 3
    picture.row_pitch = pitch
    picture.pixel_pitch = 1
    picture.plane_pitch = height * pitch if planes == 3 else 0
    return DONE
