"""Masks, and other fields that cover the image. They take its geometric operations and no others."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import PIXEL_TYPES, InStack, is_dense
from pixfeed.errors import BadSample
from pixfeed.fields.kind import FieldKind, Follower, Movement
from pixfeed.fields.layers import Layer, layer_of_files, opened_files
from pixfeed.fields.mask_files import layer_of_masks
from pixfeed.fields.mask_fill import fill_for
from pixfeed.fields.names import Fields, first_frame
from pixfeed.fields.picture_files import PLAIN_COLOUR, PictureFiles, files_in
from pixfeed.fields.resampled import Resampled, layer_of_arrays
from pixfeed.plan.draft import Draft
from pixfeed.plan.requests import row_addresses
from pixfeed.support.columns import Column, RowView

# A raster's fill, from its type and from the mask fill that a translated step has, if any.
FillRule = Callable[[np.dtype[Any], float | None], float]
# Gives the fill that suits a source's masks, if anything shows it.
UsualFill = Callable[[], int | None]


def no_fill(dtype: np.dtype[Any], of_step: float | None) -> float:
    """The rule of a raster that is always padded with 0."""
    return 0


class MovedRaster(Resampled):
    """With `nearest`, arrays of any type move as their bytes. Otherwise they are interpolated, as pixels or as float32.

    If the layer has `pictures`, the stage runs those, and this only makes room for them.
    """

    def __init__(self, name: str, layer: Layer, draft: Draft, nearest: bool, fill_rule: FillRule) -> None:
        self._name = name
        self._images = draft.original
        self._pictures = layer.pictures
        self._moves_bytes = nearest and not layer.pictures
        self._fill_rule = fill_rule
        self.scale = layer.scale
        self.dtype: np.dtype[Any] = layer.dtype if nearest or layer.dtype.name in PIXEL_TYPES else np.dtype(np.float32)
        self.pixel_shape = layer.pixel_shape
        self._channels = math.prod(self.pixel_shape)
        elements = self._elements(np.zeros(self._channels, self.dtype))
        plan = draft.layer_plan(elements.dtype.name, len(elements), self._fill_by_element, nearest=nearest)
        super().__init__(name, layer.column, draft.original, plan)
        self._is_stacked = isinstance(layer.column, RowView) and self._read_in_place(layer.column)
        self._plan_number = 0
        if self._pictures:
            self._pictures.may_leave_host = False
            self._plan_number = self._pictures.add(plan)
        self.addresses = np.zeros(len(plan.rows), np.int64)  # of each row's output, once it is allocated

    def _read_in_place(self, column: RowView) -> bool:
        """Have the back end read rows of one large array by itself, if it can, to spare Python a turn for each."""
        stack = column.stack
        if stack.dtype != self.dtype or not stack.flags.c_contiguous:
            return False
        elements = self._elements(stack.reshape(*stack.shape[:3], self._channels))
        if not is_dense(elements):
            return False
        inputs = Inputs(InStack(elements, column.rows), samples=self._images.samples)
        self._backend = CpuBackend([self._plan], inputs)
        return True

    def allow_device(self) -> None:
        """Let a GPU make it, if it is one byte a pixel from files. Nothing on the host may read it afterwards."""
        if self._pictures and self.dtype == np.uint8 and not self.pixel_shape:
            self._pictures.may_leave_host = True

    def _elements(self, values: NDArray[Any]) -> NDArray[Any]:
        """(..., C) values as the kernels see them."""
        if not self._moves_bytes:
            return values
        if values.itemsize > 1:
            values = np.ascontiguousarray(values)
        return values.view(np.uint8)

    def fill(self, of_step: float | None = None) -> NDArray[Any]:
        """The value with which it is padded."""
        fill = self._fill_rule(self.dtype, of_step)
        if self.dtype.kind in "iu" and not np.iinfo(self.dtype).min <= fill <= np.iinfo(self.dtype).max:
            raise self._images.error(f"its {self._name} is {self.dtype}, which cannot hold mask_fill={fill}")
        return np.array(fill == 1 if self.dtype.kind == "b" else fill).astype(self.dtype)

    def _fill_by_element(self, of_step: float | None) -> list[float]:
        values: list[float] = self._elements(np.full(self._channels, self.fill(of_step))).tolist()
        return values

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        height, width, is_padded = common_size(self._plan, rows, batch_format)
        if self._pictures and self._pictures.device:
            on_device = self._pictures.output(self._plan_number, rows, batch_format).view(len(rows), height, width)
            if is_padded:
                with self._pictures.device.finishing():
                    on_device.fill_(self.fill().item())
            return {self._name: on_device}
        out = batch_format.empty((len(rows), height, width, *self.pixel_shape), self.dtype)
        if is_padded:
            out[...] = self.fill()
        backend = self._pictures.backend if self._pictures else self._backend
        assert isinstance(backend, CpuBackend)
        backend.aim(rows.start, self._elements(out.reshape(len(rows), height, width, -1)), self._plan_number)
        self.addresses[rows.start : rows.stop] = row_addresses(out)
        if self.pixel_shape and batch_format.channels_first:
            out = np.moveaxis(out, 3, 1)
        return {self._name: out}

    def run(self, first: int, end: int) -> list[BadSample]:
        if self._pictures:
            return []
        return self._backend.run(first, end) if self._is_stacked else super().run(first, end)

    def costs(self) -> NDArray[np.float64]:
        return np.zeros(1) if self._pictures else super().costs()

    def _run_one(self, number: int, values: NDArray[Any]) -> list[BadSample]:
        self._check_size(number, values.shape[:2], values.shape)
        if values.shape[2:] != self.pixel_shape:
            raise ValueError(f"its {self._name} has shape {values.shape}, but must be (H, W)")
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

    def open(self, name: str, column: Column, inputs: Inputs) -> Layer:
        files = files_in(column)
        if files is None:
            return layer_of_arrays(name, column, inputs.images)
        return self._layer_of_files(column, files, inputs)

    def _layer_of_files(self, column: Column, files: PictureFiles, inputs: Inputs) -> Layer:
        """They keep their own bands and type, unless their source says that they are plain colour."""
        if files.numbering:
            return layer_of_masks(files, inputs)
        if files.decoding == PLAIN_COLOUR:
            decoding = replace(inputs.decoding, mode=None, pixel_type=PLAIN_COLOUR.pixel_type)
        else:
            decoding = replace(inputs.decoding, mode="unchanged", pixel_type=files.own_type())
        return layer_of_files(column, files, opened_files(files, inputs.images, decoding), inputs.images)

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        layer = movement.layers[name]
        draft = layer.draft(movement.draft, takes_all=False)
        fill_rule = self.fill_rule(layer.column, movement.mask_fill, partial(movement.usual_mask_fill, name))
        return MovedRaster(name, layer, draft, self._is_nearest, fill_rule)

    def fill_rule(self, column: Column, users_fill: int | None, usual_fill: UsualFill) -> FillRule:
        """How a field of this kind is padded."""
        return no_fill

    def picture_of(self, value: Any) -> NDArray[Any]:
        return first_frame(np.asarray(value))


class Depth(Raster):
    """Measurements. It takes the nearest pixel, so no new value appears, and is always padded with 0."""

    name = "depth"
    keeps_layout = True

    _is_nearest = True


class BinaryMask(Depth):
    """A mask that is always padded with 0. A file gives its palette's indices, or its grey values."""

    name = "binary_mask"

    def _layer_of_files(self, column: Column, files: PictureFiles, inputs: Inputs) -> Layer:
        return layer_of_masks(files, inputs)


class Mask(BinaryMask):
    """Class numbers, or a binary mask. Its padding never becomes foreground."""

    name = "mask"

    def fill_rule(self, column: Column, users_fill: int | None, usual_fill: UsualFill) -> FillRule:
        return _MaskFill(column, users_fill, usual_fill)


class _MaskFill:
    """A mask's `FillRule`. The user has the first say, then the step, then the source, and then these very masks."""

    def __init__(self, column: Column, users_fill: int | None, usual_fill: UsualFill) -> None:
        self._column = column
        self._users_fill = users_fill
        self._usual_fill = usual_fill
        self._suitable_fill: int | None = None  # finding it means looking at masks, so that waits until a step pads

    def __call__(self, dtype: np.dtype[Any], of_step: float | None) -> float:
        if self._users_fill is not None:
            return self._users_fill
        if of_step is not None:
            return of_step
        if dtype.kind not in "iu":
            return 0
        if self._suitable_fill is None:
            self._suitable_fill = self._usual_fill()
        if self._suitable_fill is None:
            self._suitable_fill = fill_for(self._column[row] for row in range(len(self._column)))
        return self._suitable_fill
