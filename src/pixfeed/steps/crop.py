"""Steps that crop or pad. They copy pixels, and never resample them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.steps.base import Step
from pixfeed.steps.options import Fill, Pair, Sides, Size, border, colour, fill_values, four_sides, optional, whole_pair
from pixfeed.support.arguments import flag

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

NO_PADDING = (0, 0, 0, 0)
_LEAST_PADDING = -(2**31)  # Pad takes negative numbers too, and crops by them

# Remedies for an image that is smaller than its crop.
PAD_IT = "pad it"
SET_PAD_IF_NEEDED = "set pad_if_needed=True"


def centre_offset(excess: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return where torchvision starts a centred crop, along an axis on which the image is `excess` pixels longer.

    That is half the excess, rounded to even. A negative excess means padding, whose smaller half goes first.
    """
    cropped_before = np.rint(excess / 2).astype(np.int64)
    padded_before = -excess // 2
    return np.where(excess >= 0, cropped_before, -padded_before)


def centre_window(images: Images, size: Size, padding_mode: str = "constant", fill: Fill = 0) -> Window:
    """Return torchvision's centred crop of a checked size, which pads an axis that is too short."""
    height, width = cast(Pair, size)
    top = centre_offset(images.height - height)
    left = centre_offset(images.width - width)
    return Window(top, left, height, width, padding_mode, fill_values(fill))


def excess_over(
    images: Images, height: int, width: int, remedy: str | None, padding: Sides = NO_PADDING
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the pixels by which each image, with its padding, is taller and wider than a crop.

    An image that is smaller is an error, which offers the `remedy`. With None for that, its excess is negative.
    """
    left, top, right, bottom = padding
    excess_y = images.height + (top + bottom - height)
    excess_x = images.width + (left + right - width)
    if remedy is not None:
        is_small = np.minimum(excess_y, excess_x) < 0
        if np.count_nonzero(is_small):
            row = int(is_small.argmax())
            size = f"{excess_y[row] + height} x {excess_x[row] + width}{' with its padding' if any(padding) else ''}"
            cause = f"the image is {size}, smaller than the {height} x {width} crop. Resize it first, or {remedy}"
            raise images.error(cause, row)
    return excess_y, excess_x


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keep the middle of the image. One that is smaller than the crop is padded with zeros.

    Args:
        size: The crop's size in pixels: (height, width), or one number for a square.

    >>> image = np.arange(16, dtype=np.uint8).reshape(4, 4)
    >>> pf.Pipeline(pf.CenterCrop(2))(image)[..., 0].tolist()
    [[5, 6], [9, 10]]
    """

    size: Size

    def __post_init__(self) -> None:
        self._check(size=whole_pair)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [centre_window(images, self.size)]


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pad the image as `Pad` does, and then crop it at a uniformly drawn place.

    Args:
        size: The crop's size in pixels: (height, width), or one number for a square.
        padding: The pixels to add first, 0 or more: one number for every side, (left and right, top and bottom), or
            (left, top, right, bottom). None adds none.
        pad_if_needed: Whether an axis that is still short by d pixels gets d more on each side. Without it, such an
            image is an error.
        fill: The value of "constant" padding, in the pixels' own scale: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric", as for `Pad`.

    >>> image = np.zeros((32, 32, 3), np.uint8)
    >>> pf.Pipeline(pf.RandomCrop((24, 36), padding=4))(image).shape
    (24, 36, 3)
    """

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check(size=whole_pair, padding=optional(four_sides), pad_if_needed=flag, fill=colour, padding_mode=border)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = cast(Pair, self.size)
        padding = cast(Sides, self.padding or NO_PADDING)
        pad_left, pad_top, _, _ = padding
        remedy = None if self.pad_if_needed else SET_PAD_IF_NEEDED
        excess_y, excess_x = excess_over(images, height, width, remedy, padding)

        # An axis with an excess of -d gets d more on each side, so its crop starts anywhere from -d to 0.
        top = rng.up_to(abs(excess_y)) + np.minimum(excess_y, 0) - pad_top
        left = rng.up_to(abs(excess_x)) + np.minimum(excess_x, 0) - pad_left
        padding_mode = self.padding_mode if self.padding or self.pad_if_needed else None
        return [Window(top, left, height, width, padding_mode, fill_values(self.fill))]


@dataclass(frozen=True)
class FixedSizeCrop(Step):
    """Crop each axis that is too long, and pad each that is too short, below and to the right.

    It is the step of that name in torchvision's detection references, which follows `ScaleJitter` in large-scale
    jitter. As there, one draw places the crop along both axes, so it lies on the image's diagonal.

    Args:
        size: The result's size in pixels: (height, width), or one number for a square.
        fill: The value of "constant" padding, in the pixels' own scale: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric", as for `Pad`.

    >>> pf.Pipeline(pf.FixedSizeCrop((1, 4), fill=9))(np.uint8([[1, 2], [1, 2]])).ravel().tolist()
    [1, 2, 9, 9]
    """

    size: Size
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check(size=whole_pair, fill=colour, padding_mode=border)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = cast(Pair, self.size)
        share = rng.between(0, 1)
        top = (np.maximum(images.height - height, 0) * share).astype(np.int64)
        left = (np.maximum(images.width - width, 0) * share).astype(np.int64)
        return [Window(top, left, height, width, self.padding_mode, fill_values(self.fill))]


@dataclass(frozen=True)
class Pad(Step):
    """Add a border round the image.

    Args:
        padding: The pixels to add: one number for every side, (left and right, top and bottom), or
            (left, top, right, bottom). A negative number crops that side.
        fill: The value of "constant" padding, in the pixels' own scale: one number, or one for each channel.
        padding_mode: What the border holds. To the left of a row 1 2 3, "constant" puts `fill`, "edge" puts 1 1,
            "reflect" puts 3 2, and "symmetric" puts 2 1.

    >>> pf.Pipeline(pf.Pad((2, 0), padding_mode="reflect"))(np.uint8([[1, 2, 3]])).ravel().tolist()
    [3, 2, 1, 2, 3, 2, 1]
    """

    padding: Size
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check(padding=partial(four_sides, least=_LEAST_PADDING), fill=colour, padding_mode=border)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sides = cast(Sides, self.padding)
        height = images.height
        width = images.width
        windows: list[Primitive] = []
        if min(sides) < 0:  # the crop comes first, so that the border repeats only what is kept
            left, top, right, bottom = [max(-side, 0) for side in sides]
            height = height - (top + bottom)
            width = width - (left + right)
            windows.append(Window(top, left, height, width))

        left, top, right, bottom = [max(side, 0) for side in sides]
        height = height + (top + bottom)
        width = width + (left + right)
        windows.append(Window(-top, -left, height, width, self.padding_mode, fill_values(self.fill)))
        return windows
