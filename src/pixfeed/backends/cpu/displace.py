"""Move the places of a row of a tile by a warp's field of displacements, which `plan/displacements.py` explains."""

from typing import Annotated

import numpy as np

from pixfeed.backends.cpu.vector_lookups import load_pairs
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Struct, address, cast, local_words
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    load,
    reinterpret,
    store,
)
from pixfeed.plan.displacements import LANES, field_bytes, node_before, write_field
from pixfeed.plan.projection import X, Y
from pixfeed.plan.table import Grid, Operation
from pixfeed.plan.tiles import LARGEST_TILE
from pixfeed.system.buffer import Buffer, reserve


class Expansion(Struct):
    """Two rows of one of a field's grids, interpolated at each column of the tile."""

    offsets: Annotated[Ints, LARGEST_TILE]  # in bytes, of each column's node
    fractions: Annotated[Floats, LARGEST_TILE]
    lines: Annotated[Floats, 2 * LARGEST_TILE]  # an even row and an odd one
    rows: Annotated[Ints, 2]  # their numbers


class Displacer(Struct):
    """A warp's field, and the places of one row on its canvas."""

    xs: Annotated[Floats, LARGEST_TILE]
    ys: Annotated[Floats, LARGEST_TILE]
    expansions: Annotated[Pointer[Expansion], 2]
    field: Pointer[Grid]  # with its nodes written; or null
    field_memory: Buffer


@routine
def open_field(displacer: Displacer, operation: Operation) -> int:
    """Write the nodes of a warp's field, if it has one, for all its tiles. False if there is no memory."""
    field = operation.bend.field
    displacer.field = field
    if address(field):
        if not reserve(displacer.field_memory, field_bytes(field)):
            return False
        write_field(displacer.field_memory.data, field)
        displacer.field = cast(displacer.field_memory.data, field[0])
    return True


@helper
def forget_expansions(displacer: Displacer) -> None:
    """Get ready for the rows of other columns."""
    for axis in range(2):
        rows = displacer.expansions[axis].rows
        rows[0] = rows[1] = -1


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
def displace_level(displacer: Displacer, width: int) -> int:
    """Displace a row that runs along the field's. Each row of nodes is interpolated once, for all the rows near it."""
    y = float(displacer.ys[0])
    for axis in range(Y, -1, -1):  # x comes last, since the columns' nodes are found from it
        grid = displacer.field[axis]
        expansion = displacer.expansions[axis]
        places = displacer.ys if axis == Y else displacer.xs
        node_row, down = node_before(grid, Y, y)
        if grid.counts[X] == 1:
            above = grid.values[node_row * grid.pitch]
            shift = above + (grid.values[(node_row + 1) * grid.pitch] - above) * down
            for column in range(0, width, LANES):
                store(places + column, load(places + column, LANES) + shift)
            continue

        if expansion.rows[0] < 0:
            for column in range(0, width, LANES):
                nodes, fractions = _nodes_before(grid, X, load(displacer.xs + column, LANES))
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
            shifts = upper + (load(lowers + column, LANES) - upper) * down
            store(places + column, load(places + column, LANES) + shifts)
    return 0


@routine
def displace_anywhere(displacer: Displacer, width: int) -> int:
    """Displace a row that crosses the field's."""
    offsets = local_words()
    for column in range(0, width, LANES):
        xs = load(displacer.xs + column, LANES)
        ys = load(displacer.ys + column, LANES)
        for axis in range(2):
            grid = displacer.field[axis]
            node_columns, across = _nodes_before(grid, X, xs)
            node_rows, down = _nodes_before(grid, Y, ys)
            store(offsets, (node_rows * grid.pitch + node_columns) << 2)
            upper = _between_nodes(grid.values, offsets, across)
            lower = _between_nodes(grid.values + grid.pitch, offsets, across)
            places = (displacer.ys if axis == Y else displacer.xs) + column
            store(places, load(places, LANES) + (upper + (lower - upper) * down))
    return 0
