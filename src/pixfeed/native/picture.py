"""How kernels see images, and the statuses with which they report on them, since they cannot raise."""

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, Struct, cast

DONE = 0
FOREIGN = 1  # not for our decoder: Pillow decodes it, or says what is wrong with it
TRUNCATED = 2  # the file ends before the image does
CHANGED = 3  # the file no longer has the size that the plan was made for
NO_MEMORY = 4
NEEDS_MORE = 5  # the header goes on past the bytes given
DAMAGED = 6  # its stored checksum does not match
BAD_CRC = 7  # a checksum inside the file does not match
UNSUPPORTED = 8  # the back end has no kernel for one of its operations


class Picture(Struct):
    """Pixels in memory. Channel c of pixel (y, x) is element `y * row_pitch + x * pixel_pitch + c * plane_pitch`.

    A picture is planar (`pixel_pitch` 1) or interleaved (`pixel_pitch` equal to `channels`, `plane_pitch` 1). A grey
    JPEG is three planes at `plane_pitch` 0. The elements' type and the picture's size are for its user to know.
    """

    data: Bytes  # where pixel (0, 0) would be, even if only a window of the picture exists
    channels: int
    row_pitch: int
    pixel_pitch: int
    plane_pitch: int
    transposed: int  # whether its rows are the image's columns, as in a JPEG that is stored sideways


class Region(Struct):
    """A rectangle of pixels. The bottom row and the right column are the first ones outside it."""

    top: int
    left: int
    bottom: int
    right: int


@helper
def set_planar(picture: Picture, start: int, channels: int, height: int, width: int) -> None:
    """Make `picture` describe planes with no gaps, from the address `start` on."""
    picture.data = cast(start, np.uint8)
    picture.channels = channels
    picture.transposed = False
    picture.row_pitch = width
    picture.pixel_pitch = 1
    picture.plane_pitch = height * width


@helper
def set_interleaved(picture: Picture, data: Bytes, row_pitch: int, channels: int) -> None:
    """Make `picture` describe rows in which each pixel has its channels together."""
    picture.data = data
    picture.channels = channels
    picture.row_pitch = row_pitch
    picture.pixel_pitch = channels
    picture.plane_pitch = 1
    picture.transposed = False


@helper
def move_corner(picture: Picture, top: int, left: int, size: int) -> None:
    """Make the pixel at (top, left) into (0, 0). Elements have `size` bytes."""
    picture.data += (top * picture.row_pitch + left * picture.pixel_pitch) * size
