"""Collect the primitives that steps ask for, keeping track of what each row looks like so far."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import RowError
from pixfeed.native.picture import Region
from pixfeed.plan.planner import CONVERSION, FLIP, MEASUREMENT, RESCALE, WINDOW, Request, fuse
from pixfeed.plan.primitives import (
    BORDERS,
    DTYPES,
    INTERPOLATIONS,
    LARGEST,
    Convert,
    Flip,
    Images,
    Measure,
    PerRow,
    Primitive,
    Repeat,
    Rescale,
    Window,
)
from pixfeed.plan.table import CONVERT, COPY, MEASURE, RESAMPLE, Grouping, Operation, Plan, Row

MOST_PIXELS = 1 << 30  # that a step may make of one image

Rows = slice | NDArray[np.int64]
ALL = slice(None)


def _composed(first: Convert, then: Convert) -> Convert:
    gain = tuple(before * gain for before, gain in zip(first.gain, then.gain, strict=True))
    bias = tuple(before * gain + bias for before, gain, bias in zip(first.bias, then.gain, then.bias, strict=True))
    return replace(then, gain=gain, bias=bias)


class Draft:
    """A plan in the making. It starts with one row per source."""

    def __init__(self, images: Images) -> None:
        self._original = images
        self._images = replace(images, height=images.height.copy(), width=images.width.copy())
        self.copies = 1
        self._grouping: Grouping = "single"
        self._brightness = Convert(images.dtype, (images.white or 1,) * images.channels, (0,) * images.channels)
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
        self.moves_pixels |= not isinstance(primitive, Convert | Measure)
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
                else:
                    self._check_inside(primitive, rows)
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
            case Repeat(count, flatten):
                self.copies *= count
                self._grouping = "flat" if flatten and self._grouping != "axis" else "axis"
                self._requests = [requests.repeat(count) for requests in self._requests]
                now = self._images
                self._images = replace(now, height=now.height.repeat(count), width=now.width.repeat(count))
            case Measure():
                self._flush()
                self._kernels.add((MEASURE, self._stored))
                self._request(ALL, kind=MEASUREMENT, constants=self._keep((self._images.white or 1,)))
                self._set_size(ALL, 1, 3)
                self._images = replace(self._images, dtype="float64")

    def finish(self) -> Plan:
        if self._images.dtype != "float64":  # a measurement writes the output itself
            self._flush(final=True)
        now, sources = self._images, len(self._original.height)
        count, slots = len(now.height), np.arange(len(now.height))
        rows, regions = np.empty(count, Row.dtype), np.empty(sources, Region.dtype)
        rows["source"], rows["slot"] = slots // self.copies, slots
        operations = np.empty((count, self._most_operations), Operation.dtype)
        requests = np.frombuffer(b"".join(self._requests), Request.dtype)  # type: ignore[arg-type]
        heights, widths = np.ascontiguousarray(self._original.height), np.ascontiguousarray(self._original.width)
        fuse(rows, count, requests, len(self._requests), heights, widths, operations, self._most_operations, regions)
        return Plan(
            rows=rows,
            operations=operations,
            regions=regions,
            constants=np.array(self._constants, np.float32),
            height=now.height,
            width=now.width,
            channels=now.channels,
            dtype=now.dtype,
            gain=self._brightness.gain,
            bias=self._brightness.bias,
            copies=self.copies,
            grouping=self._grouping,
            kernels=frozenset(self._kernels),
        )

    def _check_inside(self, window: Window, rows: Rows) -> None:
        below = self._images.height[rows] - window.top - window.height
        right = self._images.width[rows] - window.left - window.width
        outside = (below | right | window.top | window.left) < 0
        if outside.any():
            row = int(np.arange(len(self._images.height))[rows][outside.argmax()])
            raise RowError(row, "its window reaches outside the image, but has no border")

    def _request(self, rows: Rows, **fields: object) -> None:
        requests = np.zeros(len(self._images.height), Request.dtype)
        for name, value in fields.items():
            requests[name][rows] = value
        self._requests.append(requests)
        self._most_operations += {FLIP: 0, CONVERSION: 2, MEASUREMENT: 2}.get(fields["kind"], 1)  # type: ignore[call-overload]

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
        convert = replace(convert, gain=tuple(gain), bias=tuple(bias))
        if self._pending and self._pending.dtype in LARGEST:  # clipping must happen where it was asked for
            self._flush()
        self._pending = _composed(self._pending, convert) if self._pending else convert
        self._brightness = _composed(self._brightness, convert)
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
