"""How kernels see images, and how they report on them."""

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, Struct, cast

DONE = 0
FOREIGN = 1  # not for our decoder: Pillow decodes it, or says what is wrong with it
TRUNCATED = 2
CHANGED = 3  # the file no longer has the size that the plan was made for
NO_MEMORY = 4
NEEDS_MORE = 5  # the header goes on past the bytes given
DAMAGED = 6  # its stored checksum does not match
BAD_CRC = 7
UNSUPPORTED = 8  # the back end has no kernel for one of its operations


class Picture(Struct):
    """Pixels in memory. Pitches count elements.

    A picture is planar (`pixel_pitch` 1) or interleaved (`pixel_pitch` equal to `channels`, `plane_pitch` 1).
    A grey JPEG is three planes at `plane_pitch` 0. `data` is where pixel (0, 0) would be, even if only a window exists.
    """

    data: Bytes
    channels: int
    row_pitch: int
    pixel_pitch: int
    plane_pitch: int
    transposed: int  # its rows are the image's columns, as in a JPEG that is stored sideways


class Region(Struct):
    top: int
    left: int
    bottom: int
    right: int


@helper
def set_planar(picture: Picture, start: int, channels: int, height: int, width: int) -> None:
    picture.data, picture.channels, picture.transposed = cast(start, np.uint8), channels, False
    picture.row_pitch, picture.pixel_pitch, picture.plane_pitch = width, 1, height * width


@helper
def move_corner(picture: Picture, top: int, left: int, size: int) -> None:
    """Make the pixel at (top, left) into (0, 0). Elements have `size` bytes."""
    picture.data += (top * picture.row_pitch + left * picture.pixel_pitch) * size
