"""Adapt an image's geometric requests to a layer: a mask or another picture that covers the image."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.geometry import CONSTANT
from pixfeed.plan.operation_table import opcode_of
from pixfeed.plan.operations.holes import HOLES_OPERATION
from pixfeed.plan.primitives import DTYPES, Conventions
from pixfeed.plan.requests import DISPLACEMENT, PROJECTION, VALUES, WINDOW, Request, borders_of, join_requests
from pixfeed.plan.table import CONVERT, COPY, NO_CONSTANTS, PICK, RESAMPLE, TRANSPOSE, WARP

# Gives a layer's padding, by channel, from the mask fill that a step has.
FillFor: TypeAlias = Callable[[float | None], Sequence[float]]

_PADS_OR_PAINTS = np.isin(np.arange(DISPLACEMENT + 1), (PROJECTION, DISPLACEMENT, VALUES))  # by the kind of request


def layer_requests(geometry: Sequence[NDArray[np.void]], row_count: int, dtype: str, mirrors: bool) -> NDArray[np.void]:
    """A copy of the requests that move pixels, with one more that writes the output, as (primitives, rows).

    Without `mirrors`, every kind of padding becomes a fill.
    """
    output = np.zeros(row_count, Request.dtype)
    output["kind"] = VALUES
    output["opcode"] = CONVERT
    output["mode"] = DTYPES.index(dtype)
    output["constants"] = NO_CONSTANTS
    requests = join_requests([*geometry, output], row_count)
    if not mirrors:
        requests["mode"][requests["kind"] == WINDOW] = CONSTANT
        requests["border"] = np.minimum(requests["border"], CONSTANT)
    return requests


def replace_fills(
    requests: NDArray[np.void],
    conventions: Sequence[Conventions],
    channels: int,
    fill_for: FillFor,
) -> list[float]:
    """Point the requests at the layer's own fills, and return the constants that hold those.

    `conventions` has an item for each primitive that moves pixels.
    """
    constants = [0.0] * channels  # for padding that repeats the image, and so shows no fill
    moves = requests[: len(conventions)]
    has_padding = np.where(moves["kind"] == WINDOW, moves["constants"] != NO_CONSTANTS, _PADS_OR_PAINTS[moves["kind"]])
    if not np.count_nonzero(has_padding):
        return constants
    for primitive_requests, pads, step_conventions in zip(moves, has_padding, conventions, strict=True):
        starts = primitive_requests["constants"]
        fills = pads & (borders_of(primitive_requests) <= CONSTANT)
        starts[pads] = 0
        if np.count_nonzero(fills):
            starts[fills] = len(constants)
            constants += fill_for(step_conventions.mask_fill)
    return constants


def layer_kernels(image_kernels: set[tuple[int, str]], dtype: str, nearest: bool) -> set[tuple[int, str]]:
    """The (opcode, dtype) pairs that a layer's plan may use, from those that its image's may use."""
    opcodes = {opcode for opcode, _ in image_kernels} & {TRANSPOSE, RESAMPLE, WARP, PICK, opcode_of(HOLES_OPERATION)}
    if nearest and WARP in opcodes:
        opcodes.remove(WARP)
        opcodes.add(PICK)
    return {(opcode, dtype) for opcode in (COPY, CONVERT, *opcodes)}
