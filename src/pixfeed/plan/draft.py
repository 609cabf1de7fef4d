"""Collect the primitives that steps ask for, keeping track of what each row looks like so far."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import RowError
from pixfeed.native.picture import Region
from pixfeed.plan.planner import CONVERSION, FLIP, RESCALE, WINDOW, Request, fuse
from pixfeed.plan.primitives import (
    BORDERS,
    DTYPES,
    INTERPOLATIONS,
    LARGEST,
    Convert,
    Flip,
    Images,
    PerRow,
    Primitive,
    Rescale,
    Window,
)
from pixfeed.plan.table import CONVERT, COPY, RESAMPLE, Operation, Plan, Row

MOST_PIXELS = 1 << 30  # that a step may make of one image

Rows = slice | NDArray[np.int64]
ALL = slice(None)


class Draft:
    """A plan in the making. `sources` gives each row's source, in ascending order; by default each has one row."""

    def __init__(self, images: Images, sources: NDArray[np.int64] | None = None) -> None:
        self._original = images
        self._sources = np.arange(len(images.height)) if sources is None else sources
        self._images = replace(images, height=images.height[self._sources], width=images.width[self._sources])
        self._requests: list[NDArray[np.void]] = []
        self._constants: list[float] = []
        self._kernels: set[tuple[int, str]] = set()
        self._most_operations = 1
        self.moves_pixels = False
        self._stored = images.dtype  # what the operations so far leave in memory
        self._pending: Convert | None = None  # waits, so that crops and flips run first and conversions merge

    def images(self, rows: Rows = ALL) -> Images:
        now = self._images
        return Images(now.height[rows].copy(), now.width[rows].copy(), now.channels, now.dtype, now.white)

    def add(self, primitive: Primitive, rows: Rows = ALL) -> None:
        """Append a primitive to these rows. Its arrays have one value for each of them."""
        self.moves_pixels |= not isinstance(primitive, Convert)
        match primitive:
            case Flip(vertical, horizontal):
                self._kernels.add((COPY, self._stored))
                self._request(rows, kind=FLIP, top=vertical, left=horizontal)
            case Window(top, left, height, width, border, fill):
                mode, constants = 0, -1
                if border is not None:
                    fill = self._checked_fill(fill) if border == "constant" else (0,)
                    self._flush()
                    self._kernels.add((COPY, self._stored))
                    mode, constants = BORDERS.index(border), self._keep(fill)
                self._set_size(rows, height, width)
                self._request(
                    rows, kind=WINDOW, mode=mode, constants=constants, top=top, left=left, height=height, width=width
                )
            case Rescale(height, width, interpolation, antialias):
                self._flush()
                self._kernels.add((RESAMPLE, self._stored))
                self._set_size(rows, height, width)
                mode, antialias = INTERPOLATIONS.index(interpolation), antialias and interpolation != "nearest"
                self._request(rows, kind=RESCALE, mode=mode, antialias=antialias, height=height, width=width)
            case Convert():
                self._convert(primitive)

    def finish(self) -> Plan:
        self._flush(final=True)
        count = len(self._sources)
        rows = np.empty(count, Row.dtype)
        rows["source"], rows["slot"] = self._sources, np.arange(count)
        operations = np.empty((count, self._most_operations), Operation.dtype)
        regions = np.empty(len(self._original.height), Region.dtype)
        requests = np.frombuffer(b"".join(self._requests), Request.dtype)  # type: ignore[arg-type]
        heights, widths = np.ascontiguousarray(self._original.height), np.ascontiguousarray(self._original.width)
        fuse(rows, count, requests, len(self._requests), heights, widths, operations, self._most_operations, regions)
        now, constants = self._images, np.array(self._constants, np.float32)
        return Plan(
            rows,
            operations,
            regions,
            constants,
            now.height,
            now.width,
            now.channels,
            now.dtype,
            frozenset(self._kernels),
        )

    def _request(self, rows: Rows, **fields: object) -> None:
        requests = np.zeros(len(self._sources), Request.dtype)
        for name, value in fields.items():
            requests[name][rows] = value
        self._requests.append(requests)
        self._most_operations += {FLIP: 0, CONVERSION: 2}.get(fields["kind"], 1)  # type: ignore[call-overload]

    def _set_size(self, rows: Rows, height: PerRow, width: PerRow) -> None:
        now = self._images
        now.height[rows], now.width[rows] = height, width
        empty = np.minimum(now.height, now.width) < 1
        wrong = empty | (now.width * now.height.astype(float) > MOST_PIXELS)
        if wrong.any():
            row = int(wrong.argmax())
            problem = "which is empty" if empty[row] else f"over the limit of {MOST_PIXELS:,} pixels"
            raise RowError(row, f"the image would become {now.height[row]} x {now.width[row]}, {problem}")

    def _per_channel(self, values: tuple[float, ...]) -> list[float]:
        channels = self._images.channels
        if len(values) not in (1, channels):
            raise RowError(0, f"it has {len(values)} values for an image with {channels} channel{'s' * (channels > 1)}")
        return list(values) * (channels // len(values))

    def _checked_fill(self, fill: tuple[float, ...]) -> tuple[float, ...]:
        dtype = self._images.dtype
        if dtype in LARGEST and not all(0 <= value <= LARGEST[dtype] and value == int(value) for value in fill):
            raise RowError(0, f"the image is {dtype}, so the fill must be whole numbers from 0 to {LARGEST[dtype]}")
        return fill

    def _keep(self, *groups: tuple[float, ...]) -> int:
        start = len(self._constants)
        for values in groups:
            self._constants += self._per_channel(values)
        return start

    def _convert(self, convert: Convert) -> None:
        gain, bias = self._per_channel(convert.gain), self._per_channel(convert.bias)
        if self._pending and self._pending.dtype in LARGEST:  # clipping must happen where it was asked for
            self._flush()
        if self._pending:
            bias = [before * g + b for before, g, b in zip(self._pending.bias, gain, bias, strict=True)]
            gain = [before * g for before, g in zip(self._pending.gain, gain, strict=True)]
        self._pending = replace(convert, gain=tuple(gain), bias=tuple(bias))
        self._images = replace(self._images, dtype=convert.dtype, white=convert.white)

    def _flush(self, final: bool = False) -> None:
        if self._pending is None and not final:
            return
        convert, self._pending = self._pending or Convert(self._images.dtype), None
        dtype = convert.dtype if final or convert.dtype in LARGEST else "float32"  # half floats are only for output
        unchanged = dtype == self._stored and set(convert.gain) == {1} and set(convert.bias) == {0}
        self._kernels.add((CONVERT, self._stored))
        constants = -1 if unchanged else self._keep(convert.gain, convert.bias)
        self._request(ALL, kind=CONVERSION, mode=DTYPES.index(dtype), constants=constants)
        self._stored = dtype
