"""A further image of the same size and type. It runs the image's own plan, so it takes every step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cpu.ranges import check_ranges
from pixfeed.errors import BadSample
from pixfeed.fields.kind import Follower, Movement
from pixfeed.fields.kinds.rasters import Raster
from pixfeed.fields.names import Fields
from pixfeed.fields.resampled import Resampled, pixel_form, with_channels_last
from pixfeed.support.columns import Column


class _MovedPhoto(Resampled):
    """Runs the image's own plan on another picture."""

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        return {self._name: self._backend.output(0, rows, batch_format._replace(for_torch=False))}

    def _run_one(self, number: int, values: NDArray[Any]) -> list[BadSample]:
        self._check_size(number, values.shape[:2], values.shape)
        inputs = self._backend.inputs
        with inputs.pointed_at(number, np.ascontiguousarray(np.atleast_3d(values))):
            check_ranges([self._plan], inputs, number, number + 1)
            return self._backend.run(number, number + 1)


class Photo(Raster):
    """It takes colour changes and `Normalize` too, with the image's draws."""

    name = "photo"

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        images = movement.draft.original
        column = with_channels_last(column, images)
        dtype, pixel_shape = pixel_form(name, column, images)
        channels = pixel_shape[0] if pixel_shape else 1
        if (channels, dtype.name) != (images.channels, images.dtype):
            found = f"{channels} channels of {dtype.name}, and the image {images.channels} of {images.dtype}"
            remedy = f"to take only the geometry, give field_kinds={{{name!r}: 'image'}}"
            raise images.error(f"its {name} has {found}; {remedy}")
        return _MovedPhoto(name, column, images, movement.plan, channels, images.dtype)
