"""Load and store sixteen RGB pixels as a vector for each channel, whatever their layout."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, floats
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Pointer, Sample
from pixfeed.native.vector import Vector, convert, load, shuffler, store

red_of, green_of, blue_of = (shuffler(range(channel, 3 * LANES, 3)) for channel in range(3))
_join = shuffler(range(2 * LANES))
_interleave = shuffler(np.arange(3 * LANES).reshape(3, LANES).T.ravel().tolist())


@helper
def interleaved(red: Vector, green: Vector, blue: Vector) -> Vector:
    return _interleave(_join(red, green), _join(blue, blue))


@helper
def load_rgb(pixels: Pointer[Sample], mixed: bool, pitch: int) -> tuple[Vector, Vector, Vector]:
    """From interleaved pixels if `mixed`, and otherwise from planes."""
    if mixed:
        run = load(pixels, 48)
        return convert(red_of(run), np.float32), convert(green_of(run), np.float32), convert(blue_of(run), np.float32)
    return floats(pixels), floats(pixels + pitch), floats(pixels + 2 * pitch)


@helper
def store_rgb(out: Pointer[Sample], mixed: bool, pitch: int, red: Vector, green: Vector, blue: Vector) -> None:
    first, second, third = convert(red, out), convert(green, out), convert(blue, out)
    if mixed:
        store(out, interleaved(first, second, third))
    else:
        store(out, first)
        store(out + pitch, second)
        store(out + 2 * pitch, third)
