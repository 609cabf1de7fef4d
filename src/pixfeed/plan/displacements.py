"""Fields of displacements in compiled code: writing their nodes, reading them, and moving points through them.

A *field* is two `Grid`s, for x and for y. The output at a place p shows the input at p plus the field at p. A plan only
describes its fields. Whoever needs one has `write_field` put its nodes in work memory, and reads that copy.
"""

from math import exp, sqrt

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import derive
from pixfeed.native.memory import Bytes, Doubles, Floats, Pointer, address, assign, cast
from pixfeed.native.vector import Vector, clamp, convert, load, reinterpret, splat, store
from pixfeed.plan.geometry import SYMMETRIC, fold
from pixfeed.plan.projection import X, Y, clamped
from pixfeed.plan.table import Grid

LANES = 16
_GRID_BYTES = Grid.dtype.itemsize

_GOLDEN_RATIO_STEP = 0x9E3779B1
_TO_UNIT = 2.0**-31  # from an int32

_CLOSE = 1e-4  # pixels
_MOST_STEPS = 24  # of Newton's method
_MOST_HALVINGS = 6  # of one of those
_FLAT = 1e-3  # a determinant
_SEARCH_REACH = 5  # starting places to each side


@helper
def field_bytes(field: Pointer[Grid]) -> int:
    """The memory that `write_field` takes."""
    return int(2 * _GRID_BYTES + 4 * (field[X].floats + field[Y].floats))


@helper
def _copy_nodes(out: Floats, grid: Grid) -> None:
    columns = grid.counts[X]
    rows = grid.counts[Y]
    gain = np.float32(grid.gain)
    for row in range(rows + 1):
        given = grid.values + min(row, rows - 1) * columns
        line = out + row * (columns + 1)
        for column in range(columns):
            line[column] = given[column] * gain
        line[columns] = line[columns - 1]


@routine
def _write_weights(weights: Floats, grid: Grid, axis: int) -> int:
    """Write the blur's weights for the cells along an axis. They make up for all that a coarse grid changes."""
    noise = grid.noise
    taps = noise.taps[axis]
    total = 0.0
    for tap in range(-taps, taps + 1):
        deviations = tap / noise.sigma[axis] if tap else 0.0
        share_in_reach = min(noise.radius[axis] - abs(tap) + 0.5, 1.0)
        weights[taps + tap] = exp(-0.5 * deviations * deviations) * share_in_reach
        total += weights[taps + tap]
    variance = 0.0
    covariance = 0.0  # of two neighbours
    for tap in range(2 * taps + 1):
        variance += weights[tap] * weights[tap]
        covariance += weights[tap] * weights[tap - 1] if tap else 0.0

    # A cell's noise is the mean of its pixels', and interpolating between the nodes loses some variance.
    cell = noise.cell[axis]
    kept = (2 + covariance / variance) / 3 if cell > 1 else 1.0
    for tap in range(2 * taps + 1):
        weights[tap] /= total * sqrt(cell * kept)
    return 0


@helper
def _cell_at(grid: Grid, axis: int, place: int) -> tuple[int, float]:
    """The number of the cell whose noise stands at a place, counted in cells, and a factor on that noise."""
    noise = grid.noise
    cells = grid.counts[axis] - 2
    if axis == Y:
        place += noise.part * cells
        cells *= noise.parts
    if not noise.holds_edges:
        return fold(place, cells, SYMMETRIC), 1.0
    if 0 <= place < cells or noise.cell[axis] == 1:
        return min(max(place, 0), cells - 1), 1.0
    return (-1 if place < 0 else cells), sqrt(noise.cell[axis])  # one pixel's noise, which is not a mean


@helper
def _scrambled(keys: Vector) -> Vector:
    """Uniform numbers from -1 to 1, by MurmurHash3's finish, from lanes of uint32."""
    keys = (keys ^ (keys >> 16)) * 0x85EBCA6B
    keys = (keys ^ (keys >> 13)) * 0xC2B2AE35
    return convert(reinterpret(keys ^ (keys >> 16), np.int32), np.float32) * _TO_UNIT


@helper
def _blurred(first: Floats, step: int, weights: Floats, taps: int) -> Vector:
    """The weighted sum of `2 * taps + 1` vectors that are `step` apart, by symmetric weights."""
    total = load(first + taps * step, LANES) * weights[taps]
    for tap in range(taps):
        total += (load(first + tap * step, LANES) + load(first + (2 * taps - tap) * step, LANES)) * weights[tap]
    return total


@routine
def _draw_nodes(out: Floats, grid: Grid) -> int:
    """Draw noise for the cells, and blur it across and then down."""
    pitch = grid.pitch
    rows = grid.counts[Y] + 1
    taps_x = grid.noise.taps[X]
    taps_y = grid.noise.taps[Y]
    width = (pitch + 2 * taps_x + LANES - 1) & -LANES
    line = out + pitch * (rows + 2 * taps_y)
    factors = line + width
    keys = cast(factors + width, np.uint32)
    weights_x = factors + 2 * width
    weights_y = weights_x + (2 * taps_x + 1)
    _write_weights(weights_x, grid, X)
    _write_weights(weights_y, grid, Y)
    for column in range(width):
        cell, factor = _cell_at(grid, X, column - taps_x - 1)
        keys[column] = cell * _GOLDEN_RATIO_STEP
        factors[column] = factor

    for row in range(rows + 2 * taps_y):
        cell, factor = _cell_at(grid, Y, row - taps_y - 1)
        row_key = splat(derive(grid.noise.seed, cell), np.uint32, LANES)
        gain = grid.gain * factor
        for column in range(0, width, LANES):
            store(line + column, _scrambled(load(keys + column, LANES) + row_key) * load(factors + column, LANES))
        for column in range(0, pitch, LANES):
            store(out + (row * pitch + column), _blurred(line + column, 1, weights_x, taps_x) * gain)

    reach = grid.reach
    for at in range(0, rows * pitch, LANES):  # each sum reads only its own place and those below
        store(out + at, clamp(_blurred(out + at, pitch, weights_y, taps_y), -reach, reach))
    return 0


@routine
def write_field(memory: Bytes, field: Pointer[Grid]) -> int:
    """Put a copy of a field at the start of `memory`, which has `field_bytes`, and its nodes after that.

    The copy has a spare node after each row and a spare row, so that every node has neighbours to be mixed with.
    """
    nodes = cast(memory + 2 * _GRID_BYTES, np.float32)
    for axis in range(2):
        grid = field[axis]
        if address(grid.values):
            _copy_nodes(nodes, grid)
        else:
            _draw_nodes(nodes, grid)
        written = cast(memory, grid)[axis]
        assign(written, grid)
        written.values = nodes
        nodes += grid.floats
    return 0


@helper
def node_before(grid: Grid, axis: int, place: float) -> tuple[int, float]:
    """The node at or before a place along an axis, and the share of the way from there to the next."""
    position = clamped((place - grid.start[axis]) / grid.spacing[axis], 0.0, grid.counts[axis] - 1.0)
    node = int(position)
    return node, position - node


@helper
def _value_at(grid: Grid, x: float, y: float) -> float:
    column, across = node_before(grid, X, x)
    row, down = node_before(grid, Y, y)
    above = grid.values + (row * grid.pitch + column)
    below = above + grid.pitch
    upper = above[0] + (above[1] - above[0]) * across
    lower = below[0] + (below[1] - below[0]) * across
    return float(upper + (lower - upper) * down)


@routine
def trace_point(point: Doubles, field: Pointer[Grid]) -> int:
    """Replace the x and y of a place in the output by those of the place in the input that it shows."""
    x = point[X]
    y = point[Y]
    point[X] = x + _value_at(field[X], x, y)
    point[Y] = y + _value_at(field[Y], x, y)
    return 0


@helper
def _miss(point: Doubles, field: Pointer[Grid], x: float, y: float, goal_x: float, goal_y: float) -> float:
    """How far from a goal the place is that the output shows at (x, y). `point` becomes that place."""
    point[X] = x
    point[Y] = y
    trace_point(point, field)
    return float(abs(point[X] - goal_x) + abs(point[Y] - goal_y))


@routine
def _solve(point: Doubles, field: Pointer[Grid], goal_x: float, goal_y: float) -> int:
    """Move `point`, by Newton's method, to where the output shows a goal. Returns whether it got there."""
    x = point[X]
    y = point[Y]
    miss = _miss(point, field, x, y, goal_x, goal_y)
    for _ in range(_MOST_STEPS):
        if miss < _CLOSE:
            break
        step_x = goal_x - point[X]
        step_y = goal_y - point[Y]
        shown_x = point[X]
        shown_y = point[Y]
        gap = min(miss, 1.0)  # slopes are taken over a stretch, which leads across a flat place
        _miss(point, field, x + gap, y, goal_x, goal_y)
        x_by_x = (point[X] - shown_x) / gap
        y_by_x = (point[Y] - shown_y) / gap
        _miss(point, field, x, y + gap, goal_x, goal_y)
        x_by_y = (point[X] - shown_x) / gap
        y_by_y = (point[Y] - shown_y) / gap
        determinant = x_by_x * y_by_y - x_by_y * y_by_x
        if abs(determinant) > _FLAT:
            turned_x = (y_by_y * step_x - x_by_y * step_y) / determinant
            step_y = (x_by_x * step_y - y_by_x * step_x) / determinant
            step_x = turned_x

        last_miss = miss
        share = 2.0
        for _ in range(_MOST_HALVINGS):
            share /= 2
            miss = _miss(point, field, x + share * step_x, y + share * step_y, goal_x, goal_y)
            if miss <= last_miss + _CLOSE:
                break
        x += share * step_x
        y += share * step_y
    point[X] = x
    point[Y] = y
    return miss < _CLOSE


@routine
def displace_point(point: Doubles, field: Pointer[Grid]) -> int:
    """Replace the x and y of a place in the input by those at which the output shows it, which may be off the picture.

    There always is such a place. Where a field folds the picture there are several, and this finds one of them.
    """
    goal_x = point[X]
    goal_y = point[Y]
    if not abs(goal_x) + abs(goal_y) < np.inf or _solve(point, field, goal_x, goal_y):
        return 0

    # A fold is in the way, so start again from other places within the field's reach.
    best_x = goal_x
    best_y = goal_y
    least_miss = np.inf
    for row in range(-_SEARCH_REACH, _SEARCH_REACH + 1):
        for column in range(-_SEARCH_REACH, _SEARCH_REACH + 1):
            point[X] = goal_x + field[X].reach * column / _SEARCH_REACH
            point[Y] = goal_y + field[Y].reach * row / _SEARCH_REACH
            if _solve(point, field, goal_x, goal_y):
                return 0
            x = point[X]
            y = point[Y]
            miss = _miss(point, field, x, y, goal_x, goal_y)
            if miss < least_miss:
                least_miss = miss
                best_x = x
                best_y = y
    point[X] = best_x
    point[Y] = best_y
    return 0
