"""Cut a path along a line.

The usual way, Sutherland and Hodgman's, leaves edges along the line between the pieces of a concave shape, and after a
turn those would widen its box. Here the stretches of the path that are kept, its *chains*, are linked into separate
rings: the places where they meet the line are put in order, and the object lies between the first and the second, the
third and the fourth, and so on.
"""

from pixfeed.fields.outlines.paths import FEWEST_POINTS, HUBS_BEFORE_PART
from pixfeed.fields.outlines.points import Point, Points, is_same, part_end
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Ints, Pointer, Struct, assign, copy

GROWTH = 6  # no cut multiplies a path's points by more
_USED = -1


class Crossing(Struct):
    """An end of a chain. Chain i has the crossings 2i and 2i + 1."""

    at: int  # its place among the points of the chains
    along: float  # its position on the line
    partner: int  # the crossing to which the line leads from it


class Clipper(Struct):
    """A path, and the memory in which it is cut. Every array has `room` items."""

    path: Points
    count: int
    room: int
    new_path: Points
    new_count: int
    starts_part: int  # whether the next ring of the new path does
    ring: Points
    chains: Points
    chain_points: int
    crossings: Pointer[Crossing]
    crossing_count: int
    order: Ints


@routine
def _tidy(ring: Points, count: int) -> int:
    """Remove repeated points, and edges that are walked there and back. Returns how many points are left."""
    kept = 0
    for number in range(count):
        if kept > 1 and is_same(ring[number], ring[kept - 2]):
            kept -= 1
        elif kept == 0 or not is_same(ring[number], ring[kept - 1]):
            assign(ring[kept], ring[number])
            kept += 1
    first = 0
    while kept - first >= FEWEST_POINTS:  # and the same where the ring closes
        if is_same(ring[first], ring[kept - 1]) or is_same(ring[first], ring[kept - 2]):
            kept -= 1
        elif is_same(ring[first + 1], ring[kept - 1]):
            first += 1
        else:
            break
    for number in range(first, kept):
        assign(ring[number - first], ring[number])
    return kept - first if kept - first >= FEWEST_POINTS else 0


@routine
def _add_ring(clipper: Clipper, count: int) -> int:
    """Append the clipper's ring to the new path."""
    path = clipper.new_path
    end = clipper.new_count
    ring = clipper.ring
    if end == 0:
        copy(path, ring, count)
        clipper.new_count = count
    else:
        for _ in range(HUBS_BEFORE_PART if clipper.starts_part else 1):
            assign(path[end], path[0])
            end += 1
        first = int(is_same(ring[0], path[0]))  # or the hub might stand so often that a part would seem to begin
        for number in range(count + 1):
            assign(path[end + number], ring[(first + number) % count])
        clipper.new_count = end + count + 1
    clipper.starts_part = False
    return 0


@helper
def _margin(point: Point, a: float, b: float, c: float) -> float:
    return a * point.x + b * point.y + c


@routine
def _add_crossing(clipper: Clipper, inside: Point, outside: Point, a: float, b: float, c: float) -> int:
    """Begin or end a chain. It is worked out from the inside, so both ways over a bridge give the very same point."""
    point = clipper.chains[clipper.chain_points]
    assign(point, outside)
    if _margin(outside, a, b, c) != 0:
        share = _margin(inside, a, b, c) / (_margin(inside, a, b, c) - _margin(outside, a, b, c))
        point.x = -c / a if b == 0 else inside.x + share * (outside.x - inside.x)
        point.y = -c / b if a == 0 else inside.y + share * (outside.y - inside.y)
    crossing = clipper.crossings[clipper.crossing_count]
    crossing.at = clipper.chain_points
    crossing.along = a * point.y - b * point.x
    clipper.chain_points += 1
    clipper.crossing_count += 1
    return 0


@helper
def _cut_ring(clipper: Clipper, count: int, a: float, b: float, c: float) -> None:
    """Keep the clipper's ring if it is wholly inside, and otherwise its chains."""
    ring = clipper.ring
    start = 0
    while start < count and _margin(ring[start], a, b, c) > 0:
        start += 1
    if start == count:
        _add_ring(clipper, count)
        return
    was_inside = False
    before = ring[start]
    for number in range(start + 1, start + count + 1):
        point = ring[number if number < count else number - count]
        is_inside = _margin(point, a, b, c) > 0
        if is_inside and not was_inside:
            _add_crossing(clipper, point, before, a, b, c)
        if is_inside:
            assign(clipper.chains[clipper.chain_points], point)
            clipper.chain_points += 1
        elif was_inside:
            _add_crossing(clipper, before, point, a, b, c)
        was_inside = is_inside
        before = point


@helper
def _pair_crossings(crossings: Pointer[Crossing], count: int, order: Ints) -> None:
    """Sort the crossings along the line, by Shell's method, and make partners of each two."""
    for number in range(count):
        order[number] = number
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for number in range(gap, count):
            moved = order[number]
            place = number
            while place >= gap and crossings[order[place - gap]].along > crossings[moved].along:
                order[place] = order[place - gap]
                place -= gap
            order[place] = moved
    for number in range(count):
        crossings[order[number]].partner = order[number ^ 1]


@helper
def _link_chains(clipper: Clipper) -> None:
    """Make rings of the chains. In a polygon that crosses itself, some are walked backwards."""
    crossings = clipper.crossings
    _pair_crossings(crossings, clipper.crossing_count, clipper.order)
    for first in range(0, clipper.crossing_count, 2):
        count = 0
        entry = first
        while crossings[entry].partner != _USED:
            way_out = crossings[entry ^ 1]
            step = -1 if entry % 2 else 1
            for at in range(crossings[entry].at, way_out.at + step, step):
                assign(clipper.ring[count], clipper.chains[at])
                count += 1
            crossings[entry].partner = _USED
            entry = way_out.partner
            way_out.partner = _USED
        count = _tidy(clipper.ring, count)
        if count:
            _add_ring(clipper, count)


@helper
def take_new_path(clipper: Clipper) -> None:
    """Make the new path the path. The old one's memory serves for the next."""
    old_path = clipper.path
    clipper.path = clipper.new_path
    clipper.count = clipper.new_count
    clipper.new_path = old_path


@routine
def clip(clipper: Clipper, a: float, b: float, c: float) -> int:
    """Keep what lies where `a * x + b * y + c` is positive. Returns False if there is too little room."""
    path = clipper.path
    count = clipper.count
    if GROWTH * count > clipper.room:
        return False
    clipper.new_count = 0
    first = 0
    while first < count:
        end = part_end(path, first, count)
        clipper.starts_part = True
        clipper.chain_points = 0
        clipper.crossing_count = 0
        for number in range(first + 1, end + 1):
            if number == end or is_same(path[number], path[0]):
                copy(clipper.ring, path + first, number - first)
                ring_count = _tidy(clipper.ring, number - first)
                if ring_count:
                    _cut_ring(clipper, ring_count, a, b, c)
                first = number
        _link_chains(clipper)
    take_new_path(clipper)
    return True
