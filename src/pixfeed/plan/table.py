"""The plan: one row for each output image, each with its own list of operations."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.memory import Doubles, Floats, Ints, Pointer, Struct
from pixfeed.plan.operation_table import opcode_of
from pixfeed.plan.operations.base import MOST_PARAMETERS
from pixfeed.plan.operations.formats import CHANNELS_OPERATION, CONVERT_OPERATION, MEASURE_OPERATION
from pixfeed.plan.operations.geometry import (
    COPY_OPERATION,
    PICK_OPERATION,
    RESAMPLE_OPERATION,
    TRANSPOSE_OPERATION,
    WARP_OPERATION,
)

# The operations that the planner makes by itself. No other opcode needs a name.
COPY = opcode_of(COPY_OPERATION)
TRANSPOSE = opcode_of(TRANSPOSE_OPERATION)
RESAMPLE = opcode_of(RESAMPLE_OPERATION)
WARP = opcode_of(WARP_OPERATION)
PICK = opcode_of(PICK_OPERATION)
CONVERT = opcode_of(CONVERT_OPERATION)
CHANNELS = opcode_of(CHANNELS_OPERATION)
MEASURE = opcode_of(MEASURE_OPERATION)

NO_CONSTANTS = -1  # for an operation with no fill, gains or biases
NO_BORDER = -1


class Axis(Struct):
    """How an operation reads along one axis.

    It sees `length` input pixels, of which number j is at `origin + direction * j`. It resizes those to `scaled`.
    Output pixel i, of `size`, is number `offset + step * i` of the result; outside it, the border rule applies.

    An operation that changes values neither resizes nor flips, and its output lies inside what it sees.
    """

    origin: int
    direction: int
    length: int
    scaled: int
    offset: int
    step: int
    size: int
    margin: int  # the pixels that it also reads on each side of those that it outputs


class Projection(Struct):
    """Where a warp's output lies in its input, in continuous coordinates. See `plan.projection`."""

    matrix: Annotated[Doubles, 9]
    low: Annotated[Doubles, 2]  # the image's edges, in x and y; beyond them is the fill
    high: Annotated[Doubles, 2]
    resizes: int  # whether a resize has been merged into it
    pixel: Annotated[Doubles, 2]  # the size of one of the image's pixels
    border: int  # a position in WARP_BORDERS, or NO_BORDER


class NoiseRecipe(Struct):
    """How a grid's nodes are drawn. Each pair is for x and y, and counts in cells, which have a node each."""

    seed: int
    sigma: Annotated[Doubles, 2]
    radius: Annotated[Doubles, 2]
    taps: Annotated[Ints, 2]  # on each side of the blur's middle one
    cell: Annotated[Doubles, 2]  # in pixels
    holds_edges: int  # or else they are mirrors
    part: int
    parts: int


class Grid(Struct):
    """One component of a field of displacements. Each pair is for x and y. See `plan.displacements`."""

    values: Floats  # of the nodes, row by row; null for noise that has yet to be drawn
    counts: Annotated[Ints, 2]  # of nodes
    start: Annotated[Doubles, 2]  # the first node's place
    spacing: Annotated[Doubles, 2]
    gain: float  # by which the nodes are multiplied as they are written
    reach: float  # the largest displacement
    pitch: int  # of the nodes once they are written
    floats: int  # that writing them takes
    noise: NoiseRecipe


class Bend(Struct):
    """A field of displacements in a warp, which lies on a picture of its own, the *canvas*.

    An output pixel is led to the canvas by `outer`, is displaced, and is led on by the operation's own projection.
    """

    field: Pointer[Grid]  # null if there is none
    outer: Projection  # it has NO_BORDER unless a warp follows the field
    canvas: Projection  # the edges that a displaced pixel meets; NO_BORDER unless a warp comes before the field
    whole: Annotated[Doubles, 9]  # the matrix of the whole way, without the field


class Operation(Struct):
    """One operation of one row. Each can crop, by its axes, and its entry in the table says what else it does."""

    opcode: int  # a position in the table of operations
    mode: int  # a position in its entry's modes
    antialias: int
    floors: int  # for a nearest resize: see Conventions
    as_pillow: int  # see Conventions
    constants: int  # where its fill, or its gains and then biases, start in the plan's constants; or NO_CONSTANTS
    channels: int  # of its output, or 0 for as many as its input's
    run: int  # how many operations, from this one on, its kernel does in one pass
    y: Axis
    x: Axis
    values: Annotated[Floats, MOST_PARAMETERS]  # its parameters, in the order in which its entry names them
    data: Floats  # this row's table or weights, in one of the plan's `data` arrays
    data_size: int  # in floats
    fill_number: int  # as in Request
    projection: Projection
    bend: Bend


class Row(Struct):
    """One output image."""

    source: int  # which input image it reads
    slot: int  # which output image it writes
    count: int  # of operations; the last is a CONVERT or a MEASURE


Grouping: TypeAlias = Literal["single", "flat", "axis"]  # how the copies of a sample stand in a batch


class Plan(NamedTuple):
    """All that a back end needs to make some images. Rows are sorted by source, so that each source is decoded once."""

    rows: NDArray[np.void]  # Row
    operations: NDArray[np.void]  # Operation, (rows, most operations)
    regions: NDArray[np.void]  # Region: the part of each source that its rows read
    constants: NDArray[np.float32]
    data: tuple[NDArray[Any], ...]  # what the operations point at, which must live as long as they do
    height: NDArray[np.int64]  # of each row's output
    width: NDArray[np.int64]
    channels: int
    dtype: str
    gain: tuple[float, ...]  # an output value is `brightness * gain + bias`, for a brightness from 0 to 1
    bias: tuple[float, ...]
    white: float | None  # the value of full brightness, if known
    reversed: bool  # whether the channels are in the opposite order to the source's
    copies: int  # rows per source
    grouping: Grouping
    expects: tuple[float, float] | None  # the range that its inputs' floats must mostly lie in
    kernels: frozenset[tuple[int, str]]  # every (opcode, input dtype) that the rows may use
