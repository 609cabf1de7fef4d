"""Run a plan on a field's own pixels. The kinds that cover the image share this."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import Pending
from pixfeed.errors import BadSample
from pixfeed.fields.kind import Follower
from pixfeed.plan.primitives import Images
from pixfeed.plan.table import Plan
from pixfeed.support.columns import Column, Lazy, RowView
from pixfeed.support.tensors import as_array

_SECONDS_PER_PIXEL_READ = 1.5e-9  # of a mask that is read from its file, or drawn from polygons
_SECONDS_PER_SAMPLE = 2e-5  # Python's share


class Resampled(Follower):
    """A field that goes through a plan on the CPU. A worker fetches each sample's array just before it runs."""

    has_work = True

    def __init__(self, name: str, column: Column, images: Images, plan: Plan, channels: int, dtype: str) -> None:
        self._name = name
        self._column = column
        self._images = images
        self._plan = plan
        pending = Pending(images.height, images.width, channels, dtype)
        self._backend = CpuBackend([plan], Inputs(pending, samples=images.samples))

    def run(self, first: int, end: int) -> list[BadSample]:
        errors = []
        for number in range(first, end):
            try:
                errors += self._run_one(number, as_array(self._column[number]))
            except ValueError as error:
                errors.append(self._images.error(str(error), number))
                errors[-1].__cause__ = error.__cause__
        return errors

    def _run_one(self, number: int, values: NDArray[Any]) -> list[BadSample]:
        """Write the rows of one image's field. It may raise ValueError."""
        raise NotImplementedError

    def _check_size(self, number: int, size: tuple[int, ...], whole_shape: tuple[int, ...]) -> None:
        height = int(self._images.height[number])
        width = int(self._images.width[number])
        if size == (height, width):
            return
        cause = f"the image is {height} x {width}, but {self._name} has shape {whole_shape}"
        if size == (width, height):
            cause += ". If the image is turned by an EXIF tag and this is not, give exif=False"
        raise self._images.error(cause, number)

    def costs(self) -> NDArray[np.float64]:
        seconds: NDArray[np.float64] = self._backend.costs() + _SECONDS_PER_SAMPLE
        if isinstance(self._column, Lazy):
            seconds += _SECONDS_PER_PIXEL_READ * self._images.height * self._images.width
        return seconds


def is_channels_first(shape: tuple[int, ...], images: Images, row: int) -> bool:
    """Whether a raster is (C, H, W), as tensors are. Its image's size tells."""
    size = (images.height[row], images.width[row])
    return len(shape) == 3 and shape[1:] == size and shape[:2] != size


def with_channels_last(column: Column, images: Images) -> Column:
    """A column of rasters as (H, W) or (H, W, C) arrays, without copying them."""
    if isinstance(column, Lazy):
        return column
    if isinstance(column, RowView):
        is_first = is_channels_first(column.stack.shape[1:], images, 0)
        return RowView(np.moveaxis(column.stack, 1, 3), column.rows) if is_first else column
    arrays = []
    for row in range(len(column)):
        array = as_array(column[row])
        arrays.append(np.moveaxis(array, 0, 2) if is_channels_first(array.shape, images, row) else array)
    return arrays


def pixel_form(name: str, column: Column, images: Images) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type that holds the values of all these rasters, and the shape of one pixel: () or (C,)."""
    if isinstance(column, Lazy):
        return np.dtype(column.dtype), ()
    arrays = column if isinstance(column, list) else [column[0]]
    for row, array in enumerate(arrays):
        if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or 0 in array.shape:
            found = f"its {name} is {array.dtype} with shape {array.shape}"
            raise images.error(f"{found}, but must be numbers, (H, W) or (H, W, C)", row)
        if array.shape[2:] != arrays[0].shape[2:]:
            raise images.error(f"its {name} has shape {array.shape}, but another sample's {arrays[0].shape}", row)
    dtype = np.result_type(*{array.dtype for array in arrays})
    return dtype.newbyteorder("="), arrays[0].shape[2:]
