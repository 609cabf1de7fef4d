"""Albumentations' perspective, which unlike torchvision's zooms in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.albumentations.arguments import BORDER_CONSTANT, INTER_LINEAR, INTER_NEAREST, in_order
from pixfeed.steps.albumentations.warp import OpenCvWarp
from pixfeed.steps.draws import drawn
from pixfeed.steps.matrices import Matrices, moved_corners, onto_corners, scalings, shifts
from pixfeed.steps.options import Fill, Range, low_and_high
from pixfeed.support.arguments import flag

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])  # x and y, clockwise from the top left
_FARTHEST = 0.32  # of a side; a corner's move starts from 0 again at this
_SHORTEST_SIDE = 2
_LEAST_DEPTH = 0.05  # of a corner, as a share of the greatest; nearer the horizon, the whole image fits no canvas


def _deviations(name: str, value: Range) -> tuple[float, float]:
    """Check two numbers of 0 or more in any order, or one that ends a range from 0."""
    return low_and_high(name, in_order(name, value) if np.ndim(value) else (0, value), least=0)


@dataclass(frozen=True)
class Perspective(OpenCvWarp):
    """Tilt some of the images: move each corner inwards, and stretch what they enclose over the canvas.

    No border shows, except with `fit_output`.

    Args:
        scale: The range of the standard deviation of the corners' moves, as a share of a side: (low, high), or one
            number s for (0, s).
        keep_size: Whether the result is enlarged to the image's size. Otherwise it has the enclosed shape's sides.
        fit_output: Whether the canvas holds the whole image, and not only the enclosed shape.
        interpolation: OpenCV's constant, or its name here: 0 or "nearest", 1 or "bilinear", 2 or "bicubic".
        mask_interpolation: It must be 0 or "nearest".
        border_mode: What lies outside the image: 0 or "constant", 1 or "edge", 2 or "symmetric", 3 or "wrap", 4 or
            "reflect". Boxes and keypoints are not repeated there.
        fill: The value of a "constant" border, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.
        p: The probability that it applies to an image, from 0 to 1.

    >>> white = np.full((100, 100), 255, np.uint8)
    >>> pf.Pipeline(pf.Perspective(p=1), seed=0)(white).min().item()
    255
    """

    scale: Range = (0.05, 0.1)
    keep_size: bool = True
    fit_output: bool = False
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(scale=_deviations, keep_size=flag, fit_output=flag)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        deviation = drawn(rng, self.scale)
        inwards = abs(rng.normals(8) * deviation[:, None]).reshape(-1, 4, 2) % _FARTHEST
        return [self._onto(images, abs(_CORNERS - inwards))]

    def _onto(self, images: Images, shares: NDArray[np.float64]) -> Primitive:
        """Return the warp for corners that are at these (rows, 4, 2) shares of the width and the height."""
        sides = np.stack([images.width, images.height], axis=1)
        corners = shares * sides[:, None]
        matrix: Matrices = np.linalg.inv(onto_corners(images.width, images.height, *corners.T)).astype(np.float64)
        edges = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)  # top, right, bottom and left
        new_sides = np.floor(np.maximum(edges[:, :2], edges[:, 2:]))
        if self.fit_output:
            matrix, new_sides = _holding_all(matrix, sides)
        new_sides = np.maximum(new_sides, _SHORTEST_SIDE)
        if self.keep_size:
            matrix = scalings(*(sides / new_sides).T) @ matrix
            new_sides = sides
        width, height = new_sides.astype(np.int64).T
        # So far, it has moved the indices of pixels.
        return self._warp(images, shifts(0.5, 0.5) @ matrix @ shifts(-0.5, -0.5), (height, width), matrix)


def _holding_all(matrix: Matrices, sides: NDArray[np.int64]) -> tuple[Matrices, NDArray[np.float64]]:
    """Shift each moved image onto a canvas that holds it, with its corners on whole pixels. Returns the sides too."""
    depths = (_CORNERS * sides[:, None] * matrix[:, None, 2, :2]).sum(axis=2) + matrix[:, 2, 2:]
    is_bounded = depths.min(axis=1) > _LEAST_DEPTH * depths.max(axis=1)
    corners = moved_corners(np.where(is_bounded[:, None, None], matrix, np.eye(3)), *sides.T)
    corners = np.rint(corners - corners.min(axis=1, keepdims=True))
    return onto_corners(sides[:, 0], sides[:, 1], *corners.T), corners.max(axis=1)
