"""Turn a field of vectors, such as optical flow, as a row's geometric primitives have turned its picture.

A vector leads from one place to another, and the new one leads between the places that those two have moved to. For
most rows that is one 2 x 2 matrix. Under perspective or a field of displacements, or in a border that repeats the
picture, it differs from pixel to pixel: then each pixel is traced back to the source, and the end of its vector
forwards again.
"""

from math import floor
from typing import Annotated

from pixfeed.fields.point_moves import append_matrix, field_of, set_matrix
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Doubles, Floats, Ints, Pointer, Struct, address
from pixfeed.plan.displacements import displace_point, trace_point
from pixfeed.plan.geometry import EDGE, SYMMETRIC
from pixfeed.plan.projection import (
    DEPTH,
    MATRIX_SIZE,
    WRAP,
    X,
    Y,
    apply,
    clamped,
    fold_or_wrap,
    invert,
    is_perspective,
    projected,
    set_identity,
)
from pixfeed.plan.requests import WINDOW, Request, size_after
from pixfeed.plan.table import Grid

_NO_MIRROR = -1
_FAR = 1e15  # and still a whole number of pixels


class VectorField(Struct):
    """One row's output."""

    vectors: Floats  # x and y for each pixel
    pitch: int  # in pixels, from one of its rows to the next


class Leg(Struct):
    """One request, as it moves points."""

    forwards: Annotated[Doubles, MATRIX_SIZE]
    backwards: Annotated[Doubles, MATRIX_SIZE]
    field: Pointer[Grid]  # of displacements, or null
    point: Annotated[Doubles, 2]  # work memory, for going through that
    border: int  # if it pads with copies of the picture; otherwise _NO_MIRROR
    height: int  # of its input
    width: int
    # For the pixel that is being traced: its place in the input is `sign * place + shift` in the padded input.
    sign: Annotated[Doubles, 2]
    shift: Annotated[Doubles, 2]


@helper
def _moved(matrix: Doubles, x: float, y: float) -> tuple[float, float]:
    return projected(matrix, x, y) if apply(matrix, DEPTH, x, y) != 0 else (_FAR, _FAR)


@helper
def _folded(leg: Leg, axis: int, place: float, length: int) -> float:
    """The place in the input that a place in the padded input shows. The leg notes the way back."""
    leg.sign[axis] = 1.0
    leg.shift[axis] = 0.0
    if leg.border == _NO_MIRROR or length == 1:
        return place
    pixel = floor(clamped(place, -_FAR, _FAR))
    period = 2 * length if leg.border == SYMMETRIC else 2 * (length - 1)
    if leg.border != WRAP and pixel % period >= length:
        leg.sign[axis] = -1.0
    folded = fold_or_wrap(pixel, length, leg.border) + 0.5 + leg.sign[axis] * (place - pixel - 0.5)
    leg.shift[axis] = place - leg.sign[axis] * folded
    return float(folded)


@routine
def _trace(vector: Floats, column: int, row: int, legs: Pointer[Leg], count: int) -> int:
    """Turn the vector of one output pixel."""
    x = column + 0.5
    y = row + 0.5
    for number in range(count - 1, -1, -1):
        leg = legs[number]
        x, y = _moved(leg.backwards, x, y)
        if address(leg.field):
            leg.point[X] = x
            leg.point[Y] = y
            trace_point(leg.point, leg.field)
            x = leg.point[X]
            y = leg.point[Y]
        x = _folded(leg, X, x, leg.width)
        y = _folded(leg, Y, y, leg.height)
    x += vector[X]
    y += vector[Y]
    for number in range(count):
        leg = legs[number]
        x, y = _moved(leg.forwards, leg.sign[X] * x + leg.shift[X], leg.sign[Y] * y + leg.shift[Y])
        if address(leg.field):
            leg.point[X] = x
            leg.point[Y] = y
            displace_point(leg.point, leg.field)
            x = leg.point[X]
            y = leg.point[Y]
    vector[X] = x - (column + 0.5)
    vector[Y] = y - (row + 0.5)
    return 0


@helper
def _turn_alike(vectors: Floats, count: int, matrix: Doubles) -> None:
    """Turn some vectors by one affine matrix."""
    depth = matrix[3 * DEPTH + DEPTH]
    x_by_x = matrix[3 * X + X] / depth
    x_by_y = matrix[3 * X + Y] / depth
    y_by_x = matrix[3 * Y + X] / depth
    y_by_y = matrix[3 * Y + Y] / depth
    for at in range(0, 2 * count, 2):
        x = vectors[at + X]
        y = vectors[at + Y]
        vectors[at + X] = x_by_x * x + x_by_y * y
        vectors[at + Y] = y_by_x * x + y_by_y * y


@routine
def turn_vectors(
    fields: Pointer[VectorField],
    first: int,
    end: int,
    requests: Pointer[Request],
    request_count: int,
    row_count: int,
    heights: Ints,
    widths: Ints,
    legs: Pointer[Leg],
    field_memory: Bytes,
) -> int:
    """Turn the vectors of these rows in place, by a draft's `Moves`. `legs` has room for one more than its requests."""
    whole_way = legs[request_count].forwards
    for row in range(first, end):
        field = fields[row]
        height = heights[row]
        width = widths[row]
        is_uneven = False
        set_identity(whole_way)
        for position in range(request_count):
            request = requests[position * row_count + row]
            leg = legs[position]
            set_matrix(leg.forwards, request, height, width, False)
            invert(leg.backwards, leg.forwards)
            append_matrix(whole_way, leg.forwards)
            leg.field = field_of(request, field_memory)
            border = request.mode if request.kind == WINDOW else request.border
            leg.border = border if border > EDGE else _NO_MIRROR
            is_uneven |= border > EDGE or address(leg.field) != 0
            leg.height = height
            leg.width = width
            height, width = size_after(request, height, width)

        for y in range(height):
            line = field.vectors + 2 * y * field.pitch
            if not (is_uneven or is_perspective(whole_way)):
                _turn_alike(line, width, whole_way)
                continue
            for x in range(width):
                if line[2 * x + X] != 0 or line[2 * x + Y] != 0:  # so that the fill stays exactly 0
                    _trace(line + 2 * x, x, y, legs, request_count)
    return 0
