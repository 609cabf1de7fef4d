"""End a leg of a traced warp, sixteen places at a time. `plan/projection.py` explains the terms.

Each *leg* of the way ends on a picture, where its border rule brings the pixels that have left it back onto it. Under a
constant border a pixel also loses *cover*, the share of it that shows the image and not the fill.
"""

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded
from pixfeed.native.memory import Struct
from pixfeed.native.vector import (
    Vector,
    clamp,
    matches,
    maximum,
    minimum,
    reinterpret,
    splat,
)
from pixfeed.plan.displacements import LANES
from pixfeed.plan.geometry import CONSTANT, EDGE, REFLECT
from pixfeed.plan.projection import WRAP, Y
from pixfeed.plan.table import NO_BORDER, Projection

ALL_LANES = (1 << LANES) - 1
_HARD = 1e30  # the steepness of an edge that does not fade
_SHORTEST = 1e-20  # period, which an image of one pixel has


class Rim(Struct):
    """A picture's edges along one axis, as the vector code needs them."""

    first: np.float32  # the centres of its outer pixels
    last: np.float32
    first_clear: np.float32  # between these, its border changes nothing
    last_clear: np.float32
    low: np.float32  # its edges
    high: np.float32
    steepness: np.float32  # the cover that is lost for each pixel further out
    cover_at_low: np.float32
    cover_at_high: np.float32
    origin: np.float32  # the mirror about which it repeats, or its middle if it wraps
    period: np.float32
    frequency: np.float32


class Leg(Struct):
    """The picture that a leg ends on."""

    border: int
    blends_ends: int  # whether its last pixel is interpolated with its first
    x: Rim
    y: Rim


@routine
def set_leg(leg: Leg, projection: Projection, soft_x: float, soft_y: float) -> int:
    """A constant border fades in over `soft_x` and `soft_y`, which are 0 for nearest pixels."""
    leg.border = projection.border
    leg.blends_ends = False
    for axis in range(2):
        rim = leg.y if axis == Y else leg.x
        soft = soft_y if axis == Y else soft_x
        low = projection.low[axis]
        high = projection.high[axis]
        half = projection.pixel[axis] / 2
        rim.first = low + half
        rim.last = high - half
        rim.first_clear = low + max(half, soft / 2)
        rim.last_clear = high - max(half, soft / 2)
        rim.low = low
        rim.high = high
        rim.steepness = np.float32(1 / soft if soft else _HARD)
        rim.cover_at_low = np.float32(0.5 if soft else 1.0)
        rim.cover_at_high = np.float32(0.5 if soft else 0.0)
        inset = half if projection.border == REFLECT else 0.0
        period = high - low if projection.border == WRAP else max(2 * (high - low - 2 * inset), _SHORTEST)
        rim.origin = (low + high) / 2 if projection.border == WRAP else low + inset
        rim.period = np.float32(period)
        rim.frequency = np.float32(1 / period)
    return 0


@helper
def _are_clear(leg: Leg, xs: Vector, ys: Vector) -> bool:
    """Whether all the places lie so far inside the picture that its border does not matter, as most do."""
    inside_x = minimum(xs - leg.x.first_clear, splat(leg.x.last_clear, xs, LANES) - xs)
    inside_y = minimum(ys - leg.y.first_clear, splat(leg.y.last_clear, ys, LANES) - ys)
    signs = (reinterpret(inside_x, np.int32) | reinterpret(inside_y, np.int32)) >> 31
    return bool(matches(signs, 0) == ALL_LANES)


@helper
def _cover(rim: Rim, places: Vector) -> Vector:
    inside_low = (places - rim.low) * rim.steepness + rim.cover_at_low
    inside_high = (places - rim.high) * -rim.steepness + rim.cover_at_high
    return clamp(minimum(inside_low, inside_high), 0, 1)


@helper
def _repeated(rim: Rim, places: Vector, border: int) -> Vector:
    """The places on the picture that a border which mirrors or wraps shows at these."""
    offsets = places - rim.origin
    offsets = offsets - rounded(offsets * rim.frequency) * rim.period
    if border != WRAP:
        offsets = maximum(offsets, offsets * -1)
    return offsets + rim.origin


@helper
def arrive(leg: Leg, xs: Vector, ys: Vector, covers: Vector) -> tuple[Vector, Vector, Vector]:
    """Bring places onto the picture that a leg ends on, and take from their cover."""
    border = leg.border
    if border == NO_BORDER or _are_clear(leg, xs, ys):
        return xs, ys, covers
    if border > EDGE:
        xs = _repeated(leg.x, xs, border)
        ys = _repeated(leg.y, ys, border)
        if leg.blends_ends:
            return xs, ys, covers
    elif border == CONSTANT:
        covers = covers * _cover(leg.x, xs) * _cover(leg.y, ys)
    return clamp(xs, leg.x.first, leg.x.last), clamp(ys, leg.y.first, leg.y.last), covers
