"""Collect the primitives that steps ask for, keeping track of what each row looks like so far."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import Rows
from pixfeed.plan.draft_geometry import GeometryDraft
from pixfeed.plan.draft_state import ALL, OPERATIONS_ADDED, OWN_CONVENTIONS
from pixfeed.plan.draft_values import FOR_ALL_OR_NONE, ValueDraft
from pixfeed.plan.layer_requests import FillFor, layer_kernels, layer_requests, replace_fills
from pixfeed.plan.mask_grid import MaskGrid
from pixfeed.plan.operations.mixture import FIRST, LAST, NEXT, Mix
from pixfeed.plan.operations.values import ValuePrimitive, finite_floats, with_row_axis
from pixfeed.plan.planner import fuse_requests
from pixfeed.plan.primitives import (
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
    Primitive,
    Repeat,
    Rescale,
    Warp,
    Window,
)
from pixfeed.plan.requests import DISPLACEMENT, join_requests
from pixfeed.plan.table import Plan
from pixfeed.support.arguments import whole

__all__ = ["ALL", "OWN_CONVENTIONS", "Draft", "Moves", "Requested"]


class Requested(NamedTuple):
    """A plan before it is fused. Its requests point into their draft, and live as long as that does."""

    requests: NDArray[np.void]  # (primitives, rows)
    constants: Sequence[float]
    kernels: set[tuple[int, str]]
    outputs: Images
    expects: tuple[float, float] | None
    most_operations: int  # that a row can be fused into


class Moves(NamedTuple):
    """A draft's geometry, as the arguments of a kernel that takes points through it."""

    requests: NDArray[np.void]  # (primitives, rows)
    request_count: int
    row_count: int
    heights: NDArray[np.int64]  # of each row's source
    widths: NDArray[np.int64]


class Draft(GeometryDraft, ValueDraft):
    """A plan in the making. It starts with one row for each source.

    Each primitive that is added becomes an array of requests, with one for each row. `finish` fuses them into a plan.
    """

    @property
    def moves_pixels(self) -> bool:
        return bool(self._moves)

    def geometry(self) -> NDArray[np.void]:
        """The requests that move pixels or drop objects, as (primitives, rows). They live as long as the draft."""
        return join_requests([self._requests[number] for number in self._followed], len(self._images.height))

    def moves(self) -> Moves:
        requests = self.geometry()
        request_count, row_count = requests.shape
        heights = self.original.height.repeat(self.copies)
        widths = self.original.width.repeat(self.copies)
        return Moves(requests, request_count, row_count, heights, widths)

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
            case Convert() | Repeat() | Measure() if self._leaves_out_rows(rows):
                raise self._images.error(f"it asks for a {type(primitive).__name__}, which {FOR_ALL_OR_NONE}")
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

    def _leaves_out_rows(self, rows: Rows) -> bool:
        return rows is not ALL and len(self._images.height[rows]) < len(self._images.height)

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

        `fill_for` is called only for steps that pad with a fill. Without `mirrors`, every kind of padding does.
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
        most_operations = 1 + max(OPERATIONS_ADDED.values()) * len(requests)
        return Requested(requests, constants, kernels, outputs, None, most_operations)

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

    def _add_repeat(self, repeat: Repeat) -> None:
        count = whole("a Repeat's count", repeat.count)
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
