"""Load and store RGB pixels as a vector for each channel, whatever their layout."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, clip_and_round, load_floats
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, Pointer, Sample
from pixfeed.native.vector import Vector, convert, fenced, joined, load, reinterpret, shuffler, store

RGB_LANES = 3 * LANES  # the elements of sixteen interleaved pixels

red_of = shuffler(range(0, RGB_LANES, 3))
green_of = shuffler(range(1, RGB_LANES, 3))
blue_of = shuffler(range(2, RGB_LANES, 3))
_interleave = shuffler(np.arange(RGB_LANES).reshape(3, LANES).T.ravel().tolist())

BYTE_PIXELS = 64  # in a vector of bytes for each channel
_RGB_BYTES = 3 * BYTE_PIXELS
_red_bytes = shuffler(range(0, _RGB_BYTES, 3))
_green_bytes = shuffler(range(1, _RGB_BYTES, 3))
_blue_bytes = shuffler(range(2, _RGB_BYTES, 3))
_interleave_bytes = shuffler(np.arange(_RGB_BYTES).reshape(3, BYTE_PIXELS).T.ravel().tolist())

# Eight pixels of three bytes, and of four. Each of these moves stays within a vector's parts, or else moves whole
# int32, so that it is one instruction.
_TRIPLES = np.arange(12).reshape(4, 3)[:, [0, 1, 2, 2]].ravel()
_QUADS = np.resize(np.arange(16).reshape(4, 4)[:, :3], 16)
_widened = shuffler([*_TRIPLES.tolist(), *(_TRIPLES + 20).tolist()])  # from the first 16 bytes of 24, and the last
_narrowed = shuffler([*_QUADS.tolist(), *(_QUADS + 16).tolist()])
_without_gap = shuffler([0, 1, 2, 4, 5, 6, 7, 7])
_first_six = shuffler(range(6))


@helper
def load_triples(pixels: Bytes) -> Vector:
    """Eight interleaved pixels as a uint32 each, in which the third byte stands twice."""
    both_ends = fenced(joined(load(pixels, 16), load(pixels + 8, 16)))
    return fenced(reinterpret(_widened(both_ends), np.uint32))


@helper
def store_triples(out: Bytes, pixels: Vector) -> None:
    """Store the first three of each of eight pixels' four bytes."""
    narrowed = fenced(_narrowed(reinterpret(fenced(pixels), np.uint8)))
    store(out, _first_six(fenced(_without_gap(reinterpret(narrowed, np.uint32)))))


@helper
def interleaved(red: Vector, green: Vector, blue: Vector) -> Vector:
    """One vector of red, green and blue in turn."""
    return _interleave(joined(red, green), joined(blue, blue))


@helper
def load_rgb(pixels: Pointer[Sample], is_interleaved: bool, plane_pitch: int) -> tuple[Vector, Vector, Vector]:
    """Sixteen pixels' red, green and blue, as floats. `plane_pitch` matters only for planes."""
    if is_interleaved:
        run = load(pixels, RGB_LANES)
        return convert(red_of(run), np.float32), convert(green_of(run), np.float32), convert(blue_of(run), np.float32)
    return load_floats(pixels), load_floats(pixels + plane_pitch), load_floats(pixels + 2 * plane_pitch)


@helper
def store_rgb(
    out: Pointer[Sample], is_interleaved: bool, plane_pitch: int, red: Vector, green: Vector, blue: Vector
) -> None:
    """Store sixteen pixels from floats that fit the output's type already."""
    stored_red = convert(red, out)
    stored_green = convert(green, out)
    stored_blue = convert(blue, out)
    if is_interleaved:
        store(out, interleaved(stored_red, stored_green, stored_blue))
    else:
        store(out, stored_red)
        store(out + plane_pitch, stored_green)
        store(out + 2 * plane_pitch, stored_blue)


@helper
def store_clipped_rgb(
    out: Pointer[Sample], is_interleaved: bool, plane_pitch: int, colours: tuple[Vector, Vector, Vector], white: float
) -> None:
    """The same for any floats, which are first clipped to black and white, and rounded if the type needs it."""
    red = clip_and_round(colours[0], out, 0, white)
    green = clip_and_round(colours[1], out, 0, white)
    blue = clip_and_round(colours[2], out, 0, white)
    store_rgb(out, is_interleaved, plane_pitch, red, green, blue)


@helper
def load_rgb_bytes(pixels: Bytes, is_interleaved: bool, plane_pitch: int) -> tuple[Vector, Vector, Vector]:
    """The red, green and blue of `BYTE_PIXELS` pixels."""
    if is_interleaved:
        run = load(pixels, _RGB_BYTES)
        return _red_bytes(run), _green_bytes(run), _blue_bytes(run)
    red = load(pixels, BYTE_PIXELS)
    return red, load(pixels + plane_pitch, BYTE_PIXELS), load(pixels + 2 * plane_pitch, BYTE_PIXELS)


@helper
def store_rgb_bytes(
    out: Bytes, is_interleaved: bool, plane_pitch: int, red: Vector, green: Vector, blue: Vector
) -> None:
    if is_interleaved:
        store(out, _interleave_bytes(joined(red, green), joined(blue, blue)))
    else:
        store(out, red)
        store(out + plane_pitch, green)
        store(out + 2 * plane_pitch, blue)
