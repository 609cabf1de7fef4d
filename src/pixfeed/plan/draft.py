"""Collect the primitives that steps ask for, keeping track of what each row looks like so far."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.picture import Region
from pixfeed.plan.planner import FLIP, PROJECTION, RESCALE, SIEVE, VALUES, WINDOW, Request, fuse
from pixfeed.plan.primitives import (
    BORDERS,
    DTYPES,
    INTERPOLATIONS,
    LARGEST,
    UNIT_RANGE,
    Branch,
    Channels,
    Conventions,
    Convert,
    Erase,
    Flip,
    Images,
    KeepObjects,
    Measure,
    PerRow,
    Primitive,
    Repeat,
    Rescale,
    Shading,
    Tone,
    Warp,
    Window,
)
from pixfeed.plan.shading import shade_for
from pixfeed.plan.table import (
    CHANNELS,
    CONVERT,
    COPY,
    MEASURE,
    PICK,
    RESAMPLE,
    VALUE_COUNT,
    WARP,
    Grouping,
    Operation,
    Plan,
    Row,
)
from pixfeed.support.addresses import address_of
from pixfeed.support.arguments import one_of

MOST_PIXELS = 1 << 30  # that a step may make of one image

Rows = slice | NDArray[np.int64]
ALL = slice(None)
OWN_CONVENTIONS = Conventions()


@functools.lru_cache(64)
def _composed(first: Convert, then: Convert) -> Convert:
    gain = tuple(before * gain for before, gain in zip(first.gain, then.gain, strict=True))
    bias = tuple(before * gain + bias for before, gain, bias in zip(first.bias, then.gain, then.bias, strict=True))
    return Convert(then.dtype, gain, bias, then.white)


_MANY_REQUESTS = 8192  # fusing these takes long enough to let other threads have the GIL


def _rearranged(convert: Convert, channels: Sequence[int]) -> Convert:
    return replace(
        convert, gain=tuple(convert.gain[c] for c in channels), bias=tuple(convert.bias[c] for c in channels)
    )


class Draft:
    """A plan in the making. It starts with one row per source."""

    def __init__(self, images: Images) -> None:
        self.original = images
        self._images = Images(
            images.height.copy(), images.width.copy(), images.channels, images.dtype, images.white, images.samples
        )
        self.copies = 1
        self._grouping: Grouping = "single"
        self._brightness = images.shade or Convert(
            images.dtype, (images.white or 1,) * images.channels, (0,) * images.channels
        )
        self._requests: list[NDArray[np.void]] = []
        self._constants: list[float] = []
        self._kernels: set[tuple[int, str]] = set()
        self._geometric: list[bool] = []  # for each request
        self._conventions: list[Conventions] = []  # likewise
        self._current = OWN_CONVENTIONS  # those of the primitive that is being added
        self._sieves: list[int] = []  # the numbers of the requests that drop objects
        self._expects: tuple[float, float] | None = None
        self._parameters: list[NDArray[Any]] = []  # that requests point at
        self._most_operations = 1
        self._reversed = False
        self._stored = images.dtype  # what the operations so far leave in memory
        self._pending: Convert | None = None  # waits, so that crops and flips run first and conversions merge

    @property
    def moves_pixels(self) -> bool:
        return any(self._geometric)

    def geometry(self) -> NDArray[np.void]:
        """The requests that move pixels or drop objects, as (primitives, rows). They live as long as the draft."""
        is_wanted = [moves or number in self._sieves for number, moves in enumerate(self._geometric)]
        return self._table(list(compress(self._requests, is_wanted)))

    def images(self, rows: Rows = ALL) -> Images:
        now = self._images
        return Images(
            now.height[rows].copy(),
            now.width[rows].copy(),
            now.channels,
            now.dtype,
            now.white,
            now.samples[rows],
            shade=self._brightness,
        )

    def add(self, primitive: Primitive, rows: Rows = ALL, conventions: Conventions = OWN_CONVENTIONS) -> None:
        """Append a primitive to these rows. Its arrays have one value for each of them."""
        self._current = conventions
        match primitive:
            case Flip(vertical, horizontal):
                self._kernels.add((COPY, self._stored))
                self._request(rows, kind=FLIP, top=vertical, left=horizontal)
            case Window(top, left, height, width, border, fill, by_centres):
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
                    rows,
                    kind=WINDOW,
                    mode=mode,
                    constants=constants,
                    top=top,
                    left=left,
                    height=height,
                    width=width,
                    by_centres=by_centres,
                )
            case Rescale(height, width, interpolation, antialias):
                self._flush()
                self._kernels.add((RESAMPLE, self._stored))
                self._set_size(rows, height, width)
                mode, antialias = INTERPOLATIONS.index(interpolation), antialias and interpolation != "nearest"
                self._request(rows, kind=RESCALE, mode=mode, antialias=antialias, height=height, width=width)
                self._note_sampling(floors_images=conventions.floors_images and interpolation == "nearest")
            case Warp():
                self._warp(primitive, rows)
            case KeepObjects(size, area, visibility):
                self._parameters.append(limits := np.array([size, area, visibility], np.float32))
                self._sieves.append(len(self._requests))
                self._request(rows, False, kind=SIEVE, values=address_of(limits))
            case Channels(count):
                if self._images.channels not in (1, count):
                    raise self._images.error(f"it cannot make {count} channels of {self._images.channels}")
                self._kernels |= {(COPY, self._stored), (CHANNELS, self._stored)}
                self._set_channels(rows, range(count)[::-1] if count == self._images.channels else [0] * count)
                self._request(rows, False, kind=VALUES, opcode=CHANNELS, constants=-1, channels=count)
            case Convert():
                self._convert(primitive)
            case Repeat(count, flatten):
                self.copies *= count
                self._grouping = "flat" if flatten and self._grouping != "axis" else "axis"
                self._requests = [requests.repeat(count) for requests in self._requests]
                now = self._images
                self._images = replace(
                    now,
                    height=now.height.repeat(count),
                    width=now.width.repeat(count),
                    samples=now.samples.repeat(count),
                )
            case Measure():
                self._flush()
                self._kernels.add((MEASURE, self._stored))
                self._request(ALL, False, kind=VALUES, opcode=MEASURE, constants=self._keep((self._images.white or 1,)))
                self._set_size(ALL, 1, 3)
                self._images = replace(self._images, dtype="float64")
            case Branch():
                self._flush()  # so that which conversions merge does not depend on which rows take it
            case _:
                assert isinstance(primitive, Shading)
                self._shade(primitive, rows)

    def finish(self) -> Plan:
        if self._images.dtype != "float64":  # a measurement writes the output itself
            self._flush(final=True)
        return self._plan(self._table(self._requests), self._constants, self._kernels, self._images)

    def layer_plan(
        self,
        dtype: str,
        channels: int,
        fill_for: Callable[[float | None], Sequence[float]],
        nearest: bool,
        mirrors: bool = True,
    ) -> Plan:
        """The geometry alone, for other pictures that cover the image.

        `fill_for` gives their padding, by channel, from the mask fill that a step has. It is called only for steps that
        pad with a fill. Without `mirrors`, every kind of padding does.
        """
        final = np.zeros(len(self._images.height), Request.dtype)
        final["kind"], final["opcode"], final["mode"], final["constants"] = VALUES, CONVERT, DTYPES.index(dtype), -1
        requests = self._table([*compress(self._requests, self._geometric), final])
        if not mirrors:
            requests["mode"][requests["kind"] == WINDOW] = BORDERS.index("constant")
        constants = [0.0] * channels
        for own, conventions in zip(requests, compress(self._conventions, self._geometric), strict=False):
            pads = (own["kind"] == WINDOW) & (own["constants"] >= 0)
            fills = (own["kind"] == PROJECTION) | (pads & (own["mode"] == BORDERS.index("constant")))
            own["constants"][pads] = 0
            if fills.any():
                own["constants"][fills] = len(constants)
                constants += fill_for(conventions.mask_fill)
        opcodes = {COPY, CONVERT, *(opcode for opcode, _ in self._kernels if opcode in (RESAMPLE, WARP, PICK))}
        kernels = {(PICK if nearest and opcode == WARP else opcode, dtype) for opcode in opcodes}
        return self._plan(requests, constants, kernels, replace(self._images, channels=channels, dtype=dtype), nearest)

    def _table(self, requests: list[NDArray[np.void]]) -> NDArray[np.void]:
        joined = bytearray().join(requests)  # type: ignore[arg-type]  # far quicker than NumPy's way with structs
        return np.frombuffer(joined, Request.dtype).reshape(len(requests), len(self._images.height))

    def _plan(
        self,
        requests: NDArray[np.void],
        constants: Sequence[float],
        kernels: set[tuple[int, str]],
        now: Images,
        nearest: bool = False,
    ) -> Plan:
        count, slots, most = len(now.height), np.arange(len(now.height)), self._most_operations
        rows, regions = np.empty(count, Row.dtype), np.empty(len(self.original.height), Region.dtype)
        rows["source"], rows["slot"] = slots // self.copies, slots
        operations = np.empty((count, most), Operation.dtype)
        heights, widths = np.ascontiguousarray(self.original.height), np.ascontiguousarray(self.original.width)
        is_long = requests.size >= _MANY_REQUESTS
        fuse(rows, count, requests, len(requests), heights, widths, operations, most, regions, nearest, is_long=is_long)
        return Plan(
            rows=rows,
            operations=operations,
            regions=regions,
            constants=np.array(constants, np.float32),
            height=now.height,
            width=now.width,
            channels=now.channels,
            dtype=now.dtype,
            gain=self._brightness.gain,
            bias=self._brightness.bias,
            white=now.white,
            reversed=self._reversed,
            copies=self.copies,
            grouping=self._grouping,
            expects=self._expects if now is self._images else None,
            kernels=frozenset(kernels),
        )

    def _check_inside(self, window: Window, rows: Rows) -> None:
        below = self._images.height[rows] - window.top - window.height
        right = self._images.width[rows] - window.left - window.width
        outside = (below | right | window.top | window.left) < 0
        if np.count_nonzero(outside):
            row = int(np.arange(len(self._images.height))[rows][outside.argmax()])
            raise self._images.error("its window reaches outside the image, but has no border", row)

    def _request(self, rows: Rows, moves: bool = True, **fields: object) -> None:
        requests = np.zeros(len(self._images.height), Request.dtype)
        for name, value in fields.items():
            requests[name][rows] = value
        self._requests.append(requests)
        self._geometric.append(moves)
        self._conventions.append(self._current)
        self._most_operations += fields["kind"] != FLIP if moves else 2

    def _shade(self, primitive: Shading, rows: Rows) -> None:
        shade = shade_for(primitive, replace(self._images, shade=self._brightness))
        if shade.clips:
            self._expect(*UNIT_RANGE)
        fill = None if shade.fill is None else self._checked_fill(shade.fill)
        self._flush(always=isinstance(primitive, Erase))  # that works in place, so it needs pixels of its own
        self._kernels |= {(COPY, self._stored), (shade.opcode, self._stored)}
        values = np.empty((len(self._images.height[rows]), VALUE_COUNT), np.float32)
        for number, value in enumerate(shade.values):
            values[:, number] = value
        self._parameters.append(values)
        to_grey = isinstance(primitive, Tone) and primitive.to_grey
        self._request(
            rows,
            moves=False,
            kind=VALUES * shade.where,
            opcode=shade.opcode,
            mode=shade.mode,
            constants=-1 if fill is None else self._keep(fill),
            top=shade.margins[0],
            left=shade.margins[1],
            values=address_of(values) + values.strides[0] * np.arange(len(values)),
            channels=to_grey,
        )
        if to_grey:
            self._set_channels(rows, [0])

    def _set_channels(self, rows: Rows, channels: Sequence[int]) -> None:
        """Keep track of each new channel's being made from these old ones."""
        if rows is not ALL:
            raise self._images.error("it changes the channels, so it must apply to every image or to none")
        self._reversed ^= len(channels) == self._images.channels
        self._pending = self._pending and _rearranged(self._pending, channels)
        self._brightness, self._images = (
            _rearranged(self._brightness, channels),
            replace(self._images, channels=len(channels)),
        )

    def _warp(self, warp: Warp, rows: Rows) -> None:
        numbers, fill = np.arange(len(self._images.height))[rows], self._checked_fill(warp.fill)
        matrices = np.array(np.broadcast_to(warp.matrix, (len(numbers), 3, 3)), np.float64, order="C")
        with np.errstate(all="ignore"):
            usable = (abs(matrices).max(axis=(1, 2), initial=0) < 1e15) & (abs(np.linalg.det(matrices)) > 1e-30)
        if not usable.all():
            raise self._images.error("its warp is singular, or not finite", int(numbers[usable.argmin()]))
        self._flush()
        self._parameters.append(matrices)
        self._set_size(rows, warp.height, warp.width)
        nearest = warp.interpolation == "nearest"
        self._kernels.add((PICK if nearest else WARP, self._stored))
        self._request(
            rows,
            kind=PROJECTION,
            mode=INTERPOLATIONS.index(warp.interpolation),
            antialias=warp.antialias and not nearest,
            constants=self._keep(fill),
            height=warp.height,
            width=warp.width,
            matrix=address_of(matrices) + 72 * np.arange(len(numbers)),
        )
        self._note_sampling(floors_images=False)

    def _note_sampling(self, floors_images: bool) -> None:
        """Give the last request, a resize or a warp, the conventions of its step."""
        if self._current is not OWN_CONVENTIONS:
            requests = self._requests[-1]
            requests["floors_images"] = floors_images
            requests["floors_masks"] = self._current.floors_masks
            requests["resamples_alone"] = self._current.resamples_alone

    def _expect(self, low: float, high: float) -> None:
        """Note the range that an operation needs its floats to lie in, if those are still the source's own."""
        shade = self._brightness
        is_unscaled = set(shade.gain) == {1} and not any(shade.bias)
        if self.original.dtype not in LARGEST and self._images.dtype not in LARGEST and is_unscaled:
            before = self._expects or (low, high)
            self._expects = max(before[0], low), min(before[1], high)

    def _set_size(self, rows: Rows, height: PerRow, width: PerRow) -> None:
        now = self._images
        now.height[rows], now.width[rows] = height, width
        if type(height) is type(width) is int and min(height, width) > 0 and height * width <= MOST_PIXELS:
            return
        empty = np.minimum(now.height, now.width) < 1
        wrong = empty | (now.width * now.height.astype(float) > MOST_PIXELS)
        if np.count_nonzero(wrong):
            row = int(wrong.argmax())
            problem = "which is empty" if empty[row] else f"over the limit of {MOST_PIXELS:,} pixels"
            raise now.error(f"the image would become {now.height[row]} x {now.width[row]}, {problem}", row)

    def _per_channel(self, values: tuple[float, ...]) -> list[float]:
        channels = self._images.channels
        if len(values) not in (1, channels):
            unit = "channel" if channels == 1 else "channels"
            raise self._images.error(f"it has {len(values)} values for an image with {channels} {unit}")
        return list(values) * (channels // len(values))

    def _checked_fill(self, fill: tuple[float, ...]) -> tuple[float, ...]:
        dtype = self._images.dtype
        if dtype in LARGEST and not all(0 <= value <= LARGEST[dtype] and value == int(value) for value in fill):
            raise self._images.error(
                f"the image is {dtype}, so the fill must be whole numbers from 0 to {LARGEST[dtype]}"
            )
        return fill

    def _keep(self, *groups: tuple[float, ...]) -> int:
        start = len(self._constants)
        for values in groups:
            self._constants += self._per_channel(values)
        return start

    def _convert(self, convert: Convert) -> None:
        one_of("a Convert's dtype", convert.dtype, DTYPES)
        if convert.expects:
            self._expect(*convert.expects)
        gain, bias = self._per_channel(convert.gain), self._per_channel(convert.bias)
        convert = Convert(convert.dtype, tuple(gain), tuple(bias), convert.white)
        if self._pending and self._pending.dtype in LARGEST:  # clipping must happen where it was asked for
            self._flush()
        self._pending = _composed(self._pending, convert) if self._pending else convert
        self._brightness = _composed(self._brightness, convert)
        now = self._images
        self._images = Images(now.height, now.width, now.channels, convert.dtype, convert.white, now.samples)

    def _flush(self, final: bool = False, always: bool = False) -> None:
        if self._pending is None and not (final or always):
            return
        convert, self._pending = self._pending or Convert(self._images.dtype), None
        dtype = convert.dtype if final or convert.dtype in LARGEST else "float32"  # half floats are only for output
        unchanged = dtype == self._stored and set(convert.gain) == {1} and set(convert.bias) == {0}
        self._kernels.add((CONVERT, self._stored))
        constants = -1 if unchanged else self._keep(convert.gain, convert.bias)
        self._request(ALL, False, kind=VALUES, opcode=CONVERT, mode=DTYPES.index(dtype), constants=constants)
        self._stored = dtype
