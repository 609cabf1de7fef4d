"""How kernels see a path, which `paths` describes."""

from pixfeed.fields.outlines.paths import HUBS_BEFORE_PART
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Pointer, Struct

_FAR = 1e300


class Point(Struct):
    x: float
    y: float


Points = Pointer[Point]


@helper
def is_same(point: Point, other: Point) -> bool:
    return point.x == other.x and point.y == other.y


@helper
def part_end(path: Points, first: int, count: int) -> int:
    """Where the part that begins at point number `first` ends. Each part is a closed polygon that begins at the hub."""
    hubs = 0
    for number in range(first + 1, count):
        hubs = hubs + 1 if is_same(path[number], path[0]) else 0
        if hubs == HUBS_BEFORE_PART:
            return number
    return count


@helper
def extent(path: Points, count: int) -> tuple[float, float, float, float]:
    """The left, top, right and bottom of some points."""
    left = top = _FAR
    right = bottom = -_FAR
    for number in range(count):
        left = min(left, path[number].x)
        top = min(top, path[number].y)
        right = max(right, path[number].x)
        bottom = max(bottom, path[number].y)
    return left, top, right, bottom
