"""The smallest rectangle round a path, at any angle."""

from math import acos, atan2, degrees, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.outlines.points import Points
from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Ints, Pointer, Struct
from pixfeed.support.columns import Ragged

_FAR = 1e300
_SHORTEST_EDGE = 1e-6  # pixels; a shorter one's direction would be rounding errors
_SAME_LENGTH = 1 + 1e-6  # the ratio up to which a rectangle counts as a square
_ROUNDING = 1e-5  # of angles


class OrientedBox(Struct):
    x: float
    y: float
    width: float
    height: float
    angle: float


@helper
def _next_on_hull(path: Points, count: int, corner: int, way_x: float, way_y: float) -> tuple[int, float]:
    """The point that is reached from a corner by the least turn from this way, and the cosine of that turn."""
    best = corner
    best_cosine = -2.0
    for number in range(count):
        x = path[number].x - path[corner].x
        y = path[number].y - path[corner].y
        length = sqrt(x * x + y * y)
        if length > _SHORTEST_EDGE and x * way_x + y * way_y > best_cosine * length:
            best = number
            best_cosine = (x * way_x + y * way_y) / length
    return best, best_cosine


@helper
def _span(path: Points, count: int, way_x: float, way_y: float) -> tuple[float, float]:
    """The middle and the length of the path's shadow on a line."""
    low = _FAR
    high = -_FAR
    for number in range(count):
        place = path[number].x * way_x + path[number].y * way_y
        low = min(low, place)
        high = max(high, place)
    return (low + high) / 2, high - low


@helper
def _fit(box: OrientedBox, path: Points, count: int) -> None:
    """The smallest rectangle has a side along the convex hull, so walk round that and try each of its edges."""
    corner = 0
    for number in range(count):
        if path[number].y < path[corner].y:
            corner = number
    way_x = 1.0
    way_y = 0.0
    turned = 0.0
    least_area = _FAR
    for _ in range(count + 1):
        following, cosine = _next_on_hull(path, count, corner, way_x, way_y)
        if following == corner or turned > 2 * pi:
            return
        turned += acos(min(max(cosine, -1.0), 1.0))
        way_x = path[following].x - path[corner].x
        way_y = path[following].y - path[corner].y
        length = sqrt(way_x * way_x + way_y * way_y)
        way_x /= length
        way_y /= length
        corner = following

        along, width = _span(path, count, way_x, way_y)
        across, height = _span(path, count, -way_y, way_x)
        if width * height < least_area:
            least_area = width * height
            box.x = along * way_x - across * way_y
            box.y = along * way_y + across * way_x
            box.width = width
            box.height = height
            box.angle = degrees(atan2(-way_y, way_x))


@helper
def _normalise(box: OrientedBox) -> None:
    """Make the width the longer side, and the angle one from -90 up to 90. A square's is from -45 up to 45."""
    longer = max(box.width, box.height)
    shorter = min(box.width, box.height)
    angle = box.angle + (90.0 if box.height > box.width else 0.0)
    period = 90.0 if longer <= shorter * _SAME_LENGTH else 180.0
    box.angle = max((angle + period / 2 + _ROUNDING) % period - _ROUNDING, 0.0) - period / 2
    box.width = longer
    box.height = shorter


@brief_routine
def _fit_all(boxes: Pointer[OrientedBox], points: Points, starts: Ints, path_count: int) -> int:
    for number in range(path_count):
        if starts[number + 1] > starts[number]:
            _fit(boxes[number], points + starts[number], starts[number + 1] - starts[number])
            _normalise(boxes[number])
    return 0


def oriented_boxes_of(paths: Ragged) -> NDArray[np.float64]:
    """Each path's smallest rectangle: its centre, its longer and its shorter side, and degrees counter-clockwise."""
    boxes = np.zeros((len(paths), 5))
    _fit_all(boxes, paths.values, paths.starts, len(paths))
    return boxes
