"""What a draft knows: its requests so far, what its rows look like after them, and the conversion that is waiting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import MOST_PIXELS, Rows, check_sizes, per_channel
from pixfeed.plan.conversions import keeps_values
from pixfeed.plan.primitives import DTYPES, LARGEST, Conventions, Convert, Images, PerRow
from pixfeed.plan.requests import (
    DISPLACEMENT,
    FLIP,
    KEEP_OBJECTS,
    PROJECTION,
    RESCALE,
    TRANSPOSITION,
    VALUES,
    WINDOW,
    Request,
)
from pixfeed.plan.table import CONVERT, NO_CONSTANTS, Grouping
from pixfeed.system.pool import TABLES

ALL = slice(None)
OWN_CONVENTIONS = Conventions()

# The most operations that a request can add to a row. One that changes values may need a COPY before it, for a flip.
OPERATIONS_ADDED = {
    FLIP: 0,
    TRANSPOSITION: 1,
    WINDOW: 1,
    RESCALE: 1,
    PROJECTION: 1,
    DISPLACEMENT: 1,
    VALUES: 2,
    KEEP_OBJECTS: 0,
}


class DraftState:
    """The part of a `Draft` that every primitive's requests go through. It starts with one row for each source."""

    def __init__(self, images: Images) -> None:
        self.original = images
        self.copies = 1  # rows for each source
        self.mask_stride = 1  # at which instance masks come out
        self.grouping: Grouping = "single"

        # What the rows look like after the primitives so far.
        self._images = Images(
            images.height.copy(), images.width.copy(), images.channels, images.dtype, images.white, images.samples
        )
        self._brightness = images.from_brightness or Convert(  # from a brightness of 0 to 1 to a value
            images.dtype, (images.white or 1,) * images.channels, (0,) * images.channels
        )
        self._reversed = False
        self._stored_dtype = images.dtype  # what the operations so far leave in memory
        self._pending: Convert | None = None  # it waits, so that crops and flips run first and conversions merge

        self._requests: list[NDArray[np.void]] = []
        self._moves: dict[int, Conventions] = {}  # the numbers of the requests that move pixels, with their steps' ways
        self._followed: list[int] = []  # the numbers of the requests that move pixels or drop objects
        self._arguments: list[NDArray[Any]] = []  # arrays that requests point at, and that the planner copies from
        self._field_bytes = 0

        # What goes into the plan besides the requests.
        self._constants: list[float] = []
        self._data: list[NDArray[Any]] = []
        self._kernels: set[tuple[int, str]] = set()
        self._expects: tuple[float, float] | None = None
        self._most_operations = 1

    def images(self, rows: Rows = ALL) -> Images:
        """What these rows look like after the primitives so far."""
        images = self._images
        return Images(
            images.height[rows].copy(),
            images.width[rows].copy(),
            images.channels,
            images.dtype,
            images.white,
            images.samples[rows],
            from_brightness=self._brightness,
        )

    def _request(
        self, rows: Rows, kind: int, moves_by: Conventions | None = None, **fields: object
    ) -> NDArray[np.void]:
        """Append a request for each of these rows. One that masks take too has its conventions in `moves_by`."""
        requests = TABLES.zeros(len(self._images.height), Request.dtype)
        requests["kind"][rows] = kind
        for name, value in fields.items():
            requests[name][rows] = value
        if moves_by is not None:
            if moves_by.boxes_by_corners:
                requests["by_corners"] = True
            self._moves[len(self._requests)] = moves_by
            self._followed.append(len(self._requests))
        self._requests.append(requests)
        self._most_operations += OPERATIONS_ADDED[kind]
        return requests

    def _add_constants(self, values: tuple[float, ...]) -> int:
        """Put a value for each channel in the plan's constants, and return where they start."""
        start = len(self._constants)
        self._constants += per_channel(values, self._images)
        return start

    def _set_size(self, rows: Rows, height: PerRow, width: PerRow) -> None:
        self._images.height[rows] = height
        self._images.width[rows] = width
        is_one_size = type(height) is int and type(width) is int  # which is far quicker to check than arrays are
        if not (is_one_size and height > 0 and width > 0 and height * width <= MOST_PIXELS):
            check_sizes(self._images)

    def _note_pillow(self, requests: NDArray[np.void], conventions: Conventions) -> None:
        if conventions.as_pillow and self._stored_dtype == "uint8":
            requests["as_pillow"] = True

    def _flush(self) -> None:
        """Request the conversion that is waiting, if there is one."""
        if self._pending:
            self._request_conversion()

    def _convert_rows(self, rows: Rows, dtype: str, gain: float = 1) -> None:
        """Scale only these rows, and hold them in another type, rounding to the nearest. Steps see no change."""
        constants = self._add_constants((gain,))
        self._add_constants((0.5 if dtype in LARGEST else 0,))
        self._request_type(rows, dtype, constants)

    def _request_conversion(self, is_output: bool = False) -> None:
        """Request the conversion that is waiting, or a plain copy if there is none."""
        convert = self._pending or Convert(self._images.dtype)
        self._pending = None
        dtype = convert.dtype if is_output or convert.dtype in LARGEST else "float32"  # half floats are only for output
        constants = NO_CONSTANTS
        if dtype != self._stored_dtype or not keeps_values(convert):
            constants = self._add_constants(convert.gain)
            self._add_constants(convert.bias)
        self._request_type(ALL, dtype, constants)

    def _request_type(self, rows: Rows, dtype: str, constants: int) -> None:
        self._kernels.add((CONVERT, self._stored_dtype))
        self._request(rows, VALUES, opcode=CONVERT, mode=DTYPES.index(dtype), constants=constants)
        self._stored_dtype = dtype
