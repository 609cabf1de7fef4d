"""Masks, and other fields that cover the image: they go through its geometric operations and no others."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cpu.ranges import check_ranges
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import PIXEL_TYPES, InStack, Pending, is_dense
from pixfeed.errors import BadSample
from pixfeed.fields.follow import KEPT, OUTSIDE
from pixfeed.fields.mask_fill import fill_for
from pixfeed.fields.moved import Moved
from pixfeed.fields.rules import Rules
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.plan.table import Plan
from pixfeed.runner.canvas import Arrays, Block, Canvas
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Column, Lazy, Picked
from pixfeed.support.tensors import as_array

_SECONDS_TO_READ = 1.5e-9  # a pixel of a lazy mask


class _Follower(Canvas):
    """Fetches each sample's array on the worker, just before its rows run."""

    def __init__(self, name: str, column: Column, draft: Draft, plan: Plan, channels: int, dtype: str) -> None:
        self._name = name
        self._column = column
        self._images = draft.original
        self._plan = plan
        self._execution = CpuBackend(
            [plan], Inputs(Pending(self._images.height, self._images.width, channels, dtype), False)
        )

    @abstractmethod
    def _run_one(self, sample: int, values: NDArray[Any]) -> list[BadSample]: ...

    def run(self, first: int, end: int) -> list[BadSample]:
        errors = []
        for sample in range(first, end):
            try:
                errors += self._run_one(sample, as_array(self._column[sample]))
            except ValueError as error:
                errors.append(BadSample(sample, str(error)))
                errors[-1].__cause__ = error.__cause__
        return errors

    def _check_size(self, sample: int, size: tuple[int, ...], whole_shape: tuple[int, ...]) -> None:
        height, width = int(self._images.height[sample]), int(self._images.width[sample])
        if size != (height, width):
            turned = ". If the image is turned by an EXIF tag and this is not, give exif=False" * (
                size == (width, height)
            )
            raise BadSample(
                sample, f"the image is {height} x {width}, but {self._name} has shape {whole_shape}{turned}"
            )

    def costs(self) -> NDArray[np.float64]:
        reading = _SECONDS_TO_READ * isinstance(self._column, Lazy) * self._images.height * self._images.width
        return self._execution.costs() + reading + 2e-5


def is_channels_first(shape: tuple[int, ...], images: Images, row: int) -> bool:
    """Whether a layer is (C, H, W), as tensors are. Its image's size tells."""
    size = (images.height[row], images.width[row])
    return len(shape) == 3 and shape[1:] == size and shape[:2] != size


def _with_channels_last(column: Column, images: Images) -> Column:
    if isinstance(column, Lazy):
        return column
    if isinstance(column, Picked):
        is_first = is_channels_first(column.stack.shape[1:], images, 0)
        return Picked(np.moveaxis(column.stack, 1, 3), column.rows) if is_first else column
    arrays = [as_array(column[row]) for row in range(len(column))]
    return [
        np.moveaxis(one, 0, 2) if is_channels_first(one.shape, images, row) else one for row, one in enumerate(arrays)
    ]


def _form(name: str, column: Column) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type that holds every sample's values, and the shape of one pixel."""
    if isinstance(column, Lazy):
        return np.dtype(column.dtype), ()
    arrays = [column[row] for row in range(len(column) if isinstance(column, list) else 1)]
    for row, array in enumerate(arrays):
        if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or 0 in array.shape:
            raise BadSample(
                row, f"its {name} is {array.dtype} with shape {array.shape}, but must be numbers, (H, W) or (H, W, C)"
            )
        if array.shape[2:] != arrays[0].shape[2:]:
            raise BadSample(row, f"its {name} has shape {array.shape}, but another sample's {arrays[0].shape}")
    return np.result_type(*{array.dtype for array in arrays}).newbyteorder("="), arrays[0].shape[2:]


class Photo(_Follower):
    """A further image of the same size and type. It runs the image's own plan, so it takes every step."""

    def __init__(self, name: str, column: Column, draft: Draft, plan: Plan) -> None:
        images = draft.original
        column = _with_channels_last(column, images)
        dtype, pixel = _form(name, column)
        if (pixel or (1,), dtype.name) != ((images.channels,), images.dtype):
            found = f"{(pixel or (1,))[0]} channels of {dtype.name}, and the image {images.channels} of {images.dtype}"
            raise BadSample(
                0, f"its {name} has {found}; to take only the geometry, give field_kinds={{{name!r}: 'image'}}"
            )
        super().__init__(name, column, draft, plan, images.channels, images.dtype)

    def allocate(self, block: Block, room: BatchFormat) -> Arrays:
        return {self._name: self._execution.output(0, range(block.first, block.end), replace(room, for_torch=False))}

    def _run_one(self, sample: int, values: NDArray[Any]) -> list[BadSample]:
        self._check_size(sample, values.shape[:2], values.shape)
        with self._execution.inputs.pointed_at(sample, np.ascontiguousarray(np.atleast_3d(values))):
            check_ranges([self._plan], self._execution.inputs, sample, sample + 1)
            return self._execution.run(sample, sample + 1)


class Layer(_Follower):
    """A mask of any type moves as its bytes. Other layers are interpolated, in a pixel type or else as float32."""

    def __init__(self, name: str, column: Column, draft: Draft, rules: Rules, weights_loss: bool = False) -> None:
        column = _with_channels_last(column, draft.original)
        self._name = name
        self._column = column
        self._rules = rules
        self._weights_loss = weights_loss
        self._dtype, self._pixel = _form(name, column)
        self._as_bytes = rules.kind(name) != "image"
        if not (self._as_bytes or self._dtype.name in PIXEL_TYPES):
            self._dtype = np.dtype(np.float32)
        channels = math.prod(self._pixel)
        elements = self._elements(np.zeros(channels, self._dtype))

        def fill_by_channel(of_step: float | None) -> list[float]:
            values: list[float] = self._elements(np.full(channels, self._fill(of_step))).tolist()
            return values

        plan = draft.layer_plan(elements.dtype.name, len(elements), fill_by_channel, nearest=self._as_bytes)
        super().__init__(name, column, draft, plan, plan.channels, plan.dtype)
        self._stacked = (
            isinstance(column, Picked) and column.stack.dtype == self._dtype and column.stack.flags.c_contiguous
        )
        if isinstance(column, Picked) and self._stacked:
            for sample in np.unique([self._images.height, self._images.width], axis=1, return_index=True)[1].tolist():
                self._check_size(sample, column.stack.shape[1:3], column.stack.shape[1:])
            stack = self._elements(column.stack.reshape(*column.stack.shape[:3], channels))
            self._stacked = is_dense(stack)
            if self._stacked:
                self._execution = CpuBackend([self._plan], Inputs(InStack(stack, column.rows), False))
        self.addresses = np.zeros(len(self._plan.rows), np.int64)

    def _fill(self, of_step: float | None = None) -> NDArray[Any]:
        """The user's fill, or else the step's, or else the one that suits such masks."""
        rules = self._rules
        fill: float | None = 0 if rules.kind(self._name) != "mask" else rules.mask_fill
        fill = of_step if fill is None else fill
        fill = self._suitable_fill if fill is None else fill
        if self._dtype.kind in "iu" and not np.iinfo(self._dtype).min <= fill <= np.iinfo(self._dtype).max:
            raise BadSample(0, f"its {self._name} is {self._dtype}, which cannot hold mask_fill={fill}")
        return np.array(fill == 1 if self._dtype.kind == "b" else fill).astype(self._dtype)

    @cached_property
    def _suitable_fill(self) -> int:
        if self._dtype.kind not in "iu":
            return 0
        if self._weights_loss:
            return 255
        if self._rules.usual_mask_fill:
            return self._rules.usual_mask_fill(self._name, self._rules.maps_passed)
        return fill_for(self._column[row] for row in range(len(self._column)))

    def _elements(self, values: NDArray[Any]) -> NDArray[Any]:
        """(..., C) values as the kernels see them."""
        if not self._as_bytes or values.itemsize == 1:
            return values.view(np.uint8) if self._as_bytes else values
        return np.ascontiguousarray(values).view(np.uint8)

    def allocate(self, block: Block, room: BatchFormat) -> Arrays:
        out = room.empty((block.end - block.first, block.height, block.width, *self._pixel), self._dtype)
        if block.padded:
            out[...] = self._fill()
        self._execution.aim(block.first, self._elements(out.reshape(*out.shape[:3], -1)))
        self.addresses[block.first : block.end] = address_of(out) + out.strides[0] * np.arange(len(out))
        return {self._name: np.moveaxis(out, 3, 1) if self._pixel and room.channels_first else out}

    @property
    def is_grey_bytes(self) -> bool:
        return self._dtype == np.uint8 and not self._pixel

    def run(self, first: int, end: int) -> list[BadSample]:
        return self._execution.run(first, end) if self._stacked else super().run(first, end)

    def _run_one(self, sample: int, values: NDArray[Any]) -> list[BadSample]:
        self._check_size(sample, values.shape[:2], values.shape)
        values = values.astype(self._dtype, copy=False)
        with self._execution.inputs.pointed_at(sample, self._elements(values if self._pixel else values[..., None])):
            return self._execution.run(sample, sample + 1)


class InstanceMasks(_Follower):
    """A sample's masks move as the channels of one picture. With `decides`, an object goes when its mask does."""

    def __init__(self, name: str, column: Column, draft: Draft, moved: Moved, decides: bool) -> None:
        most = max(int(np.diff(moved.starts).max()), 1)
        plan = draft.layer_plan("uint8", most, lambda _: [0] * most, nearest=True, mirrors=False)
        super().__init__(name, column, draft, plan, most, "uint8")
        self._moved, self._decides = moved, decides
        self._blocks: dict[int, tuple[Block, list[Any]]] = {}

    def allocate(self, block: Block, room: BatchFormat) -> Arrays:
        out: list[Any] = [None] * (block.end - block.first)
        self._blocks |= dict.fromkeys(range(block.first, block.end), (block, out))
        return {self._name: out}

    def _run_one(self, sample: int, values: NDArray[Any]) -> list[BadSample]:
        plan, starts = self._plan, self._moved.starts
        rows = range(sample * plan.copies, (sample + 1) * plan.copies)
        fates = self._moved.fates[starts[rows.start] : starts[rows.stop]].reshape(plan.copies, -1)
        needed = (fates == KEPT).any(axis=0)
        blocks = [self._blocks.pop(row) for row in rows]
        outs = [np.zeros((np.count_nonzero(needed), block.height, block.width), np.uint8) for block, _ in blocks]
        dtype, errors = values.dtype if values.ndim == 3 else np.dtype(np.uint8), []
        if needed.any():
            self._check_size(sample, values.shape[1:], values.shape)
            masks = _as_bytes(values if needed.all() else values[needed])
            for row, out in zip(rows, outs, strict=True):
                self._execution.aim(row, out.transpose(1, 2, 0)[None])
            with self._execution.inputs.pointed_at(sample, masks.transpose(1, 2, 0)):
                errors = self._execution.run(sample, sample + 1)
            for own, out in zip(fates, outs, strict=True) if self._decides else ():
                own[masks.any(axis=(1, 2)) & ~out.any(axis=(1, 2))] = OUTSIDE
        for row, own, out, (block, made) in zip(rows, fates, outs, blocks, strict=True):
            kept = own[needed] == KEPT
            out = out if kept.all() else out[kept]
            made[row - block.first] = out.view(dtype) if dtype.itemsize == 1 else out.astype(dtype)
        return errors

    def costs(self) -> NDArray[np.float64]:
        plan = self._plan
        seconds: NDArray[np.float64] = super().costs() / plan.channels * np.diff(self._moved.starts)[:: plan.copies]
        return seconds + 1e-4


def _as_bytes(masks: NDArray[Any]) -> NDArray[np.uint8]:
    if masks.itemsize == 1:
        return masks.view(np.uint8)
    narrow = masks.clip(0, 255).astype(np.uint8)
    if (narrow != masks).any():
        raise ValueError("its instance_masks must be whole numbers from 0 to 255")
    return narrow
