"""Steps that rotate, shear, tilt or ripple the image. Unlike torchvision's, warps antialias where they shrink it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Displace, Images, Primitive, SmoothNoise, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.draws import LARGEST_SEED, drawn
from pixfeed.steps.matrices import ROUNDING_ERROR, Matrices, affine_matrices, onto_corners
from pixfeed.steps.options import (
    Fill,
    Range,
    antialiasing,
    bare_if_single,
    colour,
    fill_values,
    optional,
    positive_range,
    probability,
    symmetric_range,
    warp_filter,
)
from pixfeed.support.arguments import flag, reals, several

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_CANVAS_TOLERANCE = 1e-4  # pixels by which a turned image may overhang before its canvas grows

# Which of an image's corners, clockwise from the top left, are at the far end of each axis.
_RIGHT_CORNERS = np.array([[False], [True], [True], [False]])
_BOTTOM_CORNERS = np.array([[False], [False], [True], [True]])

# A perspective warp folds the picture, or all but does, if it passes one of these.
_LEAST_DEPTH_CHANGE = -0.999  # from a depth of 1 at the top left
_LEAST_DETERMINANT = 1e-9


def _point(name: str, value: Sequence[float]) -> tuple[float, ...]:
    return reals(name, value, (2,))


@dataclass(frozen=True)
class RandomRotation(Step):
    """Turn the image anticlockwise, by a uniformly drawn angle.

    Args:
        degrees: The range of the angle in degrees: (low, high), or one number d for (-d, d).
        interpolation: "nearest", "bilinear" or "bicubic".
        expand: Whether the canvas grows to hold the whole image, whatever `center` is. Otherwise it keeps its size.
        center: The point (x, y) to turn about, in pixels from the top left corner. None means the middle.
        fill: The value of what the image does not cover, in the pixels' own scale: one number, or one for each channel.
        antialias: Whether a bilinear or bicubic warp blurs where it shrinks the image, to the sharpness of a resize.
            False gives torchvision's pixels.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> pf.Pipeline(pf.RandomRotation((90, 90), expand=True))(image)[..., 0].tolist()
    [[3, 6], [2, 5], [1, 4]]
    """

    degrees: Range
    interpolation: str = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(degrees=symmetric_range, expand=flag, center=optional(_point), fill=colour)
        self._check(interpolation=warp_filter, antialias=antialiasing)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        clockwise = -drawn(rng, self.degrees)
        height = images.height
        width = images.width
        middle = (width / 2, height / 2)
        if self.expand:
            height, width = self._expanded_canvas(images, clockwise)
            matrix = affine_matrices(middle, (width / 2, height / 2), clockwise)
        else:
            pivot = middle if self.center is None else (self.center[0], self.center[1])
            matrix = affine_matrices(pivot, pivot, clockwise)
        return [Warp(matrix, height, width, self.interpolation, self.antialias, fill_values(self.fill))]

    def _expanded_canvas(
        self, images: Images, clockwise: NDArray[np.float64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the heights and widths that hold the turned images.

        A side changes by the same whole number of pixels at both ends, except that a quarter turn just swaps the sides.
        """
        angle = np.radians(clockwise)
        cos = abs(np.cos(angle))
        sin = abs(np.sin(angle))
        is_quarter_turn = (cos < ROUNDING_ERROR) & (self.center is None)

        def expanded(side: NDArray[np.int64], other_side: NDArray[np.int64]) -> NDArray[np.int64]:
            turned_extent = side * cos + other_side * sin
            margin = np.ceil((turned_extent - side) / 2 - _CANVAS_TOLERANCE)
            new_side = np.where(is_quarter_turn, other_side, side + 2 * margin)
            return np.maximum(new_side, 1).astype(np.int64)

        return expanded(images.height, images.width), expanded(images.width, images.height)


def _two_shares(name: str, value: Sequence[float]) -> tuple[float, ...]:
    return tuple(probability(name, share) for share in several(name, value, (2,)))


def _shear_ranges(name: str, value: Range) -> tuple[float, ...]:
    """Return (low, high) of the shear along x, followed by those along y if they are given."""
    angles = reals(name, value, (1, 2, 4))
    bounds: tuple[float, ...] = symmetric_range(name, angles[:2])
    if len(angles) == 4:
        bounds += symmetric_range(name, angles[2:])
    if max(map(abs, bounds)) >= 90:
        raise ValueError(f"{name} is in degrees, and must be less than 90 either way, not {bounds}")
    return bounds


@dataclass(frozen=True)
class RandomAffine(Step):
    """Shear, scale and turn the image clockwise, and then shift it by whole pixels. The canvas keeps its size.

    Every amount is drawn uniformly from its range.

    Args:
        degrees: The range of the angle in degrees: (low, high), or one number d for (-d, d).
        translate: The largest shift either way along (x, y), as shares of the width and the height, from 0 to 1. None
            does not shift.
        scale: (low, high) of the factor on the image's size, both above 0. None does not scale.
        shear: The range of the shear in degrees, less than 90 either way: (low, high) along x, one number s for
            (-s, s), or four numbers for the ranges along x and then y. None does not shear.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: The value of what the image does not cover, in the pixels' own scale: one number, or one for each channel.
        center: The point (x, y) to shear, scale and turn about, in pixels from the top left corner. None means the
            middle.
        antialias: Whether a bilinear or bicubic warp blurs where it shrinks the image, to the sharpness of a resize.
            False gives torchvision's pixels.

    >>> sample = {"image": np.zeros((100, 100, 3), np.uint8), "boxes": [[10, 10, 50, 50]]}
    >>> pf.Pipeline(pf.RandomAffine(degrees=0, scale=(0.5, 0.5)))(sample)["boxes"].tolist()
    [[30.0, 30.0, 50.0, 50.0]]
    """

    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None
    interpolation: str = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(
            degrees=symmetric_range,
            translate=optional(_two_shares),
            scale=optional(positive_range),
            shear=optional(_shear_ranges),
            interpolation=warp_filter,
            fill=colour,
            center=optional(_point),
            antialias=antialiasing,
        )

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        share_x, share_y = self.translate or (0, 0)
        scale_range = self.scale or (1, 1)
        shear_bounds = reals("shear", self.shear) if self.shear else (0, 0)
        shear_x_range = shear_bounds[:2]
        shear_y_range = shear_bounds[2:] or (0, 0)

        # Unused amounts are drawn too, so that setting one argument changes no other's numbers.
        clockwise = drawn(rng, self.degrees)
        shift_x = np.rint(rng.between(-share_x, share_x) * images.width)
        shift_y = np.rint(rng.between(-share_y, share_y) * images.height)
        scale = rng.between(*scale_range)
        shear = (rng.between(*shear_x_range), rng.between(*shear_y_range))

        x, y = self.center or (images.width / 2, images.height / 2)
        matrix = affine_matrices((x, y), (x + shift_x, y + shift_y), clockwise, scale, shear)
        return [Warp(matrix, images.height, images.width, self.interpolation, self.antialias, fill_values(self.fill))]


def _is_unfolded(matrix: Matrices, images: Images) -> NDArray[np.bool_]:
    """Tell for each row whether its matrix keeps the whole picture in front of the viewer, and the right way round."""
    depth_changes = matrix[:, 2, :2] * np.stack([images.width, images.height], axis=1)
    is_in_front = np.minimum(depth_changes, 0).sum(axis=1) > _LEAST_DEPTH_CHANGE
    is_unfolded: NDArray[np.bool_] = is_in_front & (np.linalg.det(matrix) > _LEAST_DETERMINANT)
    return is_unfolded


@dataclass(frozen=True)
class RandomPerspective(Step):
    """Tilt some of the images, by moving each corner inwards by a random amount. The canvas keeps its size.

    A draw that would fold the picture over itself, which needs a `distortion_scale` above 2/3, leaves it as it is.

    Args:
        distortion_scale: The farthest that a corner moves along each axis, as a share of half the image, from 0 to 1.
        p: The probability that an image is tilted, from 0 to 1.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: The value of what the image does not cover, in the pixels' own scale: one number, or one for each channel.
        antialias: Whether a bilinear or bicubic warp blurs where it shrinks the image, to the sharpness of a resize.
            False gives torchvision's pixels.

    >>> white = np.full((100, 100), 255, np.uint8)
    >>> tilted = pf.Pipeline(pf.RandomPerspective(p=1), seed=0)(white)
    >>> tilted[0, 0].item(), tilted[50, 50].item()  # the corner is bare, and the middle is not
    (0, 255)
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: str = "bilinear"
    fill: Fill = 0
    antialias: bool = True

    def __post_init__(self) -> None:
        self._check(distortion_scale=probability, p=probability, fill=colour)
        self._check(interpolation=warp_filter, antialias=antialiasing)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        is_tilted = rng.chance(self.p)
        corners_x = self._draw_corners(rng, images.width, _RIGHT_CORNERS)
        corners_y = self._draw_corners(rng, images.height, _BOTTOM_CORNERS)
        with np.errstate(all="ignore"):  # corners that fall on one line divide by zero, and then count as folded
            matrix = onto_corners(images.width - 1, images.height - 1, corners_x, corners_y)
            is_tilted &= _is_unfolded(matrix, images)
        matrix[~is_tilted] = np.eye(3)
        return [Warp(matrix, images.height, images.width, self.interpolation, self.antialias, fill_values(self.fill))]

    def _draw_corners(self, rng: Rng, side: NDArray[np.int64], is_far: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Draw the (4, rows) places of the corners along one axis, whose length is `side`, in whole pixels."""
        farthest = np.floor(self.distortion_scale * (side // 2))
        inwards = np.floor(rng.uniforms(4).T * (farthest + 1))
        corners: NDArray[np.float64] = np.where(is_far, side - 1 - inwards, inwards)
        return corners


@dataclass(frozen=True)
class ElasticTransform(Step):
    """Move each pixel by smooth random amounts, as if the image were seen through rippling water.

    The amounts vary as uniform noise from `-alpha / 2` to `alpha / 2` pixels does after a Gaussian blur. The
    row's `transform` becomes NaN, since no matrix leads back.

    Args:
        alpha: The strength: one number, or one for the moves across and one for those down.
        sigma: The blur's standard deviation in pixels, 0 or more: one number, or one across and one down.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: The value of what the image does not cover, in the pixels' own scale: one number, or one for each channel.

    >>> stripes = np.tile(np.uint8([0, 255]), (60, 30))
    >>> rippled = pf.Pipeline(pf.ElasticTransform(), seed=0)(stripes)
    >>> rippled.shape, len(np.unique(rippled)) > 2
    ((60, 60, 1), True)
    """

    alpha: float | Sequence[float] = 50.0
    sigma: float | Sequence[float] = 5.0
    interpolation: str = "bilinear"
    fill: Fill = 0

    def __post_init__(self) -> None:
        self._set(alpha=bare_if_single(reals("alpha", self.alpha, (1, 2))))
        self._set(sigma=bare_if_single(reals("sigma", self.sigma, (1, 2))))
        if np.min(self.sigma) < 0:
            raise ValueError(f"sigma must be 0 or more, not {self.sigma}")
        self._check(interpolation=warp_filter, fill=colour)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        alphas = np.broadcast_to(self.alpha, 2).tolist()
        sigmas = np.broadcast_to(self.sigma, 2).tolist()
        x, y = (
            SmoothNoise(rng.up_to(LARGEST_SEED), alpha / 2, (sigmas[1], sigmas[0]), radius=int(8 * sigma + 1) // 2)
            for alpha, sigma in zip(alphas, sigmas, strict=True)
        )
        return [Displace(x, y, interpolation=self.interpolation, fill=fill_values(self.fill))]
