"""Requests: primitives in the form that compiled code reads. A draft writes them, and the planner fuses them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Doubles, Floats, Pointer, Struct
from pixfeed.plan.operations.base import MOST_PARAMETERS
from pixfeed.plan.operations.values import Binding
from pixfeed.plan.table import Grid
from pixfeed.support.addresses import address_of
from pixfeed.system.pool import TABLES

# The kinds of request. A row that a primitive does not apply to has NOTHING. VALUES works on each pixel in its place,
# and KEEP_OBJECTS touches no pixel.
NOTHING, WINDOW, FLIP, RESCALE, PROJECTION, VALUES, KEEP_OBJECTS, TRANSPOSITION, DISPLACEMENT = range(9)
# The values of a KEEP_OBJECTS request.
LEAST_WIDTH, LEAST_HEIGHT, LEAST_AREA, LEAST_VISIBILITY, MOST_RATIO, RESETS_VISIBILITY, LEAST_OUTLINED = range(7)


class Request(Struct):
    """One primitive for one row. Fields that its kind does not use are zero."""

    kind: int
    opcode: int  # for VALUES
    mode: int  # these six are as in Operation
    antialias: int
    constants: int
    channels: int
    data: Floats
    data_size: int
    top: int  # for FLIP, whether to flip that axis; for VALUES, its margin
    left: int
    height: int
    width: int
    matrix: Doubles
    values: Floats
    field: Pointer[Grid]  # for DISPLACEMENT
    field_at: int  # where in `Draft.field_memory` it may be written
    border: int  # of a PROJECTION or a DISPLACEMENT, as in Projection
    fill_number: int  # of those: the same for the same fills of images and masks, and 0 if none can show
    round_objects: int
    box_matrix: Doubles  # or null
    by_centres: int
    by_corners: int  # as `Conventions.boxes_by_corners`
    floors_images: int  # these four are as in Conventions
    floors_masks: int
    resamples_alone: int
    as_pillow: int


@helper
def touches_no_pixel(kind: Any) -> Any:
    """For a kind of request, or in Python for an array of them."""
    return (kind == NOTHING) | (kind == KEEP_OBJECTS)


@helper
def is_warp(request: Request) -> bool:
    return request.kind == PROJECTION or request.kind == DISPLACEMENT


@helper
def size_after(request: Request, height: int, width: int) -> tuple[int, int]:
    """The size that a request gives a picture of this one."""
    return (request.height, request.width) if request.height else (height, width)


def join_requests(requests: Sequence[NDArray[np.void]], row_count: int) -> NDArray[np.void]:
    """One array of (primitives, rows), from an array of requests for each primitive."""
    return TABLES.stacked(requests, row_count, Request.dtype)


def borders_of(requests: NDArray[np.void]) -> NDArray[np.int64]:
    """The border rule of each request that pads. One that is CONSTANT or less shows a fill."""
    return np.where(requests["kind"] == WINDOW, requests["mode"], requests["border"])


def row_addresses(array: NDArray[np.generic]) -> int | NDArray[np.int64]:
    """Where each item along the first axis starts. A lone item gives one address, which all rows can share."""
    if len(array) == 1:
        return address_of(array)
    return address_of(array) + array.strides[0] * np.arange(len(array))


def parameter_rows(binding: Binding, row_count: int) -> NDArray[np.float32]:
    """Each row's parameters, in the order in which the operation's entry names them."""
    values = np.empty((row_count, MOST_PARAMETERS), np.float32)
    for position, name in enumerate(binding.operation.parameters):
        values[:, position] = binding.parameters[name]
    return values
