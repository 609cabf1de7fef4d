"""Masks, and other fields that cover the image. They take its geometric operations and no others."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import PIXEL_TYPES, InStack, is_dense
from pixfeed.errors import BadSample
from pixfeed.fields.kind import FieldKind, Follower, Movement
from pixfeed.fields.mask_fill import fill_for
from pixfeed.fields.names import Fields
from pixfeed.fields.resampled import Resampled, pixel_form, with_channels_last
from pixfeed.plan.draft import Draft
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Column, RowView

# A raster's fill, from its type and from the mask fill that a translated step has, if any.
FillRule = Callable[[np.dtype[Any], float | None], float]


class MovedRaster(Resampled):
    """With `nearest`, any type moves as its bytes. Otherwise it is interpolated, as pixels or as float32."""

    def __init__(self, name: str, column: Column, draft: Draft, nearest: bool, fill_rule: FillRule) -> None:
        self._name = name
        self._images = draft.original
        self._nearest = nearest
        self._fill_rule = fill_rule
        self.dtype, self.pixel_shape = pixel_form(name, column, draft.original)
        if not nearest and self.dtype.name not in PIXEL_TYPES:
            self.dtype = np.dtype(np.float32)
        self._channels = math.prod(self.pixel_shape)
        elements = self._elements(np.zeros(self._channels, self.dtype))
        plan = draft.layer_plan(elements.dtype.name, len(elements), self._fill_by_element, nearest=nearest)
        super().__init__(name, column, draft.original, plan, plan.channels, plan.dtype)
        self._is_stacked = isinstance(column, RowView) and self._read_in_place(column)
        self.addresses = np.zeros(len(plan.rows), np.int64)  # of each row's output, once it is allocated

    def _read_in_place(self, column: RowView) -> bool:
        """Have the back end read rows of one large array by itself, if it can, to spare Python a turn for each."""
        stack = column.stack
        if stack.dtype != self.dtype or not stack.flags.c_contiguous:
            return False
        _, one_of_each_size = np.unique([self._images.height, self._images.width], axis=1, return_index=True)
        for number in one_of_each_size.tolist():
            self._check_size(number, stack.shape[1:3], stack.shape[1:])
        elements = self._elements(stack.reshape(*stack.shape[:3], self._channels))
        if not is_dense(elements):
            return False
        inputs = Inputs(InStack(elements, column.rows), samples=self._images.samples)
        self._backend = CpuBackend([self._plan], inputs)
        return True

    def _elements(self, values: NDArray[Any]) -> NDArray[Any]:
        """(..., C) values as the kernels see them."""
        if not self._nearest:
            return values
        if values.itemsize > 1:
            values = np.ascontiguousarray(values)
        return values.view(np.uint8)

    def _fill(self, of_step: float | None = None) -> NDArray[Any]:
        fill = self._fill_rule(self.dtype, of_step)
        if self.dtype.kind in "iu" and not np.iinfo(self.dtype).min <= fill <= np.iinfo(self.dtype).max:
            raise self._images.error(f"its {self._name} is {self.dtype}, which cannot hold mask_fill={fill}")
        return np.array(fill == 1 if self.dtype.kind == "b" else fill).astype(self.dtype)

    def _fill_by_element(self, of_step: float | None) -> list[float]:
        values: list[float] = self._elements(np.full(self._channels, self._fill(of_step))).tolist()
        return values

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        height, width, is_padded = common_size(self._plan, rows, batch_format)
        out = batch_format.empty((len(rows), height, width, *self.pixel_shape), self.dtype)
        if is_padded:
            out[...] = self._fill()
        self._backend.aim(rows.start, self._elements(out.reshape(len(rows), height, width, -1)))
        self.addresses[rows.start : rows.stop] = address_of(out) + out.strides[0] * np.arange(len(rows))
        if self.pixel_shape and batch_format.channels_first:
            out = np.moveaxis(out, 3, 1)
        return {self._name: out}

    def run(self, first: int, end: int) -> list[BadSample]:
        return self._backend.run(first, end) if self._is_stacked else super().run(first, end)

    def _run_one(self, number: int, values: NDArray[Any]) -> list[BadSample]:
        self._check_size(number, values.shape[:2], values.shape)
        values = values.astype(self.dtype, copy=False)
        if not self.pixel_shape:
            values = values[..., None]
        with self._backend.inputs.pointed_at(number, self._elements(values)):
            return self._backend.run(number, number + 1)


class Raster(FieldKind):
    """An array that covers the image. It is interpolated as the image is, and padded with 0."""

    name = "image"
    follows_pixels = True
    is_raster = True

    _is_nearest = False

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        column = with_channels_last(column, movement.draft.original)
        return MovedRaster(name, column, movement.draft, self._is_nearest, self._fill_rule(name, column, movement))

    def _fill_rule(self, name: str, column: Column, movement: Movement) -> FillRule:
        return lambda dtype, of_step: 0

    def picture_of(self, value: Any) -> NDArray[Any]:
        return np.asarray(value)

    def join(self, parts: Sequence[Any], corners: NDArray[np.int64], size: tuple[int, int]) -> Any:
        canvas = np.empty((*size, *parts[0].shape[2:]), parts[0].dtype)
        for part, (top, left) in zip(parts, corners.tolist(), strict=True):
            canvas[top : top + part.shape[0], left : left + part.shape[1]] = part
        return canvas


class BinaryMask(Raster):
    """It takes the nearest pixel, so no new value appears, and is always padded with 0."""

    name = "binary_mask"
    keeps_layout = True

    _is_nearest = True


class Mask(BinaryMask):
    """Class numbers, or a binary mask. Its padding never becomes foreground."""

    name = "mask"

    def _fill_rule(self, name: str, column: Column, movement: Movement) -> FillRule:
        user_fill = movement.mask_fill
        usual_fill = movement.usual_mask_fill
        suitable_fill: int | None = None  # finding it means looking at masks, so that waits until a step pads

        def rule(dtype: np.dtype[Any], of_step: float | None) -> float:
            nonlocal suitable_fill
            if user_fill is not None:
                return user_fill
            if of_step is not None:
                return of_step
            if dtype.kind not in "iu":
                return 0
            if suitable_fill is None:
                suitable_fill = usual_fill(name)
            if suitable_fill is None:
                suitable_fill = fill_for(column[row] for row in range(len(column)))
            return suitable_fill

        return rule
