"""The steps of YOLO's recipes that no other library has by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Hsv, Images, KeepObjects, Primitive, Rescale, Warp, Window
from pixfeed.steps.base import Step
from pixfeed.steps.constants import YOLO_GREY
from pixfeed.steps.draws import drawn, drawn_several
from pixfeed.steps.matrices import affine_matrices
from pixfeed.steps.options import (
    Fill,
    Pair,
    Range,
    Size,
    antialiasing,
    colour,
    fill_or_grey,
    low_and_high,
    not_negative,
    probability,
    resize_filter,
    symmetric_range,
    whole_pair,
)
from pixfeed.steps.rectangles import scaled_sides, whole_pixels
from pixfeed.support.arguments import flag, positive, real, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_LEAST_DEPTH = 0.05  # at a corner of the image, where its middle has 1


def _scale_range(name: str, value: Range) -> tuple[float, float]:
    """Check (low, high) of a factor, or how far it goes to either side of 1."""
    if np.ndim(value):
        low, high = low_and_high(name, value, least=0)
        return low, positive(f"the top of {name}", high)
    reach = probability(name, value)
    return 1 - reach, 1 + reach


@dataclass(frozen=True)
class YoloWarp(Step):
    """Tilt, scale, turn and shear the image about its middle, and put that at a random place of a new canvas.

    Args:
        size: Of the canvas, in pixels: one number, or (height, width).
        degrees: The range of the anticlockwise turn: (low, high), or one number d for (-d, d).
        translate: How far the image's middle may be from the canvas's, as a share of each side.
        scale: The range of the factor: (low, high), or one number s for (1 - s, 1 + s).
        shear: The range of the shear along each axis in degrees, as for `degrees`.
        perspective: The most that the depth changes for each pixel along each axis. 0.001 is a great deal.
        fill: For what the image does not cover: one value, or one for each channel. The default is that grey on any
            scale.

    >>> pf.Pipeline(pf.YoloWarp(64, degrees=10))(np.zeros((128, 128, 3), np.uint8)).shape
    (64, 64, 3)
    """

    size: Size
    degrees: Range = 0
    translate: float = 0.1
    scale: Range = 0.5
    shear: Range = 0
    perspective: float = 0
    fill: Fill = YOLO_GREY

    def __post_init__(self) -> None:
        self._check(size=whole_pair, degrees=symmetric_range, translate=probability, scale=_scale_range)
        self._check(shear=symmetric_range, perspective=not_negative, fill=colour)
        if np.abs(self.shear).max() >= 45:
            raise ValueError(f"shear must be under 45 degrees, or it may flatten the image, not {self.shear}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = cast(Pair, self.size)
        middle = (images.width / 2, images.height / 2)
        tilts = rng.uniforms(2, -self.perspective, self.perspective)
        angle = drawn(rng, self.degrees)
        scale = np.maximum(drawn(rng, self.scale), 1 / np.minimum(images.height, images.width))
        slants = np.tan(np.radians(drawn_several(rng, 2, self.shear)))
        places = rng.uniforms(2, 0.5 - self.translate, 0.5 + self.translate) * (width, height)

        # The image's corners must stay in front of the eye.
        reach = (abs(tilts) * np.stack(middle, axis=1)).sum(axis=1, keepdims=True)
        tilts *= (1 - _LEAST_DEPTH) / np.maximum(reach, 1 - _LEAST_DEPTH)
        tilting, placing = np.tile(np.eye(3), (2, len(angle), 1, 1))
        tilting[:, 2, :2] = tilts
        placing[:, (0, 1), (1, 0)] = slants
        placing[:, :2, 2] = places
        matrices = placing @ affine_matrices((0, 0), (0, 0), -angle, scale) @ tilting @ affine_matrices(middle, (0, 0))
        return [Warp(matrices, height, width, fill=fill_or_grey(self.fill, YOLO_GREY, images))]


@dataclass(frozen=True)
class YoloHsv(Step):
    """Turn the hue, and scale the saturation and the value, each by a uniformly drawn amount. Only RGB images change.

    Args:
        hue: The most that the hue turns either way, in whole turns.
        saturation: The factor on the saturation is from 1 - this to 1 + this.
        value: The same for the value, or brightness.

    >>> pf.Pipeline(pf.YoloHsv(hue=0.5, value=0))(np.full((1, 1, 3), 90, np.uint8)).ravel().tolist()
    [90, 90, 90]
    """

    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4

    def __post_init__(self) -> None:
        self._check(hue=probability, saturation=probability, value=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if images.channels != 3 or not (self.hue or self.saturation or self.value):
            return []
        hue, saturation, value = (rng.uniforms(3, -1, 1) * (self.hue, self.saturation, self.value)).T
        return [Hsv(hue, saturation_gain=1 + saturation, value_gain=1 + value)]


@dataclass(frozen=True)
class DropSlivers(Step):
    """Drop the objects that YOLO does not train on: those whose boxes are tiny, thin, or nearly all cut off.

    Inserting it changes no other step's draws.

    Args:
        min_size: The fewest pixels that each side of a box must have.
        max_ratio: The most that a box's longer side may be, as a multiple of its shorter one.
        min_visibility: The least share of a box that crops must have left in the picture, from 0 to 1.
        min_outlined_visibility: The same for an object with `polygons`, whose box is only round what is left of those.

    >>> sample = {"image": np.zeros((9, 9, 3), np.uint8), "boxes": [[0, 0, 1, 8], [2, 2, 8, 8]], "labels": [5, 6]}
    >>> pf.Pipeline(pf.DropSlivers())(sample)["labels"]
    array([6])
    """

    min_size: float = 2
    max_ratio: float = 100
    min_visibility: float = 0.1
    min_outlined_visibility: float = 0.01

    needs = ("boxes",)
    takes_stream = False

    def __post_init__(self) -> None:
        self._check(min_size=not_negative, max_ratio=real)
        self._check(min_visibility=probability, min_outlined_visibility=probability)
        if self.max_ratio < 1:
            raise ValueError(f"max_ratio must be 1 or more, not {self.max_ratio}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        keep = KeepObjects(
            least_size=self.min_size,
            least_visibility=self.min_visibility,
            most_ratio=self.max_ratio,
            least_outlined_visibility=self.min_outlined_visibility,
        )
        return [keep]


@dataclass(frozen=True)
class Letterbox(Step):
    """Resize the image in proportion to fit a size, and pad the rest, as YOLO does.

    Args:
        size: The result's size in pixels: (height, width), or one number for a square.
        fill: The padding's value, in the pixels' own scale: one number, or one for each channel. The default is
            YOLO's grey, in whatever type and scale the pixels have.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when the image shrinks, as for `Resize`.
        center: Whether the image goes in the middle. Otherwise it goes at the top left.
        scale_up: Whether a smaller image is enlarged. Otherwise it is only padded.

    >>> wide = np.full((20, 40), 255, np.uint8)
    >>> pf.Pipeline(pf.Letterbox(4))(wide)[:, 0, 0].tolist()  # the first column
    [114, 255, 255, 114]
    """

    size: Size
    fill: Fill = YOLO_GREY
    interpolation: str = "bilinear"
    antialias: bool = True
    center: bool = True
    scale_up: bool = True

    def __post_init__(self) -> None:
        self._check(size=whole_pair, fill=colour, center=flag, scale_up=flag)
        self._check(interpolation=resize_filter, antialias=antialiasing)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = cast(Pair, self.size)
        factor = np.minimum(height / images.height, width / images.width)
        if not self.scale_up:
            factor = np.minimum(factor, 1)
        inner_height, inner_width = scaled_sides(images, factor, to_nearest=True)

        pad_top = (height - inner_height) // 2 if self.center else 0
        pad_left = (width - inner_width) // 2 if self.center else 0
        fill = fill_or_grey(self.fill, YOLO_GREY, images)
        return [
            Rescale(inner_height, inner_width, self.interpolation, self.antialias),
            Window(-pad_top, -pad_left, height, width, "constant", fill),
        ]


@dataclass(frozen=True)
class LetterboxToStride(Step):
    """Resize the long side to `size`, and pad both sides evenly with YOLO's grey, to the next multiples of `stride`.

    A loader puts images that come out at one size in the same batches.

    Args:
        size: The long side's length, in pixels.
        stride: The number of which the result's sides are multiples: that of the model's coarsest map.

    >>> pf.Pipeline(pf.LetterboxToStride(640))(np.zeros((333, 500, 3), np.uint8)).shape
    (448, 640, 3)
    """

    size: int
    stride: int = 32

    def __post_init__(self) -> None:
        self._check(size=whole, stride=whole)

    def _resized(self, heights: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the new heights, and then the new widths."""
        return whole_pixels(np.rint(np.stack([heights, widths]) * self.size / np.maximum(heights, widths)))

    def group_numbers(self, heights: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return a number for each of these images, which those that come out at one size share."""
        rows, columns = -(-self._resized(heights, widths) // self.stride)
        return np.asarray(rows * (self.size + 1) + columns)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sides = self._resized(images.height, images.width)
        padding = -sides % self.stride
        top, left = -(padding // 2)
        height, width = sides + padding
        return [Rescale(sides[0], sides[1]), Window(top, left, height, width, "constant", images.grey(YOLO_GREY))]
