"""Trace the outline of a mask from its run lengths, without drawing it.

A *change* is a place in a column where the mask begins or ends. The outline has a corner wherever a column has a change
that the one before it lacks, or the other way round. Along any line of the pixel grid, corners pair off into edges.
"""

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Doubles, Ints, Pointer, Struct

_NONE = -1
_PAST_ALL = 2**62


class Corner(Struct):
    x: int
    y: int
    following: int  # the number of the next corner of its ring


@helper
def _find_changes(changes: Ints, runs: Ints, run_count: int, height: int) -> int:
    """Write each change as `x * (height + 1) + y`. Those where the mask begins get the even places."""
    count = 0
    end = 0
    for number in range(run_count):
        start = end
        end += runs[number]
        while number % 2 and start < end:
            column = start // height
            stop = min(end, (column + 1) * height)
            if count and changes[count - 1] == start + column:  # an empty run lay between
                count -= 1
            else:
                changes[count] = start + column
                count += 1
            changes[count] = stop + column
            count += 1
            start = stop
    return count


@helper
def _add_corner(
    corners: Pointer[Corner], number: int, place: int, goes_on_in_row: bool, waiting: Ints, pitch: int
) -> None:
    """Add a corner, and link it with the one that is `waiting` in its row. In its column, neighbours pair off."""
    corner = corners[number]
    corner.x = place // pitch
    corner.y = place % pitch
    corner.following = number ^ 1
    other = waiting[corner.y]
    waiting[corner.y] = number if other == _NONE else _NONE
    if other != _NONE and goes_on_in_row:
        corner.following = other
    elif other != _NONE:
        corners[other].following = number


@helper
def _find_corners(corners: Pointer[Corner], changes: Ints, change_count: int, waiting: Ints, height: int) -> int:
    """Merge the changes with themselves, one column on. Where pixels touch at a point, there are two corners."""
    pitch = height + 1
    count = 0
    own = 0
    earlier = 0
    while earlier < change_count:
        own_place = changes[own] if own < change_count else _PAST_ALL
        earlier_place = changes[earlier] + pitch
        place = min(own_place, earlier_place)
        turn = 0
        if own_place == place:
            turn += -1 if own % 2 else 1
            own += 1
        if earlier_place == place:
            turn -= -1 if earlier % 2 else 1
            earlier += 1
        for _ in range(abs(turn)):
            _add_corner(corners, count, place, turn > 0, waiting, pitch)
            count += 1
    return count


@helper
def _write(path: Doubles, count: int, corner: Corner) -> int:
    path[2 * count] = corner.x
    path[2 * count + 1] = corner.y
    return count + 1


@brief_routine
def _trace(
    path: Doubles, runs: Ints, run_count: int, height: int, changes: Ints, corners: Pointer[Corner], waiting: Ints
) -> int:
    """Write the path, and return how many points it has."""
    change_count = _find_changes(changes, runs, run_count, height)
    count = 0
    for first in range(_find_corners(corners, changes, change_count, waiting, height)):
        corner = corners[first]
        if corner.following == _NONE:
            continue
        if first:
            count = _write(path, count, corners[0])
        while corner.following != _NONE:
            count = _write(path, count, corner)
            following = corner.following
            corner.following = _NONE
            corner = corners[following]
        if first:
            count = _write(path, count, corner)
    return count


def traced(runs: NDArray[np.int64], height: int) -> NDArray[np.float64]:
    """The path of a mask whose runs fill whole columns of this height."""
    most_changes = len(runs) + 2 * (int(runs.sum()) // height)
    changes = np.empty(most_changes, np.int64)
    corners = np.empty(2 * most_changes, Corner.dtype)
    path = np.empty((2 * len(corners), 2))  # a ring has four corners or more, and its bridge two points
    count = _trace(path, runs, len(runs), height, changes, corners, np.full(height + 1, _NONE))
    return path[:count].copy()
