"""Steps for those of Albumentations' flips, resizes, crops and pads that pixfeed has no public step for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Flip, Images, PerRow, Primitive, Window
from pixfeed.steps.albumentations.arguments import BORDER_CONSTANT, INTER_LINEAR, INTER_NEAREST
from pixfeed.steps.albumentations.pad import OpenCvPad, padding_before
from pixfeed.steps.albumentations.resize import OpenCvResize
from pixfeed.steps.base import Occasional
from pixfeed.steps.crop import PAD_IT, SET_PAD_IF_NEEDED, excess_over
from pixfeed.steps.draws import drawn_whole
from pixfeed.steps.options import Fill
from pixfeed.steps.rectangles import draw_window, window_anywhere
from pixfeed.support.columns import Ragged

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_LEAST_EXTENT = 1e-6  # of the box round all the boxes, as a share of the image's side


@dataclass(frozen=True)
class Mirror(Occasional):
    """Flip the image."""

    vertical: bool = False
    horizontal: bool = False
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Flip(self.vertical, self.horizontal)]


@dataclass(frozen=True)
class ResizeTo(OpenCvResize):
    """Resize the image to a (height, width)."""

    size: tuple[int, int]
    interpolation: int = INTER_LINEAR
    mask_interpolation: int = INTER_NEAREST
    area_for_downscale: str | None = None
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return self.rescales(images, *self.size)


@dataclass(frozen=True, kw_only=True)
class _Padding(OpenCvPad):
    border_mode: int = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = 0
    p: float = 1.0


@dataclass(frozen=True)
class PadSides(_Padding):
    """Add so many pixels to the left, top, right and bottom."""

    sides: tuple[int, int, int, int]

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        left, top, right, bottom = self.sides
        return [self.window(images, -top, -left, images.height + top + bottom, images.width + left + right)]


@dataclass(frozen=True)
class CropToSize(_Padding):
    """Crop to a (height, width), at a uniformly drawn place or in the middle.

    With a `pad_position`, an axis that is too short is padded instead. Without one, it is an error.
    """

    size: tuple[int, int]
    is_random: bool
    pad_position: str | None = None

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = self.size
        excess_y, excess_x = excess_over(images, height, width, None if self.pad_position else SET_PAD_IF_NEEDED)
        spare_rows = np.maximum(excess_y, 0)
        spare_columns = np.maximum(excess_x, 0)
        top, left = padding_before(rng, "random" if self.is_random else "center", spare_rows, spare_columns)
        if self.pad_position is None:
            return [Window(top, left, height, width)]
        pad_top, pad_left = padding_before(rng, self.pad_position, spare_rows - excess_y, spare_columns - excess_x)
        return [self.window(images, top - pad_top, left - pad_left, height, width)]


@dataclass(frozen=True)
class CropRectangle(_Padding):
    """Keep the pixels inside x1, y1, x2, y2.

    With a `pad_position`, an image that ends too soon is padded first, and the corners then count from the padding's.
    """

    corners: tuple[int, int, int, int]
    pad_position: str | None = None

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        left, top, right, bottom = self.corners
        if self.pad_position is None:
            excess_over(images, bottom, right, f"{SET_PAD_IF_NEEDED}, since that is how far its rectangle reaches")
            return [Window(top, left, bottom - top, right - left)]
        rows = np.maximum(bottom - images.height, 0)
        columns = np.maximum(right - images.width, 0)
        pad_top, pad_left = padding_before(rng, self.pad_position, rows, columns)
        return [self.window(images, top - pad_top, left - pad_left, bottom - top, right - left)]


@dataclass(frozen=True)
class CropByArea(Occasional):
    """Take RandomResizedCrop's rectangle, without resizing it."""

    scale: tuple[float, float]
    ratio: tuple[float, float]
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [draw_window(rng, images, self.scale, self.ratio)]


@dataclass(frozen=True)
class CropByHeight(Occasional):
    """Take a rectangle of a random height and a fixed shape, at a random place. The image's sides limit its own."""

    heights: tuple[int, int]
    width_to_height: float
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height = drawn_whole(rng, self.heights)
        width = (height * self.width_to_height).astype(np.int64)
        return [window_anywhere(rng, images, np.minimum(height, images.height), np.minimum(width, images.width))]


@dataclass(frozen=True)
class CropBorders(Occasional):
    """Cut a random strip off the left, top, right and bottom, each up to a share of the image."""

    shares: tuple[float, float, float, float]
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        left, width = self._span(rng, images.width, *self.shares[0::2])
        top, height = self._span(rng, images.height, *self.shares[1::2])
        return [Window(top, left, height, width)]

    @staticmethod
    def _span(rng: Rng, side: NDArray[np.int64], before: float, after: float) -> tuple[PerRow, PerRow]:
        start = rng.up_to(np.minimum((before * side).astype(np.int64), side - 1))
        end = drawn_whole(rng, (np.maximum(((1 - after) * side).astype(np.int64), start + 1), side))
        return start, end - start


@dataclass(frozen=True)
class CropOrPadSides(_Padding, OpenCvResize):
    """Pad the top, right, bottom and left by amounts that are drawn from ranges. A negative amount crops that side.

    `ranges` has a (low, high) for each side, or one whose draw serves all four. They are pixels, or else shares of the
    image's sides. With `keeps_size`, the result goes back to the image's size.
    """

    ranges: tuple[tuple[float, float], ...]
    are_shares: bool
    keeps_size: bool
    interpolation: int = INTER_LINEAR
    mask_interpolation: int = INTER_NEAREST
    area_for_downscale: str | None = None

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sides = np.array([images.height, images.width] * 2)
        amounts = np.broadcast_to([rng.between(low, high) for low, high in self.ranges], sides.shape)
        pixels = (amounts * sides if self.are_shares else np.floor(amounts)).astype(np.int64)

        top, right, bottom, left = np.maximum(-pixels, 0)
        is_left = (top + bottom < images.height) & (left + right < images.width)
        if not is_left.all():
            raise images.error("it would crop all of the image away. Give it smaller amounts", int(is_left.argmin()))
        kept = Window(top, left, images.height - top - bottom, images.width - left - right)

        top, right, bottom, left = np.maximum(pixels, 0)
        padded = self.window(images, -top, -left, kept.height + top + bottom, kept.width + left + right)
        if not self.keeps_size:
            return [kept, padded]
        return [kept, padded, *self.rescales(images, images.height, images.width)]


@dataclass(frozen=True)
class CropRoundAllBoxes(Occasional):
    """Take a random rectangle that holds the box round all the boxes, after shrinking that by the share `erosion`.

    A lone box is not shrunk. An image with no boxes keeps its shape, and loses up to that share of its sides.
    """

    erosion: float
    p: float = 1.0

    needs = ("boxes",)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sizes = np.stack([images.width, images.height], axis=1)
        lows, highs = self._held_box(_boxes_of(images), sizes)
        starts = (lows * rng.uniforms(2)).astype(np.int64)
        ends = np.maximum((highs + (sizes - highs) * rng.uniforms(2)).astype(np.int64), starts + 1)

        least_height = (images.height * (1 - self.erosion)).astype(np.int64)
        free_height = drawn_whole(rng, (np.maximum(least_height, 1), images.height))
        free_width = np.maximum(free_height * images.width // images.height, 1)
        free = window_anywhere(rng, images, free_height, free_width)

        has_box = (highs - lows >= _LEAST_EXTENT * sizes).all(axis=1) & (self.erosion < 1)
        left, top = np.where(has_box, starts.T, np.array([free.left, free.top]))
        width, height = np.where(has_box, (ends - starts).T, np.array([free_width, free_height]))
        return [Window(top, left, height, width)]

    def _held_box(self, boxes: Ragged, sizes: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the low and high x and y that each row's crop must hold. They are all 0 for a row with no boxes."""
        lows = np.zeros(sizes.shape)
        highs = np.zeros(sizes.shape)
        has_boxes = boxes.counts > 0
        firsts = boxes.starts[:-1][has_boxes]
        lows[has_boxes] = np.minimum.reduceat(boxes.values[:, :2], firsts)
        highs[has_boxes] = np.maximum.reduceat(boxes.values[:, 2:], firsts)
        margins = (highs - lows) * (self.erosion / 2) * (boxes.counts > 1)[:, None]
        return lows + margins, highs - margins


@dataclass(frozen=True)
class CropRoundOneBox(Occasional):
    """Crop to a (height, width), at a random place that holds one of the boxes but for the share `erosion` of it."""

    size: tuple[int, int]
    erosion: float
    p: float = 1.0

    needs = ("boxes",)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = self.size
        excess_y, excess_x = excess_over(images, height, width, PAD_IT)
        spare = np.stack([excess_x, excess_y], axis=1)
        boxes = _boxes_of(images)
        has_boxes = boxes.counts > 0
        chosen = boxes.values[(boxes.starts[:-1] + rng.up_to(boxes.counts - 1))[has_boxes]]
        held = (chosen[:, 2:] - chosen[:, :2]) * (1 - self.erosion)

        # For a box that is larger than the crop these two change places, and the crop lies inside the box.
        lows = np.zeros(spare.shape)
        highs = spare.astype(np.float64)
        lows[has_boxes] = (chosen[:, :2] + held - (width, height)).clip(0, spare[has_boxes])
        highs[has_boxes] = (chosen[:, 2:] - held).clip(0, spare[has_boxes])
        left, top = (lows + (highs - lows) * rng.uniforms(2)).astype(np.int64).T
        return [Window(top, left, height, width)]


def _boxes_of(images: Images) -> Ragged:
    """Return each row's boxes. Samples without that field have none."""
    boxes = images.targets().boxes
    return Ragged(np.zeros((0, 4)), np.zeros(len(images.height) + 1, np.int64)) if boxes is None else boxes
