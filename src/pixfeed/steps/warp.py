"""Rotation, affine and perspective warps. Unlike torchvision's, they antialias where they shrink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.plan.primitives import Images, Primitive, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.matrices import about, onto_corners
from pixfeed.steps.options import Fill, Range, check_fill, check_filter, fill_values, low_and_high, probability, spread
from pixfeed.support.arguments import flag, reals, several

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


def _checked_center(center: Sequence[float] | None) -> tuple[float, ...] | None:
    return None if center is None else reals("center", center, (2,))


@dataclass(frozen=True)
class RandomRotation(Step):
    """Turn anticlockwise by an angle from `degrees`, (low, high) or one number for either way, about `center` (x, y).

    With `expand`, the canvas grows to hold the whole image.
    """

    degrees: Range
    interpolation: str = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0
    antialias: bool = True

    def __post_init__(self) -> None:
        self._set(degrees=spread("degrees", self.degrees), expand=flag("expand", self.expand), **check_fill(self.fill))
        self._set(center=_checked_center(self.center), **check_filter(self.interpolation, self.antialias))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        clockwise, height, width = -rng.between(*spread("degrees", self.degrees)), images.height, images.width
        middle = width / 2, height / 2
        origin = destination = middle if self.center is None else (self.center[0], self.center[1])
        if self.expand:
            cos, sin = abs(np.cos(np.radians(clockwise))), abs(np.sin(np.radians(clockwise)))
            quarter_turn = (cos < 1e-12) & (self.center is None)
            # The canvas grows by whole pixels on both sides, except that a quarter turn just swaps them.
            sides = [
                np.where(quarter_turn, other, side + 2 * np.ceil((side * cos + other * sin - side) / 2 - 1e-4))
                for side, other in ((height, width), (width, height))
            ]
            height, width = (np.maximum(side, 1).astype(np.int64) for side in sides)
            origin, destination = middle, (width / 2, height / 2)
        matrix = about(origin, destination, clockwise)
        return [Warp(matrix, height, width, self.interpolation, self.antialias, fill_values(self.fill))]


@dataclass(frozen=True)
class RandomAffine(Step):
    """Shear, scale and turn clockwise about `center` (x, y), and then shift by whole pixels.

    `translate` is the largest shift, as shares of the width and height. `shear` is in degrees: one number or
    (low, high) along x, or four numbers along x and then y.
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
        self._set(degrees=spread("degrees", self.degrees), center=_checked_center(self.center))
        self._set(**check_fill(self.fill), **check_filter(self.interpolation, self.antialias))
        if self.translate is not None:
            self._set(translate=tuple(probability("translate", t) for t in several("translate", self.translate, (2,))))
        if self.scale is not None:
            self._set(scale=low_and_high("scale", self.scale, above=0))
        if self.shear is not None:
            shear = reals("shear", self.shear, (1, 2, 4))
            self._set(shear=(shear := spread("shear", shear[:2]) + (spread("shear", shear[2:]) if shear[2:] else ())))
            if max(map(abs, shear)) >= 90:
                raise ValueError(f"shear is in degrees, and must be less than 90 either way, not {self.shear}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        clockwise, shears = rng.between(*spread("degrees", self.degrees)), (*reals("shear", self.shear or 0), 0, 0, 0)
        sides = zip(self.translate or (0, 0), (images.width, images.height), strict=True)
        shift_x, shift_y = (np.rint(rng.between(-share, share) * side) for share, side in sides)
        scale, shear = rng.between(*self.scale or (1, 1)), (rng.between(*shears[:2]), rng.between(*shears[2:4]))
        x, y = self.center or (images.width / 2, images.height / 2)
        matrix = about((x, y), (x + shift_x, y + shift_y), clockwise, scale, shear)
        return [Warp(matrix, images.height, images.width, self.interpolation, self.antialias, fill_values(self.fill))]


@dataclass(frozen=True)
class RandomPerspective(Step):
    """With probability `p`, move each corner inwards by up to `distortion_scale` of half the image.

    A draw that would fold the picture over itself, which needs a scale above 2/3, leaves it as it is.
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: str = "bilinear"
    fill: Fill = 0
    antialias: bool = True

    def __post_init__(self) -> None:
        self._set(distortion_scale=probability("distortion_scale", self.distortion_scale), p=probability("p", self.p))
        self._set(**check_fill(self.fill), **check_filter(self.interpolation, self.antialias))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        chosen, corners = rng.chance(self.p), []
        for side, far in ((images.width, [0, 1, 1, 0]), (images.height, [0, 0, 1, 1])):
            inwards = np.floor(rng.uniforms(4).T * (np.floor(self.distortion_scale * (side // 2)) + 1))
            corners.append(np.where(np.array(far)[:, None], side - 1 - inwards, inwards))
        with np.errstate(all="ignore"):
            matrix = onto_corners(images.width - 1, images.height - 1, *corners)
            depths = matrix[:, 2, :2] * np.stack([images.width, images.height], axis=1)
            chosen &= (np.minimum(depths, 0).sum(axis=1) > -0.999) & (np.linalg.det(matrix) > 1e-9)
        matrix[~chosen] = np.eye(3)
        return [Warp(matrix, images.height, images.width, self.interpolation, self.antialias, fill_values(self.fill))]
