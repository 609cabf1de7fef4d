"""Find where the pixels of one output row of a traced warp lie in its input. `plan/projection.py` explains the terms.

A pixel is led to the canvas of the warp's field, if it has one, moved there by `displace.py`, and led on to the image.
`legs.py` applies the border at the end of each leg, and explains *cover*. Places are float32, sixteen at a time.
"""

from typing import Annotated

import numpy as np

from pixfeed.backends.cpu.displace import Displacer, displace_anywhere, displace_level, forget_expansions
from pixfeed.backends.cpu.legs import ALL_LANES, Leg, arrive, set_leg
from pixfeed.backends.cpu.locate import Places
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Doubles, Floats, Struct, address, cast, local_words
from pixfeed.native.vector import (
    Vector,
    clamp,
    convert,
    load,
    matches,
    ramp,
    reinterpret,
    splat,
    store,
    where_less,
)
from pixfeed.plan.displacements import LANES
from pixfeed.plan.geometry import NEAREST
from pixfeed.plan.projection import DEPTH, WRAP, X, Y, apply, is_perspective
from pixfeed.plan.table import Operation, Projection
from pixfeed.plan.tiles import LARGEST_TILE

WHOLE, PARTIAL, BARE = range(3)  # the cover of a vector of pixels


class Tracer(Struct):
    """The way from a tile's pixels to the input, and the cover of the row that was traced last."""

    covers: Annotated[Floats, LARGEST_TILE]  # but not where a vector's is WHOLE
    states: Annotated[Bytes, LARGEST_TILE // LANES]  # WHOLE, PARTIAL or BARE
    displacer: Displacer
    outer_matrix: Doubles
    matrix: Doubles  # of the last leg
    outer: Leg
    canvas: Leg
    image: Leg
    left: int  # the tile's first column
    width: int
    is_level: int  # whether the output's rows and columns run along the field's


@routine
def start_tile(
    tracer: Tracer, operation: Operation, projection: Projection, left: int, width: int, soft_x: float, soft_y: float
) -> int:
    """Get ready for the rows of some columns. `projection` stands in for the operation's own, and leads to a window."""
    tracer.left = left
    tracer.width = width
    tracer.matrix = projection.matrix
    set_leg(tracer.image, projection, soft_x, soft_y)
    tracer.image.blends_ends = projection.border == WRAP
    if address(tracer.displacer.field):
        outer = operation.bend.outer
        softness = 0.0 if operation.mode == NEAREST else 1.0
        set_leg(tracer.outer, outer, softness * outer.pixel[X], softness * outer.pixel[Y])
        set_leg(tracer.canvas, operation.bend.canvas, softness, softness)
        tracer.outer_matrix = outer.matrix
        tracer.is_level = outer.matrix[1] == 0 and outer.matrix[3] == 0 and not is_perspective(outer.matrix)
        forget_expansions(tracer.displacer)
    return 0


@helper
def _are_same(first: Vector, second: Vector) -> bool:
    return bool(matches(reinterpret(first, np.int32) ^ reinterpret(second, np.int32), 0) == ALL_LANES)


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
        xs, ys, covers = arrive(tracer.outer, xs, ys, covers)
        store(tracer.displacer.xs + column, xs)
        store(tracer.displacer.ys + column, ys)
        store(tracer.covers + column, covers)
        columns += LANES
    return 0


@helper
def _times_row(matrix: Floats, number: int, xs: Vector, ys: Vector) -> Vector:
    return xs * matrix[3 * number] + ys * matrix[3 * number + 1] + matrix[3 * number + 2]


@routine
def trace_row(tracer: Tracer, places: Places, row: int) -> int:
    """Fill the arrays of `places`, and the tracer's covers and states, for the tile's part of an output row."""
    has_field = address(tracer.displacer.field) != 0
    matrix = tracer.matrix
    has_perspective = is_perspective(matrix)
    short_matrix = cast(local_words(), np.float32)
    if has_field:
        _onto_canvas(tracer, row)
        if tracer.is_level:
            displace_level(tracer.displacer, tracer.width)
        else:
            displace_anywhere(tracer.displacer, tracer.width)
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
            canvas_xs = load(tracer.displacer.xs + column, LANES)
            canvas_ys = load(tracer.displacer.ys + column, LANES)
            covers = load(tracer.covers + column, LANES)
            canvas_xs, canvas_ys, covers = arrive(tracer.canvas, canvas_xs, canvas_ys, covers)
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
        xs, ys, covers = arrive(tracer.image, xs, ys, covers)

        state = WHOLE
        if not _are_same(covers, ones):
            state = BARE if matches(reinterpret(covers, np.int32), 0) == ALL_LANES else PARTIAL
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
