"""Steps that turn, shear, zoom and shift the image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.steps.albumentations.arguments import (
    BORDER_CONSTANT,
    INTER_LINEAR,
    INTER_NEAREST,
    either_way,
    factor_less_one,
    in_order,
)
from pixfeed.steps.albumentations.warp import OpenCvWarp
from pixfeed.steps.draws import drawn, drawn_from, drawn_several, drawn_whole
from pixfeed.steps.matrices import ROUNDING_ERROR, Matrices, affine_matrices, moved_corners, scalings, shears, shifts
from pixfeed.steps.options import Fill, Range, optional
from pixfeed.support.arguments import flag

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

AxisRanges: TypeAlias = Range | Mapping[str, Range]  # for both axes, or by "x" and "y"
_Bounds: TypeAlias = tuple[float, float]

_SIZE_ROUNDING = 1e-9  # pixels


def _axis_ranges(name: str, value: AxisRanges, missing: float) -> AxisRanges:
    """Check one range for both axes, or a mapping of them. An axis that it leaves out has the amount `missing`."""
    if not isinstance(value, Mapping):
        return in_order(name, value)
    if not value or not set(value) <= {"x", "y"}:
        raise ValueError(f'{name} may have the keys "x" and "y", and needs one of them, not {value}')
    return {axis: in_order(name, value.get(axis, missing)) for axis in "xy"}


def _x_and_y(ranges: Any) -> tuple[_Bounds, _Bounds]:
    """Return each axis's (low, high), from what `_axis_ranges` has checked."""
    return (ranges["x"], ranges["y"]) if isinstance(ranges, Mapping) else (ranges, ranges)


def _about_origin(scale_x: Any, scale_y: Any, anticlockwise: Any) -> Matrices:
    """Return the matrices that scale, and then turn by so many degrees."""
    return affine_matrices((0, 0), (0, 0), -anticlockwise) @ scalings(scale_x, scale_y)


def _about_middle(matrix: Matrices, images: Images, shift_x: Any = 0, shift_y: Any = 0) -> Matrices:
    """Return the matrices that do the same about the middle of each image, and then shift it."""
    x = images.width / 2
    y = images.height / 2
    return shifts(x + shift_x, y + shift_y) @ matrix @ shifts(-x, -y)


def _draw_shift(rng: Rng, shares: Range, side: NDArray[np.int64]) -> NDArray[np.float64]:
    """Draw a share of each side, in whole pixels."""
    return np.trunc(drawn(rng, shares) * side)


def _fitted(matrix: Matrices, images: Images, start: float) -> tuple[Matrices, tuple[Any, Any]]:
    """Shift matrices by whole pixels onto canvases that hold the images. Returns them, and the canvases' sizes.

    The image is taken to begin `start` pixels right of and below its corner.
    """
    corners = moved_corners(matrix @ shifts(start, start), images.width, images.height) - start
    first = np.floor(corners.min(axis=1) + _SIZE_ROUNDING)
    width, height = (np.ceil(corners.max(axis=1) - _SIZE_ROUNDING) - first + 1).astype(np.int64).T
    is_still = np.isclose(matrix, np.eye(3)).all(axis=(1, 2))
    size = np.where(is_still, images.height, height), np.where(is_still, images.width, width)
    return shifts(-first[:, 0], -first[:, 1]) @ matrix, size


@dataclass(frozen=True)
class Affine(OpenCvWarp):
    """Scale the image about its middle, turn it anticlockwise, shear it, and shift it by whole pixels.

    Each amount is drawn uniformly from a range, which is (low, high) or one number that is always taken. Those with two
    axes may also be a mapping from "x" and "y" to ranges, and are drawn for each axis by itself.

    Args:
        scale: The factor on the image's size, above 0.
        translate_percent: The shift, as a share of the width or the height.
        translate_px: The shift in pixels, instead.
        rotate: The angle in degrees.
        shear: The shear in degrees. An axis that a mapping leaves out gets 1 degree, as in Albumentations.
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        mask_interpolation: It must be 0 or "nearest".
        fit_output: Whether the canvas changes to hold the whole image. Otherwise it keeps its size.
        keep_ratio: Whether both axes take the same factor.
        rotate_method: Whether a box goes round its turned corners, "largest_box", or round the "ellipse" that it held.
        balanced_scale: Whether factors below and above 1 are equally likely.
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.
        p: The probability that it applies to an image, from 0 to 1.

    >>> step = pf.Affine(translate_px={"x": 2}, border_mode="reflect", p=1)
    >>> pf.Pipeline(step)(np.uint8([[1, 2, 3, 4]])).ravel().tolist()
    [3, 2, 1, 2]
    """

    scale: AxisRanges = (1.0, 1.0)
    translate_percent: AxisRanges | None = None
    translate_px: AxisRanges | None = None
    rotate: Range = 0.0
    shear: AxisRanges = (0.0, 0.0)
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    fit_output: bool = False
    keep_ratio: bool = False
    rotate_method: str = "largest_box"
    balanced_scale: bool = False
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(
            scale=partial(_axis_ranges, missing=1),
            translate_percent=optional(partial(_axis_ranges, missing=0)),
            translate_px=optional(partial(_axis_ranges, missing=0)),
            rotate=in_order,
            shear=partial(_axis_ranges, missing=1),
            fit_output=flag,
            keep_ratio=flag,
            balanced_scale=flag,
        )
        scale_x, scale_y = _x_and_y(self.scale)
        if any(low <= 0 <= high and not low == 0 < high for low, high in (scale_x, scale_y)):
            raise ValueError(f"scale must keep to one side of 0, not {self.scale}")
        if self.keep_ratio and scale_x != scale_y:
            raise ValueError(f"with keep_ratio, scale must be the same for both axes, not {self.scale}")
        if self.translate_percent is not None and self.translate_px is not None:
            raise ValueError("give translate_percent or translate_px, not both")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        scale_x, scale_y = (self._draw_scale(rng, *bounds) for bounds in _x_and_y(self.scale))
        shear_x, shear_y = (-drawn(rng, bounds) for bounds in _x_and_y(self.shear))
        angle = drawn(rng, self.rotate)
        linear = shears(shear_x, shear_y) @ _about_origin(scale_x, scale_x if self.keep_ratio else scale_y, angle)
        matrix = _about_middle(linear, images, *self._draw_shifts(rng, images))
        if not self.fit_output:
            return [self._warp(images, matrix)]
        box_matrix, _ = _fitted(matrix, images, 0)
        matrix, size = _fitted(matrix, images, 0.5)
        return [self._warp(images, matrix, size, box_matrix)]

    def _draw_scale(self, rng: Rng, low: float, high: float) -> NDArray[np.float64]:
        share = rng.between(0, 1)
        if not self.balanced_scale:
            return low + share * (high - low)
        ends = [end for end, is_beyond_one in ((low, low < 1), (high, high > 1)) if is_beyond_one] or [1]
        return np.asarray(1 + share * (drawn_from(rng, ends) - 1))

    def _draw_shifts(self, rng: Rng, images: Images) -> list[NDArray[Any]]:
        if self.translate_percent is not None:
            shares_x, shares_y = _x_and_y(self.translate_percent)
            return [_draw_shift(rng, shares_x, images.width), _draw_shift(rng, shares_y, images.height)]
        return [drawn_whole(rng, (int(low), int(high))) for low, high in _x_and_y(self.translate_px or (0, 0))]


@dataclass(frozen=True)
class ShiftScaleRotate(OpenCvWarp):
    """Scale each axis of the image about its middle, turn it anticlockwise, and shift it by whole pixels.

    Each amount is drawn uniformly from a range, which is (low, high), or one number v for (-v, v).

    Args:
        shift_limit: The shift along each axis, as a share of that side.
        scale_limit: The factor on each side, less 1.
        rotate_limit: The angle in degrees.
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        shift_limit_x: The shift across, if it is not `shift_limit`.
        shift_limit_y: The same for the shift down.
        rotate_method: Whether a box goes round its turned corners, "largest_box", or round the "ellipse" that it held.
        mask_interpolation: It must be 0 or "nearest".
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.
        p: The probability that it applies to an image, from 0 to 1.

    >>> step = pf.ShiftScaleRotate(0, 0, (90, 90), p=1)
    >>> pf.Pipeline(step)(np.uint8([[1, 2], [3, 4]]))[..., 0].tolist()
    [[2, 4], [1, 3]]
    """

    shift_limit: Range = (-0.0625, 0.0625)
    scale_limit: Range = (-0.1, 0.1)
    rotate_limit: Range = (-45, 45)
    interpolation: int | str = INTER_LINEAR
    border_mode: int | str = BORDER_CONSTANT
    shift_limit_x: Range | None = None
    shift_limit_y: Range | None = None
    rotate_method: str = "largest_box"
    mask_interpolation: int | str = INTER_NEAREST
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(
            shift_limit=either_way,
            scale_limit=factor_less_one,
            rotate_limit=either_way,
            shift_limit_x=optional(either_way),
            shift_limit_y=optional(either_way),
        )

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        scale_x, scale_y = 1 + drawn_several(rng, 2, self.scale_limit).T
        linear = _about_origin(scale_x, scale_y, drawn(rng, self.rotate_limit))
        shift_x = _draw_shift(rng, self.shift_limit_x or self.shift_limit, images.width)
        shift_y = _draw_shift(rng, self.shift_limit_y or self.shift_limit, images.height)
        return [self._warp(images, _about_middle(linear, images, shift_x, shift_y))]


def _covered_window(images: Images, degrees: NDArray[np.float64]) -> Window:
    """Return the largest upright rectangle that each image covers once it is turned, cut to the canvas."""
    sin = abs(np.sin(np.radians(degrees)))
    cos = abs(np.cos(np.radians(degrees)))
    sides = np.stack([images.width, images.height])
    with np.errstate(divide="ignore", invalid="ignore"):
        # The rectangle's corners touch all four sides, unless the image is so narrow that only its long sides matter.
        by_four_sides = (sides * cos - sides[::-1] * sin) / (cos * cos - sin * sin)
        by_long_sides = sides.min(axis=0) / 2 / np.where(images.width >= images.height, [sin, cos], [cos, sin])
    is_narrow = (sides.min(axis=0) <= 2 * sin * cos * sides.max(axis=0)) | (abs(sin - cos) < ROUNDING_ERROR)
    lengths = np.where(is_narrow, by_long_sides, by_four_sides)
    first = np.maximum(sides / 2 - lengths / 2, 0).astype(np.int64)
    width, height = np.maximum(np.minimum(sides / 2 + lengths / 2, sides).astype(np.int64) - first, 1)
    return Window(first[1], first[0], height, width)


@dataclass(frozen=True)
class Rotate(OpenCvWarp):
    """Turn some of the images anticlockwise about their middles, by a uniformly drawn angle.

    Args:
        limit: The range of the angle in degrees: (low, high), or one number d for (-d, d).
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        rotate_method: Whether a box goes round its turned corners, "largest_box", or round the "ellipse" that it held.
        crop_border: Whether to keep only the largest rectangle that shows no border.
        mask_interpolation: It must be 0 or "nearest".
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.
        p: The probability that it applies to an image, from 0 to 1.

    >>> white = np.full((100, 100), 255, np.uint8)
    >>> pf.Pipeline(pf.Rotate((30, 30), crop_border=True, p=1))(white).shape
    (73, 73, 1)
    """

    limit: Range = (-90, 90)
    interpolation: int | str = INTER_LINEAR
    border_mode: int | str = BORDER_CONSTANT
    rotate_method: str = "largest_box"
    crop_border: bool = False
    mask_interpolation: int | str = INTER_NEAREST
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(limit=either_way, crop_border=flag)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        angle = drawn(rng, self.limit)
        warp = self._warp(images, _about_middle(_about_origin(1, 1, angle), images))
        return [warp, _covered_window(images, angle)] if self.crop_border else [warp]


@dataclass(frozen=True)
class SafeRotate(OpenCvWarp):
    """Turn some of the images anticlockwise, and then scale each axis so that all of the image fits its canvas.

    Args:
        limit: The range of the angle in degrees: (low, high), or one number d for (-d, d).
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        rotate_method: Whether a box goes round its turned corners, "largest_box", or round the "ellipse" that it held.
        mask_interpolation: It must be 0 or "nearest".
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.
        p: The probability that it applies to an image, from 0 to 1.

    >>> white = np.full((100, 100), 255, np.uint8)
    >>> round(pf.Pipeline(pf.SafeRotate((45, 45), p=1))(white).mean().item() / 255, 1)
    0.5
    """

    limit: Range = (-90, 90)
    interpolation: int | str = INTER_LINEAR
    border_mode: int | str = BORDER_CONSTANT
    rotate_method: str = "largest_box"
    mask_interpolation: int | str = INTER_NEAREST
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(limit=either_way)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        turn = _about_origin(1, 1, drawn(rng, self.limit))
        turned_sides = np.floor(np.ptp(moved_corners(turn, images.width, images.height), axis=1))
        turned_width, turned_height = np.maximum(turned_sides, 1).T
        linear = scalings(images.width / turned_width, images.height / turned_height) @ turn
        # Albumentations puts the image's middle half a pixel past the canvas's, but moves boxes without that.
        matrix = _about_middle(linear, images, 0.5, 0.5)
        return [self._warp(images, matrix, box_matrix=_about_middle(linear, images))]
