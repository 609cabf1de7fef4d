"""How one request moves points. Boxes, keypoints, outlines and vectors all follow the pixels by this."""

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Bytes, Doubles, Pointer, cast, copy
from pixfeed.plan.displacements import write_field
from pixfeed.plan.projection import MATRIX_SIZE, set_identity
from pixfeed.plan.requests import DISPLACEMENT, FLIP, PROJECTION, RESCALE, TRANSPOSITION, WINDOW, Request
from pixfeed.plan.table import Grid


@helper
def set_matrix(matrix: Doubles, request: Request, height: int, width: int, mirrors_pixels: int) -> None:
    """Write the matrix by which a request moves the points of a picture of this size.

    With `mirrors_pixels`, a flip takes x to `width - 1 - x`, as other libraries' flips do for keypoints.
    A DISPLACEMENT has the identity. Its points go through `displace_point`, with the field that `field_of` gives.
    """
    set_identity(matrix)
    if request.kind == WINDOW:
        matrix[2] = -request.left
        matrix[5] = -request.top
    elif request.kind == RESCALE:
        matrix[0] = request.width / width
        matrix[4] = request.height / height
    elif request.kind == FLIP:
        if request.left:
            matrix[0] = -1
            matrix[2] = width - mirrors_pixels
        if request.top:
            matrix[4] = -1
            matrix[5] = height - mirrors_pixels
    elif request.kind == PROJECTION:
        copy(matrix, request.matrix, MATRIX_SIZE)
    elif request.kind == TRANSPOSITION:
        matrix[0] = matrix[4] = 0.0
        matrix[1] = matrix[3] = 1.0


@helper
def written_field(request: Request, field_memory: Bytes) -> Pointer[Grid]:
    """A DISPLACEMENT's field, once `field_of` has written it."""
    field: Pointer[Grid] = cast(field_memory + request.field_at, request.field[0])
    return field


@helper
def field_of(request: Request, field_memory: Bytes) -> Pointer[Grid]:
    """A request's field of displacements, written into its own part of a `Draft.field_memory`; or null."""
    field: Pointer[Grid] = cast(0, request.field[0])
    if request.kind == DISPLACEMENT:
        write_field(field_memory + request.field_at, request.field)
        field = written_field(request, field_memory)
    return field


@helper
def append_matrix(transform: Doubles, matrix: Doubles) -> None:
    """Replace `transform` by `matrix @ transform`."""
    for column in range(3):
        x = transform[column]
        y = transform[3 + column]
        depth = transform[6 + column]
        for start in range(0, MATRIX_SIZE, 3):
            transform[start + column] = matrix[start] * x + matrix[start + 1] * y + matrix[start + 2] * depth
