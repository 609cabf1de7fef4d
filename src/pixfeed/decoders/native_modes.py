"""From the bands that a native decoder gives to the pixels of a mode, with the same values as `modes` makes.

Only grey and RGB, with or without alpha, are ever converted here. Deep files in the modes of 8 bits are left to Python.
"""

import numpy as np

from pixfeed.decoders.modes import LUMA_WEIGHTS
from pixfeed.decoders.protocol import FIRST_SIDEWAYS
from pixfeed.decoders.records import DEFAULT_MODE, DROPS_ALPHA, L_MODE, RGBA_MODE, UNCHANGED_MODE, ImageHeader, Input
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Sample, address, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture, Region, move_corner, set_planar
from pixfeed.native.vector import Vector, convert, load, store
from pixfeed.system.buffer import Buffer, reserve

_RED_WEIGHT, _GREEN_WEIGHT, _BLUE_WEIGHT = LUMA_WEIGHTS
_PIXELS_AT_ONCE = 16


@helper
def apply_mode(header: ImageHeader, mode: int) -> bool:
    """Change a header from its file's bands to the mode's channels. Returns False if that takes Python."""
    header.bands = header.channels
    colours = header.bands - header.has_alpha
    if mode == UNCHANGED_MODE:
        return True
    if mode == DEFAULT_MODE:
        header.channels = 3 if colours == 1 else colours
        return True
    if mode == L_MODE:
        header.channels = 1
    else:
        header.channels = 4 if mode == RGBA_MODE else 3
    return header.value_type == 0 and (colours == 1 or colours == 3)


@helper
def needs_converting(header: ImageHeader) -> bool:
    """Whether its decoder's picture is not yet what the header says. One grey plane can stand for three channels."""
    if header.channels == 3:
        return bool(header.has_alpha)
    return header.channels != header.bands or header.orientation >= FIRST_SIDEWAYS  # a GPU cannot turn it


@helper
def _luma(red: int, green: int, blue: int) -> int:
    return (red * _RED_WEIGHT + green * _GREEN_WEIGHT + blue * _BLUE_WEIGHT + 0x8000) >> 16


@helper
def _laid_on(ground: int, value: int, alpha: int, white: int) -> int:
    """`ground` is from 0 to 255, and the others from 0 to `white`."""
    return (value * alpha + ground * (white // 255) * (white - alpha) + white // 2) // white


@helper
def _convert_row(out: Pointer[Sample], plane: int, row: Pointer[Sample], step: int, width: int, image: Input) -> None:
    """Convert `width` pixels that lie `step` apart, into planes that lie `plane` apart."""
    bands = image.header.bands
    channels = image.header.channels
    background = int(image.recognition.choices.background)
    white = 255 if itemsize(row) == 1 else 65535
    has_alpha = image.header.has_alpha != 0
    is_laid = has_alpha and channels != 4 and background != DROPS_ALPHA
    colour_step = image.picture.plane_pitch if bands >= 3 else 0
    for x in range(width):
        pixel = row + x * step
        red = int(pixel[0])
        green = int(pixel[colour_step])
        blue = int(pixel[2 * colour_step])
        alpha = int(pixel[bands - 1]) if has_alpha else white
        if is_laid and alpha != white:
            red = _laid_on(background >> 16, red, alpha, white)
            green = _laid_on((background >> 8) & 255, green, alpha, white)
            blue = _laid_on(background & 255, blue, alpha, white)
        if channels == 1:
            out[x] = _luma(red, green, blue)
        else:
            out[x] = red
            out[plane + x] = green
            out[2 * plane + x] = blue
            if channels == 4:
                out[3 * plane + x] = alpha


@helper
def _planes_to_luma(out: Pointer[Sample], row: Pointer[Sample], plane_pitch: int, width: int) -> None:
    """A row of a colour JPEG, in a loop that is simple enough to become vector code."""
    for x in range(width):
        out[x] = _luma(row[x], row[plane_pitch + x], row[2 * plane_pitch + x])


@helper
def _split_if_opaque(out: Pointer[Sample], plane: int, row: Pointer[Sample], width: int) -> bool:
    """Likewise a row of RGBA, to RGB. Returns whether that is all that it needs, as it is for most such rows."""
    white = 255 if itemsize(row) == 1 else 65535
    all_alphas = white
    for x in range(width):
        out[x] = row[4 * x]
        out[plane + x] = row[4 * x + 1]
        out[2 * plane + x] = row[4 * x + 2]
        all_alphas &= int(row[4 * x + 3])
    return all_alphas == white


@helper
def _band_of(pixels: Vector, band: int) -> Vector:
    """One band of some pixels of 8-bit RGBA, each of which is a lane."""
    return convert((pixels >> (8 * band)) & 255, np.uint16)


@helper
def _lay_bytes_on(background: int, out: Bytes, plane: int, row: Bytes, width: int) -> None:
    """`_laid_on` for a row of 8-bit RGBA, which must have at least a vector of pixels."""
    for start in range(0, width, _PIXELS_AT_ONCE):
        x = min(start, width - _PIXELS_AT_ONCE)
        pixels = load(cast(row, np.uint32) + x, _PIXELS_AT_ONCE)
        alpha = _band_of(pixels, 3)
        for band in range(3):
            ground = (background >> (16 - 8 * band)) & 255
            total = _band_of(pixels, band) * alpha + (alpha ^ 255) * ground + 128
            store(out + (band * plane + x), convert((total + (total >> 8)) >> 8, np.uint8))  # divided by 255


@routine
def convert_bands(image: Input, pixels: Pointer[Sample], wanted: Region, memory: Buffer) -> int:
    """Replace the image's picture, whose data is at `pixels`, by upright planes of the wanted region."""
    picture: Picture = image.picture
    channels = image.header.channels
    height = wanted.bottom - wanted.top
    width = wanted.right - wanted.left
    if not reserve(memory, channels * height * width * itemsize(pixels)):
        return NO_MEMORY
    row_pitch = picture.pixel_pitch if picture.transposed else picture.row_pitch
    step = picture.row_pitch if picture.transposed else picture.pixel_pitch
    is_rgba_to_rgb = image.header.bands == 4 and channels == 3 and step == 4
    background = int(image.recognition.choices.background)
    for y in range(height):
        out = cast(memory.data, pixels) + y * width
        row = pixels + ((wanted.top + y) * row_pitch + wanted.left * step)
        if channels == 1 and image.header.bands == 3 and step == 1:
            _planes_to_luma(out, row, picture.plane_pitch, width)
        elif is_rgba_to_rgb and (_split_if_opaque(out, height * width, row, width) or background == DROPS_ALPHA):
            continue
        elif is_rgba_to_rgb and itemsize(pixels) == 1 and width >= _PIXELS_AT_ONCE:
            _lay_bytes_on(background, cast(out, np.uint8), height * width, cast(row, np.uint8), width)
        else:
            _convert_row(out, height * width, row, step, width, image)
    set_planar(picture, address(memory.data), channels, height, width)
    move_corner(picture, -wanted.top, -wanted.left, itemsize(pixels))
    return DONE
