"""Collect the primitives that steps ask for, keeping track of what each row looks like so far."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import MOST_PIXELS, Rows, check_fill, check_inside, check_sizes, checked_matrices, per_channel
from pixfeed.plan.conventions import resize_method
from pixfeed.plan.conversions import compose, keeps_values, rearrange
from pixfeed.plan.grids import grids_for
from pixfeed.plan.layer_requests import layer_kernels, layer_requests, replace_fills
from pixfeed.plan.mask_grid import MaskGrid
from pixfeed.plan.operation_table import opcode_of
from pixfeed.plan.operations.geometry import WARP_BORDERS
from pixfeed.plan.operations.mixture import FIRST, LAST, NEXT, Mix
from pixfeed.plan.operations.values import ValuePrimitive, finite_floats, seen_under, with_row_axis
from pixfeed.plan.planner import fuse_requests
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
    Displace,
    Flip,
    Geometry,
    Images,
    KeepObjects,
    Measure,
    Mixture,
    PerRow,
    Primitive,
    Repeat,
    Rescale,
    Warp,
    Window,
)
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
    join_requests,
    parameter_rows,
    row_addresses,
)
from pixfeed.plan.table import (
    CHANNELS,
    CONVERT,
    COPY,
    MEASURE,
    NO_BORDER,
    NO_CONSTANTS,
    PICK,
    RESAMPLE,
    TRANSPOSE,
    WARP,
    Grouping,
    Plan,
)
from pixfeed.support.addresses import address_of
from pixfeed.support.arguments import one_of

ALL = slice(None)
OWN_CONVENTIONS = Conventions()

# The most operations that a request can add to a row. One that changes values may need a COPY before it, for a flip.
_OPERATIONS_ADDED = {
    FLIP: 0,
    TRANSPOSITION: 1,
    WINDOW: 1,
    RESCALE: 1,
    PROJECTION: 1,
    DISPLACEMENT: 1,
    VALUES: 2,
    KEEP_OBJECTS: 0,
}

# A number for each pair of an image's fill and a mask's. All drafts agree on them, so that one may continue another.
_FILL_NUMBERS: dict[tuple[tuple[float, ...], float | None], int] = {}
_UNUSED_NUMBERS = itertools.count(1)

FillFor: TypeAlias = Callable[[float | None], Sequence[float]]


class Requested(NamedTuple):
    """A plan before it is fused. Its requests point into their draft, and live as long as that does."""

    requests: NDArray[np.void]  # (primitives, rows)
    constants: Sequence[float]
    kernels: set[tuple[int, str]]
    outputs: Images
    expects: tuple[float, float] | None
    most_operations: int  # that a row can be fused into


class Draft:
    """A plan in the making. It starts with one row for each source.

    Each primitive that is added becomes an array of requests, with one for each row. `finish` fuses them into a plan.
    """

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

    @property
    def moves_pixels(self) -> bool:
        return bool(self._moves)

    def geometry(self) -> NDArray[np.void]:
        """The requests that move pixels or drop objects, as (primitives, rows). They live as long as the draft."""
        return join_requests([self._requests[number] for number in self._followed], len(self._images.height))

    @property
    def has_fields(self) -> bool:
        """Whether any row has a field of displacements."""
        return self._field_bytes > 0

    def displaced_rows(self) -> NDArray[np.bool_]:
        """Which rows have a field of displacements, so that no matrix says where their pixels have gone."""
        return np.asarray((self.geometry()["kind"] == DISPLACEMENT).any(axis=0))

    def field_memory(self) -> NDArray[np.uint8]:
        """New work memory, in which all of one row's fields of displacements can be written."""
        return np.empty(self._field_bytes, np.uint8)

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

    def add(self, primitive: Primitive, rows: Rows = ALL, conventions: Conventions = OWN_CONVENTIONS) -> None:
        """Append a primitive to these rows. Its arrays have one value for each of them."""
        self._add(primitive, rows, conventions)

    def _add(self, primitive: Primitive, rows: Rows, conventions: Conventions) -> None:
        """The parts of a primitive come straight here, so that a subclass's `add` sees only what steps ask for."""
        match primitive:
            case Flip():
                self._add_flip(primitive, rows, conventions)
            case Window():
                self._add_window(primitive, rows, conventions)
            case Rescale():
                self._add_rescale(primitive, rows, conventions)
            case Convert():
                self._add_convert(primitive)
            case ValuePrimitive() if conventions.through_bytes and self._images.dtype != "uint8":
                self._add_through_bytes(primitive, rows, conventions)
            case ValuePrimitive():
                self._add_value_change(primitive, rows, conventions)
            case Warp():
                self._add_warp(primitive, rows, conventions)
            case Displace():
                self._add_displace(primitive, rows, conventions)
            case Mixture():
                self._add_mixture(primitive, rows, conventions)
            case KeepObjects():
                self._add_keep_objects(primitive, rows)
            case MaskGrid():
                self.mask_stride = primitive.stride
            case Channels():
                self._add_channels(primitive.count, rows)
            case Repeat():
                self._add_repeat(primitive)
            case Measure():
                self._add_measure()
            case Branch():
                self._flush()  # so that which conversions merge does not depend on which rows take it
            case _:
                raise TypeError(f"{primitive!r} is not one of the primitives in pixfeed.plan.primitives")

    def finish(self) -> Plan:
        """The plan for the images."""
        self.request_output()
        return self._plan(self.requested())

    def request_output(self) -> None:
        """End the images' requests with the one that writes the output."""
        if self._images.dtype != "float64":  # a measurement writes the output itself
            self._request_conversion(is_output=True)

    def requested(self) -> Requested:
        """The images' requests so far."""
        requests = join_requests(self._requests, len(self._images.height))
        return Requested(requests, self._constants, self._kernels, self._images, self._expects, self._most_operations)

    def layer_plan(self, dtype: str, channels: int, fill_for: FillFor, nearest: bool, mirrors: bool = True) -> Plan:
        """A plan of the geometry alone, for other pictures that cover the image.

        `fill_for` gives their padding, by channel, from the mask fill that a step has. It is called only for steps that
        pad with a fill. Without `mirrors`, every kind of padding does.
        """
        return self._plan(self.requested_for_layer(dtype, channels, fill_for, nearest, mirrors), nearest)

    def requested_for_layer(
        self, dtype: str, channels: int, fill_for: FillFor, nearest: bool, mirrors: bool = True
    ) -> Requested:
        """The requests of a `layer_plan`, of which the last writes the output."""
        geometry = [self._requests[number] for number in self._moves]
        requests = layer_requests(geometry, len(self._images.height), dtype, mirrors)
        constants = replace_fills(requests, list(self._moves.values()), channels, fill_for)
        kernels = layer_kernels(self._kernels, dtype, nearest)
        outputs = replace(self._images, channels=channels, dtype=dtype)
        most_operations = 1 + max(_OPERATIONS_ADDED.values()) * len(requests)
        return Requested(requests, constants, kernels, outputs, None, most_operations)

    @property
    def state(self) -> Hashable:
        """All that later steps' requests depend on, apart from the rows' sizes and the source's type."""
        images = self._images
        return images.channels, images.dtype, images.white, self._stored_dtype, self._pending, self._brightness

    def continued(self, row: int, count: int) -> "Draft":
        """A draft for later steps alone, of so many rows that each look as this one does by now."""
        later = Draft(self.images(np.full(count, row)))
        later.original = self.original
        later._stored_dtype = self._stored_dtype
        later._pending = self._pending
        return later

    def _plan(self, requested: Requested, nearest: bool = False) -> Plan:
        requests, constants, kernels, outputs, expects, most_operations = requested
        rows, operations, regions = fuse_requests(requests, self.original, self.copies, most_operations, nearest)
        return Plan(
            rows=rows,
            operations=operations,
            regions=regions,
            constants=np.array(constants, np.float32),
            data=tuple(self._data),
            height=outputs.height,
            width=outputs.width,
            channels=outputs.channels,
            dtype=outputs.dtype,
            gain=self._brightness.gain,
            bias=self._brightness.bias,
            white=outputs.white,
            reversed=self._reversed,
            copies=self.copies,
            grouping=self.grouping,
            expects=expects,
            kernels=frozenset(kernels),
        )

    def _request(
        self, rows: Rows, kind: int, moves_by: Conventions | None = None, **fields: object
    ) -> NDArray[np.void]:
        """Append a request for each of these rows. One that masks take too has its conventions in `moves_by`."""
        requests = np.zeros(len(self._images.height), Request.dtype)
        requests["kind"][rows] = kind
        for name, value in fields.items():
            requests[name][rows] = value
        if moves_by is not None:
            if moves_by.boxes_by_corners:
                requests["by_corners"] = True
            self._moves[len(self._requests)] = moves_by
            self._followed.append(len(self._requests))
        self._requests.append(requests)
        self._most_operations += _OPERATIONS_ADDED[kind]
        return requests

    def _add_constants(self, values: tuple[float, ...]) -> int:
        """Put a value for each channel in the plan's constants, and return where they start."""
        start = len(self._constants)
        self._constants += per_channel(values, self._images)
        return start

    def _add_flip(self, flip: Flip, rows: Rows, conventions: Conventions) -> None:
        self._kernels.add((COPY, self._stored_dtype))
        if flip.diagonal is not False and np.any(flip.diagonal):
            self._kernels.add((TRANSPOSE, self._stored_dtype))
            all_rows = np.arange(len(self._images.height))[rows]
            turned = all_rows[np.broadcast_to(flip.diagonal, all_rows.shape).astype(bool)]
            height = self._images.width[turned]
            width = self._images.height[turned]
            self._set_size(turned, height, width)
            self._request(turned, TRANSPOSITION, conventions, height=height, width=width)
        self._request(rows, FLIP, conventions, top=flip.vertical, left=flip.horizontal)

    def _add_window(self, window: Window, rows: Rows, conventions: Conventions) -> None:
        if window.border is None:
            check_inside(window, self._images, rows)
            mode = 0
            constants = NO_CONSTANTS
        else:
            fill = window.fill if window.border == "constant" else (0,)
            check_fill(fill, self._images)
            self._flush()
            self._kernels.add((COPY, self._stored_dtype))
            mode = BORDERS.index(window.border)
            constants = self._add_constants(fill)
        self._set_size(rows, window.height, window.width)
        self._request(
            rows,
            WINDOW,
            conventions,
            mode=mode,
            constants=constants,
            top=window.top,
            left=window.left,
            height=window.height,
            width=window.width,
            by_centres=window.by_centres,
        )

    def _add_rescale(self, rescale: Rescale, rows: Rows, conventions: Conventions) -> None:
        self._flush()
        nearest = rescale.interpolation == "nearest"
        dtype = self._stored_dtype
        mode, goes_through_floats = resize_method(conventions, rescale.interpolation, dtype)
        if goes_through_floats:
            self._store_as("float32")
        self._kernels.add((RESAMPLE, self._stored_dtype))
        self._set_size(rows, rescale.height, rescale.width)
        requests = self._request(
            rows,
            RESCALE,
            conventions,
            mode=mode,
            antialias=rescale.antialias and not nearest,
            height=rescale.height,
            width=rescale.width,
        )
        if rescale.unrounded_factor is not None:
            factors = np.array(rescale.unrounded_factor, np.float32)
            self._arguments.append(factors)
            requests["values"][rows] = row_addresses(factors)
        if conventions is not OWN_CONVENTIONS:
            requests["floors_images"] = conventions.floors_images and nearest
            requests["floors_masks"] = conventions.floors_masks
            requests["resamples_alone"] = conventions.resamples_alone
        if goes_through_floats:
            self._store_as(dtype)

    def _store_as(self, dtype: str) -> None:
        """Change the type in which every row is held, rounding to the nearest. Steps see no change."""
        channels = self._images.channels
        half = 0.5 if dtype in LARGEST else 0
        self._pending = Convert(dtype, (1,) * channels, (half,) * channels)
        self._request_conversion()

    def _add_warp(self, warp: Warp, rows: Rows, conventions: Conventions) -> None:
        matrices = checked_matrices(warp, self._images, rows)
        self._arguments.append(matrices)
        self._set_size(rows, warp.height, warp.width)
        requests = self._request_sampling(
            warp,
            rows,
            PROJECTION,
            conventions,
            antialias=warp.antialias and warp.interpolation != "nearest",
            matrix=row_addresses(matrices),
            round_objects=warp.round_objects,
        )
        if warp.box_matrix is not None:
            self._arguments.append(checked_matrices(replace(warp, matrix=warp.box_matrix), self._images, rows))
            requests["box_matrix"][rows] = row_addresses(self._arguments[-1])
        if warp.border is None:
            self._note_pillow(requests, conventions)

    def _add_displace(self, displace: Displace, rows: Rows, conventions: Conventions) -> None:
        one_of("a Displace's border", displace.border, WARP_BORDERS)
        fields = grids_for(displace, self.images(rows))
        self._data += [fields.grids, *fields.values]
        addresses = row_addresses(fields.grids)
        self._request_sampling(displace, rows, DISPLACEMENT, conventions, field=addresses, field_at=self._field_bytes)
        self._field_bytes += (fields.most_bytes + 7) & -8  # so that the next is aligned

    def _request_sampling(
        self, primitive: Warp | Displace, rows: Rows, kind: int, conventions: Conventions, **fields: object
    ) -> NDArray[np.void]:
        """Append the requests of a warp or a displacement, whose rows have their new sizes already."""
        border = NO_BORDER
        if primitive.border is not None:
            border = WARP_BORDERS.index(one_of("a Warp's border", primitive.border, WARP_BORDERS))
        fill: tuple[float, ...] = (0,)
        fill_number = 0
        if primitive.border in (None, "constant"):
            fill = tuple(primitive.fill)
            check_fill(fill, self._images)
            fills = (per_channel(fill, self._images), conventions.mask_fill)
            fill_number = _FILL_NUMBERS.setdefault(fills, next(_UNUSED_NUMBERS))
        self._flush()
        self._kernels.add((PICK if primitive.interpolation == "nearest" else WARP, self._stored_dtype))
        return self._request(
            rows,
            kind,
            conventions,
            mode=INTERPOLATIONS.index(primitive.interpolation),
            constants=self._add_constants(fill),
            border=border,
            fill_number=fill_number,
            height=self._images.height[rows],
            width=self._images.width[rows],
            resamples_alone=conventions.resamples_alone,
            **fields,
        )

    def _note_pillow(self, requests: NDArray[np.void], conventions: Conventions) -> None:
        if conventions.as_pillow and self._stored_dtype == "uint8":
            requests["as_pillow"] = True

    def _set_size(self, rows: Rows, height: PerRow, width: PerRow) -> None:
        self._images.height[rows] = height
        self._images.width[rows] = width
        is_one_size = type(height) is int and type(width) is int  # which is far quicker to check than arrays are
        if not (is_one_size and height > 0 and width > 0 and height * width <= MOST_PIXELS):
            check_sizes(self._images)

    def _add_value_change(self, primitive: ValuePrimitive, rows: Rows, conventions: Conventions) -> None:
        images = seen_under(conventions, self.images(rows))
        binding = primitive.bind(images)
        opcode = opcode_of(binding.operation)
        if binding.needs_unit_range and not conventions.unit_floats:
            self._expect(*UNIT_RANGE)
        if binding.fill is not None:
            check_fill(binding.fill, self._images)
        if self._pending or binding.operation.in_place:  # the latter must never change the source's own pixels
            self._request_conversion()
        self._kernels |= {(COPY, self._stored_dtype), (opcode, self._stored_dtype)}
        parameters = parameter_rows(binding, len(images.height))
        self._arguments.append(parameters)
        requests = self._request(
            rows,
            VALUES,
            None if binding.mask_fill is None else Conventions(mask_fill=binding.mask_fill),
            opcode=opcode,
            mode=binding.mode,
            constants=NO_CONSTANTS if binding.fill is None else self._add_constants(binding.fill),
            top=binding.margin[0],
            left=binding.margin[1],
            values=row_addresses(parameters),
        )
        self._note_pillow(requests, conventions)
        if binding.where is not True:
            requests["kind"][rows] = VALUES * binding.where  # or NOTHING, which is 0
        if binding.data is not None:
            data = np.ascontiguousarray(binding.data, np.float32)
            self._data.append(data)
            requests["data"][rows] = row_addresses(data)
            requests["data_size"][rows] = data[0].size
        if binding.keeps_one_channel:
            requests["channels"][rows] = 1
            self._set_channels(rows, [0])

    def _add_through_bytes(self, primitive: ValuePrimitive, rows: Rows, conventions: Conventions) -> None:
        """Make these rows uint8 for one change of their values. Other rows, and what steps see, stay as they are."""
        self._flush()
        images = self._images
        dtype = self._stored_dtype
        levels = LARGEST["uint8"] / seen_under(conventions, self.images(rows)).full_brightness()
        if not conventions.unit_floats:
            self._expect(*UNIT_RANGE)
        self._convert_rows(rows, "uint8", levels)
        self._images = replace(images, dtype="uint8", white=LARGEST["uint8"])
        self._add_value_change(primitive, rows, conventions)
        self._images = replace(self._images, dtype=images.dtype, white=images.white)
        self._convert_rows(rows, dtype, 1 / levels)

    def _convert_rows(self, rows: Rows, dtype: str, gain: float) -> None:
        """Scale only these rows, and hold them in another type, rounding to the nearest."""
        constants = self._add_constants((gain,))
        self._add_constants((0.5 if dtype in LARGEST else 0,))
        self._kernels |= {(COPY, self._stored_dtype), (CONVERT, self._stored_dtype)}
        self._request(rows, VALUES, opcode=CONVERT, mode=DTYPES.index(dtype), constants=constants)
        self._stored_dtype = dtype

    def _add_mixture(self, mixture: Mixture, rows: Rows, conventions: Conventions) -> None:
        before = self.images(rows)
        name = "a Mixture's weights"
        weights = with_row_axis(name, finite_floats(name, mixture.weights), 1, before)
        if not mixture.chains or weights.shape[1:] != (1 + len(mixture.chains),):
            raise ValueError("a Mixture needs one or more chains, and a weight for the image and for each of them")
        moves = self._moves.copy()
        followed = self._followed.copy()

        self._add(Mix(FIRST, weights[:, 0]), rows, OWN_CONVENTIONS)
        for number, chain in enumerate(mixture.chains, 1):
            for primitive in chain:
                if not isinstance(primitive, Geometry | ValuePrimitive):
                    raise TypeError(f"a Mixture's chains may only move pixels and change values, not {primitive!r}")
                self._add(primitive, rows, conventions)
            after = self.images(rows)
            is_resized = (after.height != before.height) | (after.width != before.width)
            if is_resized.any() or after.channels != before.channels:
                raise ValueError("a Mixture's chains must leave the image's size and channels as they were")
            turn = LAST if number == len(mixture.chains) else NEXT
            self._add(Mix(turn, weights[:, number]), rows, OWN_CONVENTIONS)

        # Targets do not follow the chains.
        self._moves = moves
        self._followed = followed

    def _expect(self, low: float, high: float) -> None:
        """Note the range that an operation needs its floats to lie in, if those are still the source's own."""
        are_floats = self.original.dtype not in LARGEST and self._images.dtype not in LARGEST
        if are_floats and keeps_values(self._brightness):
            low_before, high_before = self._expects or (low, high)
            self._expects = (max(low_before, low), min(high_before, high))

    def _add_channels(self, count: int, rows: Rows) -> None:
        channels = self._images.channels
        if count < 1 or 1 < channels < count:
            raise self._images.error(f"it cannot make {count} channels of {channels}")
        self._kernels |= {(COPY, self._stored_dtype), (CHANNELS, self._stored_dtype)}
        if count > channels:
            self._set_channels(rows, [0] * count)
        else:
            self._set_channels(rows, range(count)[::-1] if count == channels else range(count))
        self._request(rows, VALUES, opcode=CHANNELS, constants=NO_CONSTANTS, channels=count)

    def _set_channels(self, rows: Rows, old_channels: Sequence[int]) -> None:
        """Note which of the old channels each new one is made from."""
        if rows is not ALL:
            raise self._images.error("it changes the channels, so it must apply to every image or to none")
        if len(old_channels) == self._images.channels:
            self._reversed = not self._reversed
        if self._pending:
            self._pending = rearrange(self._pending, old_channels)
        self._brightness = rearrange(self._brightness, old_channels)
        self._images = replace(self._images, channels=len(old_channels))

    def _add_convert(self, convert: Convert) -> None:
        one_of("a Convert's dtype", convert.dtype, DTYPES)
        if convert.expects:
            self._expect(*convert.expects)
        images = self._images
        gain = per_channel(convert.gain, images)
        bias = per_channel(convert.bias, images)
        convert = Convert(convert.dtype, gain, bias, convert.white)
        if self._pending and self._pending.dtype in LARGEST:  # clipping must happen where it was asked for
            self._flush()
        self._pending = compose(self._pending, convert) if self._pending else convert
        self._brightness = compose(self._brightness, convert)
        self._images = Images(
            images.height, images.width, images.channels, convert.dtype, convert.white, images.samples
        )

    def _flush(self) -> None:
        """Request the conversion that is waiting, if there is one."""
        if self._pending:
            self._request_conversion()

    def _request_conversion(self, is_output: bool = False) -> None:
        """Request the conversion that is waiting, or a plain copy if there is none."""
        convert = self._pending or Convert(self._images.dtype)
        self._pending = None
        dtype = convert.dtype if is_output or convert.dtype in LARGEST else "float32"  # half floats are only for output
        constants = NO_CONSTANTS
        if dtype != self._stored_dtype or not keeps_values(convert):
            constants = self._add_constants(convert.gain)
            self._add_constants(convert.bias)
        self._kernels.add((CONVERT, self._stored_dtype))
        self._request(ALL, VALUES, opcode=CONVERT, mode=DTYPES.index(dtype), constants=constants)
        self._stored_dtype = dtype

    def _add_keep_objects(self, keep: KeepObjects, rows: Rows) -> None:
        least_sides = max(keep.least_size, keep.least_width), max(keep.least_size, keep.least_height)
        others = keep.least_area, keep.least_visibility, keep.most_ratio, keep.resets_visibility
        outlined = keep.least_visibility if keep.least_outlined_visibility is None else keep.least_outlined_visibility
        limits = np.array([*least_sides, *others, outlined], np.float32)
        self._arguments.append(limits)
        self._followed.append(len(self._requests))
        self._request(rows, KEEP_OBJECTS, values=address_of(limits))

    def _add_repeat(self, repeat: Repeat) -> None:
        count = repeat.count
        self.copies *= count
        self.grouping = "flat" if repeat.flatten and self.grouping != "axis" else "axis"
        self._requests = [requests.repeat(count) for requests in self._requests]
        images = self._images
        self._images = replace(
            images,
            height=images.height.repeat(count),
            width=images.width.repeat(count),
            samples=images.samples.repeat(count),
        )

    def _add_measure(self) -> None:
        self._flush()
        self._kernels.add((MEASURE, self._stored_dtype))
        self._request(ALL, VALUES, opcode=MEASURE, constants=self._add_constants((self._images.white or 1,)))
        self._set_size(ALL, 1, 3)
        self._images = replace(self._images, dtype="float64")
