"""From a PNG's plain rows to the values that Pillow gives, for the files in which those differ."""

from typing import Annotated

import numpy as np

from pixfeed.decoders.png.chunks import PALETTE, Png
from pixfeed.decoders.records import EncodedFile
from pixfeed.native.bits import shift_down
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Struct, cast
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, Region, set_interleaved
from pixfeed.native.vector import load, shuffler, store
from pixfeed.system.buffer import Buffer, reserve

_VECTOR = 32  # bytes
_swap_bytes = shuffler([at ^ 1 for at in range(_VECTOR)])


class Values(Struct):
    """Tables for one file, and memory for what they give."""

    spread: Annotated[Ints, 256]  # for each byte of a shallow row, a byte for each of its values
    colours: Annotated[Pointer[np.uint32], 256]  # red, green, blue and opacity, from the lowest byte up
    spread_memory: Buffer
    colour_memory: Buffer


@helper
def _looks_up_colours(png: Png, file: EncodedFile) -> bool:
    return png.colour_type == PALETTE and not file.choices.keeps_indices


@helper
def channels_given(png: Png, file: EncodedFile) -> int:
    if _looks_up_colours(png, file):
        return 4 if png.alpha_count else 3
    return png.bands


@helper
def _swap_words(picture: Picture, wanted: Region) -> None:
    """Make big-endian words native, in place. Plain rows have room for the rest of the last vector."""
    first = 2 * picture.channels * wanted.left
    end = 2 * picture.channels * wanted.right
    for y in range(wanted.top, wanted.bottom):
        row = picture.data + y * picture.row_pitch
        for at in range(first, end, _VECTOR):
            store(row + at, _swap_bytes(load(row + at, _VECTOR)))
    picture.row_pitch //= 2


@helper
def _spread_bits(values: Values, depth: int, scale: int, picture: Picture, wanted: Region) -> int:
    """Give each value of 1, 2 or 4 bits a byte, multiplied by `scale`. Returns a status."""
    per_byte = 8 // depth
    values.spread[0] = 0
    for byte in range(1, 256):  # its last value, after those of a smaller byte that ends with its others
        last_value = (byte & ((1 << depth) - 1)) * scale
        values.spread[byte] = shift_down(values.spread[byte >> depth], 8) | (last_value << (8 * (per_byte - 1)))

    first = wanted.left // per_byte
    count = (wanted.right + per_byte - 1) // per_byte - first
    pitch = count * per_byte
    if not reserve(values.spread_memory, (wanted.bottom - wanted.top) * pitch + _VECTOR):
        return NO_MEMORY
    out = values.spread_memory.data
    for y in range(wanted.top, wanted.bottom):
        row = picture.data + (y * picture.row_pitch + first)
        for at in range(count):
            cast(out, np.int64)[0] = values.spread[row[at]]
            out += per_byte
    set_interleaved(picture, values.spread_memory.data - (wanted.top * pitch + first * per_byte), pitch, 1)
    return DONE


@helper
def _look_up_colours(values: Values, png: Png, file: EncodedFile, picture: Picture, wanted: Region) -> int:
    """Replace indices by their colours. Returns a status, which is FOREIGN if one is beyond the palette."""
    for index in range(png.palette_size):
        colour = file.data + (png.palette_at + 3 * index)
        alpha = file.data[png.alphas_at + index] if index < png.alpha_count else 255
        values.colours[index] = colour[0] | (colour[1] << 8) | (colour[2] << 16) | (alpha << 24)

    channels = channels_given(png, file)
    width = wanted.right - wanted.left
    pitch = width * channels
    if not reserve(values.colour_memory, (wanted.bottom - wanted.top) * pitch + _VECTOR):
        return NO_MEMORY
    out = values.colour_memory.data
    largest = 0
    for y in range(wanted.top, wanted.bottom):
        row = picture.data + (y * picture.row_pitch + wanted.left)
        for x in range(width):
            index = row[x]
            largest = max(largest, index)
            cast(out, np.uint32)[0] = values.colours[index]
            out += channels
    set_interleaved(picture, values.colour_memory.data - (wanted.top * pitch + wanted.left * channels), pitch, channels)
    return DONE if largest < png.palette_size else FOREIGN


@routine
def make_values(values: Values, png: Png, file: EncodedFile, picture: Picture, wanted: Region) -> int:
    """Make a picture of plain rows, whose pitch is in bytes, into one of the wanted region's values."""
    if png.depth == 16:
        _swap_words(picture, wanted)
    elif png.depth < 8:
        # Greys are stretched to white, but a mask of one bit keeps its 0 and 1.
        are_numbers = png.colour_type == PALETTE or (png.depth == 1 and file.choices.keeps_indices != 0)
        scale = 1 if are_numbers else 255 // ((1 << png.depth) - 1)
        if _spread_bits(values, png.depth, scale, picture, wanted) != DONE:
            return NO_MEMORY
    if _looks_up_colours(png, file):
        return _look_up_colours(values, png, file, picture, wanted)
    return DONE
