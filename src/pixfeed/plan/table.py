"""The plan: one row per output image, each with its own list of operations."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.memory import Doubles, Floats, Struct

OPCODES = (
    "copy",
    "resample",
    "warp",
    "pick",
    "convert",
    "measure",
    "channels",
    "tone",
    "stretch",
    "equalize",
    "clahe",
    "filter",
    "noise",
    "erase",
)
COPY, RESAMPLE, WARP, PICK, CONVERT, MEASURE, CHANNELS, TONE, STRETCH, EQUALIZE, CLAHE, FILTER, NOISE, ERASE = range(
    len(OPCODES)
)
VALUE_COUNT = 10
WHOLE = 1 << 40  # a margin that takes in any image


class Axis(Struct):
    """How an operation reads along one axis.

    It sees `length` input pixels, of which number j is at `origin + direction * j`. It resizes those to `scaled`.
    Output pixel i, of `size`, is number `offset + step * i` of the result; outside it, the border rule applies.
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


class Operation(Struct):
    """COPY crops, pads and flips. RESAMPLE crops, resizes and flips. CONVERT crops, and changes values and layout.

    WARP and PICK follow their projection into the `length` pixels from `origin` on; PICK takes the nearest pixel.
    The others crop, and then do what their kernel's module says.
    """

    opcode: int
    mode: int  # a position in BORDERS, INTERPOLATIONS, DTYPES, TONES or FILTERS, by opcode
    antialias: int
    floors: int  # for a nearest resize: see Conventions
    constants: int  # where its fill, or its gains and then biases, start in the plan's constants; -1 for none
    channels: int  # of its output, or 0 for as many as its input's
    run: int  # how many operations, from this one on, its kernel does in one pass
    y: Axis
    x: Axis
    values: Annotated[Floats, VALUE_COUNT]  # its own parameters
    projection: Projection


class Row(Struct):
    source: int
    slot: int  # which output image it writes
    count: int  # of operations; the last is a CONVERT or a MEASURE


Grouping: TypeAlias = Literal["single", "flat", "axis"]  # how the copies of a sample stand in a batch


@dataclass(frozen=True)
class Plan:
    """Rows are sorted by source, so that a source is decoded once for all of its rows."""

    rows: NDArray[np.void]  # Row
    operations: NDArray[np.void]  # Operation, (rows, most operations)
    regions: NDArray[np.void]  # Region: the part of each source that its rows read
    constants: NDArray[np.float32]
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
