"""Write a warp's texels into a picture of any layout, eight at a time. `texture.py` explains texels."""

import numpy as np

from pixfeed.backends.cpu.locate import LANES
from pixfeed.backends.cpu.rgb import store_triples
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cpu.texture import TEXEL
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import Picture
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    fenced,
    halves,
    load,
    pack,
    reinterpret,
    shuffler,
    store,
)

_evens_and_odds_in_turn = shuffler([0, 4, 1, 5, 2, 6, 3, 7])
_red, _green, _blue = (shuffler(range(channel, TEXEL * LANES, TEXEL)) for channel in range(3))
_triples = shuffler(np.arange(TEXEL * LANES).reshape(LANES, TEXEL)[:, :3].ravel().tolist())


@helper
def put_texels(
    out: Pointer[Sample], texels: Vector, channels: int, group: int, plane_pitch: int, spare: Pointer[Sample]
) -> None:
    """Write the first `channels` of eight texels in a picture's layout. `spare` has room for them."""
    if group == 3 and itemsize(out) == 1:
        store_triples(cast(out, np.uint8), texels)
    elif group == 3:
        store(out, _triples(texels))
    elif group == TEXEL:
        store(out, texels)
    elif group == 1 and channels < TEXEL:
        store(out, _red(texels))
        if channels > 1:
            store(out + plane_pitch, _green(texels))
        if channels > 2:
            store(out + 2 * plane_pitch, _blue(texels))
    else:
        store(spare, texels)
        for channel in range(channels):
            for lane in range(LANES):
                out[lane * group + channel * plane_pitch] = spare[TEXEL * lane + channel]


@helper
def _as_bytes(texels: Vector) -> Vector:
    """Eight texels of floats, clipped and without their fractions."""
    front, back = halves(convert(texels, np.int32))
    first, second = halves(front)
    third, fourth = halves(back)
    packed = fenced(pack(pack(first, second), pack(third, fourth)))
    return reinterpret(_evens_and_odds_in_turn(reinterpret(packed, np.int32)), np.uint8)


@routine
def write_texels(
    out: Pointer[Sample], target: Picture, line: Floats, channels: int, count: int, rounding: float
) -> int:
    """Write the first `channels` of `count` texels in the target's layout, in whole vectors.

    Integers lose their fraction once `rounding` is added.
    """
    plane_pitch = target.plane_pitch
    group = target.pixel_pitch
    spare = cast(line, out)  # in the part of the line that has been read
    for x in range(0, count, LANES):
        values = load(line + TEXEL * x, 32)
        if itemsize(out) == 1:
            texels = _as_bytes(values + rounding)
            put_texels(cast(out + x * group, np.uint8), texels, channels, group, plane_pitch, cast(spare, np.uint8))
        else:
            values = values if itemsize(out) == FLOAT_BYTES else clamp(values + rounding, 0, 65535)
            put_texels(out + x * group, convert(values, out), channels, group, plane_pitch, spare)
    return 0
