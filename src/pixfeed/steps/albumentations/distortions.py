"""Steps that bend the image along a grid, or as a lens does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.albumentations.arguments import (
    BORDER_CONSTANT,
    INTER_LINEAR,
    INTER_NEAREST,
    either_way,
    factor_less_one,
)
from pixfeed.steps.albumentations.warp import OpenCvWarp
from pixfeed.steps.draws import drawn, drawn_several
from pixfeed.steps.options import Fill, Range
from pixfeed.support.arguments import flag, one_of, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_REMAPPING_METHODS = ("mask", "direct")

# With n gaps along a side of s pixels, a lens of strength k is off by up to `_LENS_CURVATURE * k * s / n**2` pixels.
_LENS_CURVATURE = 1.5
_LENS_TOLERANCE = 0.15
_MOST_LENS_GAPS = 160


@dataclass(frozen=True)
class GridDistortion(OpenCvWarp):
    """Cut some of the images into a grid, and stretch or squeeze each of its rows and columns by a random factor.

    The row's `transform` becomes NaN, since no matrix leads back.

    Args:
        num_steps: The number of cells along each side.
        distort_limit: The range of each factor, less 1, within -1 to 1: (low, high), or one number d for (-d, d).
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        normalized: Whether the cells are scaled together, so that they still span the image.
        mask_interpolation: It must be 0 or "nearest".
        keypoint_remapping_method: "mask" or "direct". With either, a keypoint goes exactly where its pixel goes.
        p: The probability that it applies to an image, from 0 to 1.
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.

    >>> ramp = np.tile(np.arange(100, dtype=np.uint8), (100, 1))
    >>> row = pf.Pipeline(pf.GridDistortion(p=1), seed=0)(ramp)[50, :90, 0]
    >>> bool((row[1:] >= row[:-1]).all()), bool((row != ramp[50, :90]).any())
    (True, True)
    """

    num_steps: int = 5
    distort_limit: Range = (-0.3, 0.3)
    interpolation: int | str = INTER_LINEAR
    normalized: bool = True
    mask_interpolation: int | str = INTER_NEAREST
    keypoint_remapping_method: str = "mask"
    p: float = 0.5
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("keypoint_remapping_method", self.keypoint_remapping_method, _REMAPPING_METHODS)
        self._check(num_steps=whole, distort_limit=factor_less_one, normalized=flag)
        if np.max(self.distort_limit) > 1:
            raise ValueError(f"distort_limit must be at most 1, not {self.distort_limit}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        x = self._along(images.width, 1 + drawn_several(rng, self.num_steps + 1, self.distort_limit))
        y = self._along(images.height, 1 + drawn_several(rng, self.num_steps + 1, self.distort_limit))
        return [self._displace(images, x[:, None, :], y[:, :, None], spacing=(1, 1))]

    def _along(self, sides: NDArray[np.int64], factors: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each pixel's displacement along an axis, from each cell's factor. A last cell has the spare pixels."""
        if (sides == sides[0]).all():  # then the rows share most of the work
            sides = sides[:1]
        side = sides[:, None]
        cell_side = np.maximum(side // self.num_steps, 1)
        counts = np.clip(side - cell_side * np.arange(self.num_steps + 1), 0, cell_side)  # of each cell's pixels
        spans = factors * cell_side  # of what each cell shows
        if self.normalized:
            spans = factors * counts
            spans *= side / spans.sum(axis=1, keepdims=True)
        starts = spans.cumsum(axis=1) - spans

        # A cell's first pixel shows the start of its span, and its last pixel the end.
        pixels = np.minimum(np.arange(sides.max()), counts.sum(axis=1, keepdims=True) - 1)
        cells = pixels // cell_side
        slopes = np.take_along_axis(spans / np.maximum(counts - 1, 1), cells, axis=1)
        return np.asarray(np.take_along_axis(starts, cells, axis=1) + slopes * (pixels - cells * cell_side) - pixels)


@dataclass(frozen=True)
class OpticalDistortion(OpenCvWarp):
    """Bend some of the images as a lens does, into a barrel or a pincushion.

    The row's `transform` becomes NaN, since no matrix leads back.

    Args:
        distort_limit: The range of the strength k: (low, high), or one number d for (-d, d). Above 0 it is a barrel.
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        mask_interpolation: It must be 0 or "nearest".
        mode: A pixel shows the place that is `1 + k * (r**2 + r**4)` times as far from the middle for "camera", where r
            counts in the image's sides; or `1 + k * r**2` times for "fisheye", where r is 1 at the corners.
        keypoint_remapping_method: "mask" or "direct". With either, a keypoint goes exactly where its pixel goes.
        p: The probability that it applies to an image, from 0 to 1.
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.

    >>> white = np.full((100, 100), 255, np.uint8)
    >>> barrel = pf.Pipeline(pf.OpticalDistortion((0.5, 0.5), p=1))(white)
    >>> barrel[0, 0].item(), barrel[50, 50].item()
    (0, 255)
    """

    distort_limit: Range = (-0.05, 0.05)
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    mode: str = "camera"
    keypoint_remapping_method: str = "mask"
    p: float = 0.5
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("keypoint_remapping_method", self.keypoint_remapping_method, _REMAPPING_METHODS)
        one_of("mode", self.mode, ("camera", "fisheye"))
        self._check(distort_limit=either_way)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        strength = drawn(rng, self.distort_limit)
        sides = np.stack([images.width, images.height])
        needed = np.sqrt(_LENS_CURVATURE / _LENS_TOLERANCE * abs(strength) * sides.max(axis=0))
        gaps = np.clip(np.ceil(needed), 1, _MOST_LENS_GAPS)
        spacing = np.maximum(sides - 1, 1) / gaps

        # A row that needs fewer nodes than another repeats its last.
        nodes = np.minimum(np.arange(gaps.max() + 1), gaps[:, None])
        shift = 0.5 if self.mode == "camera" else 0.0  # OpenCV's camera is half a pixel off the picture's middle
        from_middle = nodes * spacing[..., None] - sides[..., None] / 2 + shift
        units = sides if self.mode == "camera" else np.hypot(*sides)[None] / 2
        x_squared, y_squared = np.square(from_middle / units[..., None], dtype=np.float32)
        growth = x_squared[:, None, :] + y_squared[:, :, None]
        if self.mode == "camera":
            growth *= 1 + growth
        x, y = (from_middle * strength[:, None]).astype(np.float32)
        return [
            self._displace(images, growth * x[:, None] + shift, growth * y[..., None] + shift, (spacing[1], spacing[0]))
        ]
