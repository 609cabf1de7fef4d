"""Run a plan on a field's own arrays. The kinds that cover the image share this."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import Pending
from pixfeed.errors import BadSample
from pixfeed.fields.kind import Follower
from pixfeed.fields.layers import SAME_SIZE, Layer, common_scale, size_mismatch
from pixfeed.plan.primitives import Images
from pixfeed.plan.scales import scale_of
from pixfeed.plan.table import Plan
from pixfeed.support.columns import Column, Lazy, RowView
from pixfeed.support.fork_safety import cached_property
from pixfeed.support.tensors import as_array

_SECONDS_PER_PIXEL_READ = 1.5e-9  # of a mask that is read from its file, or drawn from polygons
_SECONDS_PER_SAMPLE = 2e-5  # Python's share


class Resampled(Follower):
    """A field that goes through a plan on the CPU. A worker fetches each sample's array just before it runs."""

    has_work = True

    def __init__(self, name: str, column: Column, images: Images, plan: Plan) -> None:
        self._name = name
        self._column = column
        self._images = images
        self._plan = plan

    @cached_property
    def _backend(self) -> CpuBackend:
        images = self._images
        pending = Pending(images.height, images.width, self._plan.channels, self._plan.dtype)
        return CpuBackend([self._plan], Inputs(pending, samples=images.samples))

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
        planned = (int(self._images.height[number]), int(self._images.width[number]))
        if size != planned:
            cause = size_mismatch(size, planned, f"{self._name} has shape {whole_shape}", SAME_SIZE)
            raise self._images.error(cause, number)

    def costs(self) -> NDArray[np.float64]:
        seconds: NDArray[np.float64] = self._backend.costs() + _SECONDS_PER_SAMPLE
        if isinstance(self._column, Lazy):
            seconds += _SECONDS_PER_PIXEL_READ * self._images.height * self._images.width
        return seconds


def layer_of_arrays(name: str, column: Column, images: Images) -> Layer:
    """Check a column of rasters, and find their scale. Raises BadSample."""
    if isinstance(column, Lazy):  # its sizes show only once a worker has read it, so they must be the images'
        return Layer(column, np.dtype(column.dtype), (), images.height, images.width)
    column = _with_channels_last(column, images)
    arrays = column if isinstance(column, list) else [column[0]]
    dtype, pixel_shape = _pixel_form(name, arrays, images)
    sizes = np.array([array.shape[:2] for array in arrays])
    heights, widths = sizes.repeat(len(column) // len(arrays), axis=0).T.copy()
    scale = common_scale(heights, widths, images, lambda row: f"{name} has shape {column[row].shape}")
    return Layer(column, dtype, pixel_shape, heights, widths, scale)


def is_channels_first(shape: tuple[int, ...], images: Images, row: int) -> bool:
    """Whether a raster is (C, H, W), as tensors are. Its image's size tells, or else a multiple or fraction of that."""
    size = (images.height.item(row), images.width.item(row))
    if len(shape) != 3 or shape[:2] == size:
        return False
    if shape[1:] == size:
        return True
    return bool(scale_of(shape[1:], size)) and (not scale_of(shape[:2], size) or shape[0] < shape[2])


def _with_channels_last(column: Column, images: Images) -> Column:
    """A column of rasters as (H, W) or (H, W, C) arrays, without copying them."""
    if isinstance(column, RowView):
        is_first = is_channels_first(column.stack.shape[1:], images, 0)
        return RowView(np.moveaxis(column.stack, 1, 3), column.rows) if is_first else column
    arrays = []
    for row in range(len(column)):
        array = as_array(column[row])
        arrays.append(np.moveaxis(array, 0, 2) if is_channels_first(array.shape, images, row) else array)
    return arrays


def _pixel_form(name: str, arrays: list[NDArray[Any]], images: Images) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type that holds the values of all these rasters, and the shape of one pixel: () or (C,)."""
    for row, array in enumerate(arrays):
        if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or 0 in array.shape:
            found = f"its {name} is {array.dtype} with shape {array.shape}"
            raise images.error(f"{found}, but must be numbers, (H, W) or (H, W, C)", row)
        if array.shape[2:] != arrays[0].shape[2:]:
            raise images.error(f"its {name} has shape {array.shape}, but another sample's {arrays[0].shape}", row)
    dtype = np.result_type(*{array.dtype for array in arrays})
    return dtype.newbyteorder("="), arrays[0].shape[2:]
