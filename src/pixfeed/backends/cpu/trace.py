"""Find where the pixels of one output row of a traced warp lie in its input. `plan/projection.py` explains the terms.

Each *leg* of the way ends on a picture, where its border rule brings the pixels that have left it back onto it. Under a
constant border a pixel also loses *cover*, the share of it that shows the image and not the fill. Places are float32,
sixteen at a time.
"""

from typing import Annotated

import numpy as np

from pixfeed.backends.cpu.locate import Places
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import rounded
from pixfeed.native.memory import Bytes, Doubles, Floats, Ints, Pointer, Struct, address, cast, local_words
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    fenced,
    joined,
    load,
    matches,
    maximum,
    minimum,
    ramp,
    reinterpret,
    shuffler,
    splat,
    store,
    where_less,
)
from pixfeed.plan.displacements import LANES, field_bytes, node_before, write_field
from pixfeed.plan.geometry import CONSTANT, EDGE, NEAREST, REFLECT
from pixfeed.plan.projection import DEPTH, WRAP, X, Y, apply, is_perspective
from pixfeed.plan.table import NO_BORDER, Grid, Operation, Projection
from pixfeed.plan.tiles import LARGEST_TILE
from pixfeed.system.buffer import Buffer, reserve

WHOLE, PARTIAL, BARE = range(3)  # the cover of a vector of pixels
_ALL_LANES = (1 << LANES) - 1
_HARD = 1e30  # the steepness of an edge that does not fade
_SHORTEST = 1e-20  # period, which an image of one pixel has

_EVENS = [part + lane for part in range(0, LANES, 4) for lane in (0, 2, LANES, LANES + 2)]  # within each part
_evens = shuffler(_EVENS)
_odds = shuffler(lane + 1 for lane in _EVENS)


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


class Expansion(Struct):
    """Two rows of one of a field's grids, interpolated at each column of the tile."""

    offsets: Annotated[Ints, LARGEST_TILE]  # in bytes, of each column's node
    fractions: Annotated[Floats, LARGEST_TILE]
    lines: Annotated[Floats, 2 * LARGEST_TILE]  # an even row and an odd one
    rows: Annotated[Ints, 2]  # their numbers


class Tracer(Struct):
    """The way from a tile's pixels to the input, and the cover of the row that was traced last."""

    covers: Annotated[Floats, LARGEST_TILE]  # but not where a vector's is WHOLE
    xs: Annotated[Floats, LARGEST_TILE]  # on the canvas
    ys: Annotated[Floats, LARGEST_TILE]
    states: Annotated[Bytes, LARGEST_TILE // LANES]  # WHOLE, PARTIAL or BARE
    expansions: Annotated[Pointer[Expansion], 2]
    field: Pointer[Grid]  # with its nodes written; or null
    field_memory: Buffer
    outer_matrix: Doubles
    matrix: Doubles  # of the last leg
    outer: Leg
    canvas: Leg
    image: Leg
    left: int  # the tile's first column
    width: int
    is_level: int  # whether the output's rows and columns run along the field's


@helper
def _load_four_pairs(data: Bytes, offsets: Ints) -> Vector:
    """Those at the first two offsets, and at the fifth and sixth."""
    front = joined(load(cast(data + offsets[0], np.uint32), 2), load(cast(data + offsets[1], np.uint32), 2))
    back = joined(load(cast(data + offsets[4], np.uint32), 2), load(cast(data + offsets[5], np.uint32), 2))
    return fenced(joined(front, back))


@helper
def load_pairs(data: Bytes, offsets: Ints) -> tuple[Vector, Vector]:
    """The uint32 at each of sixteen offsets in bytes, and the ones after those. No lane has to leave its part."""
    first = joined(_load_four_pairs(data, offsets), _load_four_pairs(data, offsets + 8))
    second = joined(_load_four_pairs(data, offsets + 2), _load_four_pairs(data, offsets + 10))
    return fenced(_evens(first, second)), fenced(_odds(first, second))


@routine
def open_field(tracer: Tracer, operation: Operation) -> int:
    """Write the nodes of a warp's field, if it has one, for all its tiles. False if there is no memory."""
    field = operation.bend.field
    tracer.field = field
    if address(field):
        if not reserve(tracer.field_memory, field_bytes(field)):
            return False
        write_field(tracer.field_memory.data, field)
        tracer.field = cast(tracer.field_memory.data, field[0])
    return True


@routine
def _set_leg(leg: Leg, projection: Projection, soft_x: float, soft_y: float) -> int:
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


@routine
def start_tile(
    tracer: Tracer, operation: Operation, projection: Projection, left: int, width: int, soft_x: float, soft_y: float
) -> int:
    """Get ready for the rows of some columns. `projection` stands in for the operation's own, and leads to a window."""
    tracer.left = left
    tracer.width = width
    tracer.matrix = projection.matrix
    _set_leg(tracer.image, projection, soft_x, soft_y)
    tracer.image.blends_ends = projection.border == WRAP
    if address(tracer.field):
        outer = operation.bend.outer
        softness = 0.0 if operation.mode == NEAREST else 1.0
        _set_leg(tracer.outer, outer, softness * outer.pixel[X], softness * outer.pixel[Y])
        _set_leg(tracer.canvas, operation.bend.canvas, softness, softness)
        tracer.outer_matrix = outer.matrix
        tracer.is_level = outer.matrix[1] == 0 and outer.matrix[3] == 0 and not is_perspective(outer.matrix)
        for axis in range(2):
            rows = tracer.expansions[axis].rows
            rows[0] = rows[1] = -1
    return 0


@helper
def _are_same(first: Vector, second: Vector) -> bool:
    return bool(matches(reinterpret(first, np.int32) ^ reinterpret(second, np.int32), 0) == _ALL_LANES)


@helper
def _are_clear(leg: Leg, xs: Vector, ys: Vector) -> bool:
    """Whether all the places lie so far inside the picture that its border does not matter, as most do."""
    inside_x = minimum(xs - leg.x.first_clear, splat(leg.x.last_clear, xs, LANES) - xs)
    inside_y = minimum(ys - leg.y.first_clear, splat(leg.y.last_clear, ys, LANES) - ys)
    signs = (reinterpret(inside_x, np.int32) | reinterpret(inside_y, np.int32)) >> 31
    return bool(matches(signs, 0) == _ALL_LANES)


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
def _arrive(leg: Leg, xs: Vector, ys: Vector, covers: Vector) -> tuple[Vector, Vector, Vector]:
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


@helper
def _divided(xs: Vector, ys: Vector, depths: Vector, covers: Vector) -> tuple[Vector, Vector, Vector]:
    """Finish a perspective. What lies beyond its horizon has no cover."""
    zeros = splat(0, np.float32, LANES)
    return xs / depths, ys / depths, where_less(zeros, depths, covers, zeros)


@helper
def _along_row(matrix: Doubles, number: int, left: int, row: int) -> tuple[Vector, Vector]:
    """What a row of a matrix gives for the centre of an output pixel, and gains with each pixel to the right."""
    scale = 1.0 if is_perspective(matrix) else 1 / abs(matrix[3 * DEPTH + DEPTH])
    start = apply(matrix, number, left + 0.5, row + 0.5) * scale
    return splat(start, np.float32, LANES), splat(matrix[3 * number] * scale, np.float32, LANES)


@routine
def _onto_canvas(tracer: Tracer, row: int) -> int:
    """Lead a row's pixels to the canvas of the field."""
    matrix = tracer.outer_matrix
    has_perspective = is_perspective(matrix)
    start_x, step_x = _along_row(matrix, X, tracer.left, row)
    start_y, step_y = _along_row(matrix, Y, tracer.left, row)
    start_depth, step_depth = _along_row(matrix, DEPTH, tracer.left, row)
    columns = ramp(np.float32, LANES)
    for column in range(0, tracer.width, LANES):
        xs = columns * step_x + start_x
        ys = columns * step_y + start_y
        covers = splat(1, np.float32, LANES)
        if has_perspective:
            xs, ys, covers = _divided(xs, ys, columns * step_depth + start_depth, covers)
        xs, ys, covers = _arrive(tracer.outer, xs, ys, covers)
        store(tracer.xs + column, xs)
        store(tracer.ys + column, ys)
        store(tracer.covers + column, covers)
        columns += LANES
    return 0


@helper
def _nodes_before(grid: Grid, axis: int, places: Vector) -> tuple[Vector, Vector]:
    """As `node_before`."""
    positions = clamp((places - grid.start[axis]) * (1 / grid.spacing[axis]), 0, grid.counts[axis] - 1)
    nodes = convert(positions, np.int32)
    return convert(nodes, np.int64), positions - convert(nodes, np.float32)


@helper
def _between_nodes(nodes: Floats, offsets: Ints, fractions: Vector) -> Vector:
    lefts, rights = load_pairs(cast(nodes, np.uint8), offsets)
    left = reinterpret(lefts, np.float32)
    return left + (reinterpret(rights, np.float32) - left) * fractions


@routine
def _displace_level(tracer: Tracer) -> int:
    """Displace a row that runs along the field's. Each row of nodes is interpolated once, for all the rows near it."""
    width = tracer.width
    y = float(tracer.ys[0])
    for axis in range(Y, -1, -1):  # x comes last, since the columns' nodes are found from it
        grid = tracer.field[axis]
        expansion = tracer.expansions[axis]
        places = tracer.ys if axis == Y else tracer.xs
        node_row, down = node_before(grid, Y, y)
        if grid.counts[X] == 1:
            above = grid.values[node_row * grid.pitch]
            shift = above + (grid.values[(node_row + 1) * grid.pitch] - above) * down
            for column in range(0, width, LANES):
                store(places + column, load(places + column, LANES) + shift)
            continue

        if expansion.rows[0] < 0:
            for column in range(0, width, LANES):
                nodes, fractions = _nodes_before(grid, X, load(tracer.xs + column, LANES))
                store(expansion.offsets + column, nodes << 2)
                store(expansion.fractions + column, fractions)
        for number in range(node_row, node_row + 2):
            if expansion.rows[number & 1] != number:
                expansion.rows[number & 1] = number
                line = expansion.lines + (number & 1) * LARGEST_TILE
                values = grid.values + number * grid.pitch
                for column in range(0, width, LANES):
                    fractions = load(expansion.fractions + column, LANES)
                    store(line + column, _between_nodes(values, expansion.offsets + column, fractions))
        uppers = expansion.lines + (node_row & 1) * LARGEST_TILE
        lowers = expansion.lines + (~node_row & 1) * LARGEST_TILE
        for column in range(0, width, LANES):
            upper = load(uppers + column, LANES)
            store(
                places + column, load(places + column, LANES) + (upper + (load(lowers + column, LANES) - upper) * down)
            )
    return 0


@routine
def _displace_anywhere(tracer: Tracer) -> int:
    """Displace a row that crosses the field's."""
    offsets = local_words()
    for column in range(0, tracer.width, LANES):
        xs = load(tracer.xs + column, LANES)
        ys = load(tracer.ys + column, LANES)
        for axis in range(2):
            grid = tracer.field[axis]
            node_columns, across = _nodes_before(grid, X, xs)
            node_rows, down = _nodes_before(grid, Y, ys)
            store(offsets, (node_rows * grid.pitch + node_columns) << 2)
            upper = _between_nodes(grid.values, offsets, across)
            lower = _between_nodes(grid.values + grid.pitch, offsets, across)
            places = (tracer.ys if axis == Y else tracer.xs) + column
            store(places, load(places, LANES) + (upper + (lower - upper) * down))
    return 0


@helper
def _times_row(matrix: Floats, number: int, xs: Vector, ys: Vector) -> Vector:
    return xs * matrix[3 * number] + ys * matrix[3 * number + 1] + matrix[3 * number + 2]


@routine
def trace_row(tracer: Tracer, places: Places, row: int) -> int:
    """Fill the arrays of `places`, and the tracer's covers and states, for the tile's part of an output row."""
    has_field = address(tracer.field) != 0
    matrix = tracer.matrix
    has_perspective = is_perspective(matrix)
    short_matrix = cast(local_words(), np.float32)
    if has_field:
        _onto_canvas(tracer, row)
        if tracer.is_level:
            _displace_level(tracer)
        else:
            _displace_anywhere(tracer)
        for element in range(9):
            short_matrix[element] = matrix[element] if has_perspective else matrix[element] / matrix[3 * DEPTH + DEPTH]
    start_x, step_x = _along_row(matrix, X, tracer.left, row)
    start_y, step_y = _along_row(matrix, Y, tracer.left, row)
    start_depth, step_depth = _along_row(matrix, DEPTH, tracer.left, row)

    # As locals, these stay in registers. As fields, they would be loaded again after every store.
    last_x = splat(places.last_x, np.float32, LANES)
    last_y = splat(places.last_y, np.float32, LANES)
    row_pitch = convert(splat(places.row_pitch, np.int32, LANES), np.int64)
    pixel_pitch = convert(splat(places.pixel_pitch, np.int32, LANES), np.int64)
    offsets = places.offsets
    fractions_x = places.fractions_x
    fractions_y = places.fractions_y

    ones = splat(1, np.float32, LANES)
    columns = ramp(np.float32, LANES) - LANES
    for column in range(0, tracer.width, LANES):
        columns += LANES
        if has_field:
            canvas_xs = load(tracer.xs + column, LANES)
            canvas_ys = load(tracer.ys + column, LANES)
            covers = load(tracer.covers + column, LANES)
            canvas_xs, canvas_ys, covers = _arrive(tracer.canvas, canvas_xs, canvas_ys, covers)
            xs = _times_row(short_matrix, X, canvas_xs, canvas_ys)
            ys = _times_row(short_matrix, Y, canvas_xs, canvas_ys)
            if has_perspective:
                xs, ys, covers = _divided(xs, ys, _times_row(short_matrix, DEPTH, canvas_xs, canvas_ys), covers)
        else:
            xs = columns * step_x + start_x
            ys = columns * step_y + start_y
            covers = ones
            if has_perspective:
                xs, ys, covers = _divided(xs, ys, columns * step_depth + start_depth, covers)
        xs, ys, covers = _arrive(tracer.image, xs, ys, covers)

        state = WHOLE
        if not _are_same(covers, ones):
            state = BARE if matches(reinterpret(covers, np.int32), 0) == _ALL_LANES else PARTIAL
            store(tracer.covers + column, covers)
        tracer.states[column // LANES] = state
        if state == BARE:  # any place will do
            store(offsets + column, splat(0, np.int64, LANES))
            continue

        xs = clamp(xs, 0, last_x)
        ys = clamp(ys, 0, last_y)
        whole_xs = convert(xs, np.int32)
        whole_ys = convert(ys, np.int32)
        store(offsets + column, convert(whole_ys, np.int64) * row_pitch + convert(whole_xs, np.int64) * pixel_pitch)
        if address(fractions_x):
            store(fractions_x + column, xs - convert(whole_xs, np.float32))
            store(fractions_y + column, ys - convert(whole_ys, np.float32))
    return 0
