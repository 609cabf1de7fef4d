"""Mosaic: cut four images to the quarters of a canvas as any crop would, and join the pieces."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.names import Fields, first_frame
from pixfeed.fields.undeclared import refuse_per_object
from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.plan.scales import grid_for, scale_of
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.base import Step
from pixfeed.steps.options import (
    Fill,
    Range,
    Size,
    check_fill,
    fill_values,
    height_and_width,
    low_and_high,
    probability,
)
from pixfeed.support.phases import Phases

if TYPE_CHECKING:
    from pixfeed.fields.kind import FieldKind
    from pixfeed.steps.randomness import Rng

# For each quarter in turn, whether it lies below the centre, and whether to the right of it.
_QUARTERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
_USUAL_GREY = 114


@dataclass(frozen=True)
class Mosaic(Barrier):
    """Put each image and the next three of its batch round a point, on one canvas, with all their targets.

    They keep their scale, and are cut off at the canvas's edges.

    Args:
        size: Of the canvas, in pixels: one number, or (height, width). The default is twice the batch's largest image.
        center: The (low, high) range of the point on each axis, as shares of the canvas's side.
        fill: For what no image covers: one value, or one for each channel. The default is that grey on any scale.

    >>> source = pf.Arrays(np.zeros((4, 10, 10, 3), np.uint8))
    >>> pf.Loader(source, pf.Mosaic(), batch_size=4).peek()["image"].shape
    (4, 3, 20, 20)
    """

    size: Size | None = None
    center: Range = (0.25, 0.75)
    fill: Fill = _USUAL_GREY

    mixes_samples = True

    def __post_init__(self) -> None:
        self._set(**check_fill(self.fill))
        self._set(center=tuple(probability("center", share) for share in low_and_high("center", self.center)))
        if self.size is not None:
            self._set(size=height_and_width(self.size))
            if min(height_and_width(self.size)) < 2:
                raise ValueError(f"size must be 2 or more, to hold four images, not {self.size}")

    def run(self, batch: Batch) -> Phases[None]:
        _refuse_unjoinable(batch)
        count = len(batch.samples)
        centres = batch.rng.uniforms(2, *low_and_high("center", self.center))
        each_and_next_three = (np.arange(count)[:, None] + np.arange(4)) % count
        quarters = yield from batch.apply(_Quarters(self, centres, _grid(batch)), each_and_next_three.ravel())

        kinds = batch.schema.kinds(batch.fields) | {"image": batch.schema.image_kind}
        joined = {name: kind for name, kind in kinds.items() if kind.is_raster or kind.is_per_object}
        mosaics = yield from batch.for_each(partial(_join, quarters, joined))
        for name in batch.fields:  # the others stay those of the sample's own quarter, which is at the top left
            batch.fields[name] = [mosaic[name] for mosaic in mosaics] if name in joined else quarters[name][::4]


@dataclass(frozen=True, eq=False)
class _Quarters(Step):
    """For four rows a sample: the window of each image that falls in its quarter, with a corner on the centre."""

    mosaic: Mosaic
    centres: NDArray[np.float64]  # (samples, 2), as shares of the canvas's height and width
    grid: int  # that the windows' sides must be multiples of

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        canvas = self.mosaic.size or (2 * int(images.height.max()), 2 * int(images.width.max()))
        canvas_height, canvas_width = height_and_width(canvas)
        if canvas_height % self.grid or canvas_width % self.grid or min(canvas_height, canvas_width) < 2 * self.grid:
            raise images.error(
                f"a field is at a fraction of the image's size, so size must be a multiple of {self.grid}"
            )
        top, height = self._span(0, canvas_height, images.height)
        left, width = self._span(1, canvas_width, images.width)
        fill = images.grey(_USUAL_GREY) if self.mosaic.fill == _USUAL_GREY else fill_values(self.mosaic.fill)
        return [Window(top, left, height, width, "constant", fill)]

    def _span(self, axis: int, canvas_side: int, sides: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Where each row's window starts along an axis, and its length."""
        cells = canvas_side // self.grid
        centres = self.grid * (self.centres[:, axis] * cells).astype(np.int64).clip(1, cells - 1).repeat(4)
        is_beyond = np.resize(_QUARTERS[:, axis], len(sides))
        return np.where(is_beyond, 0, sides - centres), np.where(is_beyond, canvas_side - centres, centres)

    def __str__(self) -> str:
        return str(self.mosaic)


def _grid(batch: Batch) -> int:
    """The pixels of the image that one pixel of its coarsest raster covers, along a side."""
    size = first_frame(batch.fields["image"][0]).shape[:2]
    rasters = [column[0] for name, column in batch.fields.items() if batch.schema.kind(name).is_raster]
    return grid_for(scale_of(first_frame(raster).shape[:2], size) or Fraction(1) for raster in rasters)


def _refuse_unjoinable(batch: Batch) -> None:
    """Refuse the fields that would stay the top left image's, but should be all four images'."""
    kinds = batch.schema.kinds(batch.fields)
    per_object: list[Any] = next((batch.fields[name] for name, kind in kinds.items() if kind.is_per_object), [])
    object_counts = np.array([len(values) for values in per_object], np.int64)
    for name, kind in kinds.items():
        if not kind.can_be_joined:
            raise BadSample(batch.samples[0], f"Mosaic cannot join the points in {name!r}; give them as keypoints")
        if object_counts.any() and name != "image" and batch.schema.is_undeclared(name):
            refuse_per_object(name, batch.fields[name], object_counts, batch.samples[0])


def _join(quarters: Fields, kinds: dict[str, FieldKind], row: int) -> dict[str, Any]:
    """One sample's mosaic of each of these fields."""
    top_left, _, _, bottom_right = map(first_frame, quarters["image"][4 * row : 4 * row + 4])
    centre = np.array(top_left.shape[:2])
    height, width = (centre + bottom_right.shape[:2]).tolist()
    corners = _QUARTERS * centre
    return {
        name: kind.join(quarters[name][4 * row : 4 * row + 4], corners, (height, width)) for name, kind in kinds.items()
    }
