"""Crops and padding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.steps.base import Step
from pixfeed.steps.options import Fill, Size, check_border, fill_values, four_sides, height_and_width
from pixfeed.support.arguments import flag

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


def centred(spare: NDArray[np.int64]) -> NDArray[np.int64]:
    """torchvision's offset: half the spare pixels, rounded to even; or, where they are missing, the smaller half."""
    return np.where(spare >= 0, np.rint(spare / 2).astype(np.int64), -(-spare // 2))


def refuse_small(
    images: Images,
    spare_y: NDArray[np.int64],
    spare_x: NDArray[np.int64],
    height: int,
    width: int,
    padded: bool,
    remedy: str,
) -> None:
    short = np.minimum(spare_y, spare_x) < 0
    if short.any():
        row = int(short.argmax())
        found = f"{spare_y[row] + height} x {spare_x[row] + width}{' with its padding' * padded}"
        raise images.error(
            f"the image is {found}, smaller than the {height} x {width} crop. Resize it first, {remedy}", row
        )


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keep the middle `size` pixels: one number, or (height, width). A smaller image is padded with zeros."""

    size: Size

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = height_and_width(self.size)
        return [Window(centred(images.height - height), centred(images.width - width), height, width, "constant")]


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pad as `Pad` does, then keep `size` pixels from a uniformly drawn place.

    With `pad_if_needed`, an axis that is still short by d pixels gets d more on each side.
    """

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size), padding=None if self.padding is None else four_sides(self.padding))
        self._set(pad_if_needed=flag("pad_if_needed", self.pad_if_needed), **check_border(self.fill, self.padding_mode))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        (height, width), (left, top, right, bottom) = height_and_width(self.size), four_sides(self.padding or 0)
        spare_y, spare_x = images.height + (top + bottom - height), images.width + (left + right - width)
        if not self.pad_if_needed:
            refuse_small(images, spare_y, spare_x, height, width, bool(self.padding), "or set pad_if_needed=True")
        y = rng.up_to(abs(spare_y)) + np.minimum(spare_y, 0) - top
        x = rng.up_to(abs(spare_x)) + np.minimum(spare_x, 0) - left
        border = self.padding_mode if self.padding or self.pad_if_needed else None
        return [Window(y, x, height, width, border, fill_values(self.fill))]


@dataclass(frozen=True)
class Pad(Step):
    """Add `padding` pixels: one number, (left and right, top and bottom), or (left, top, right, bottom).

    `padding_mode` extends 1 2 3 to the left as "constant" (`fill`: one value, or one per channel), "edge" (1 1),
    "reflect" (3 2) or "symmetric" (2 1). Negative padding crops.
    """

    padding: Size
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._set(padding=four_sides(self.padding, -(2**31)), **check_border(self.fill, self.padding_mode))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sides = four_sides(self.padding, -(2**31))
        left, top, right, bottom = (max(-side, 0) for side in sides)
        height, width = images.height - (top + bottom), images.width - (left + right)
        crop = Window(top, left, height, width)
        left, top, right, bottom = (max(side, 0) for side in sides)
        pad = Window(
            -top, -left, height + (top + bottom), width + (left + right), self.padding_mode, fill_values(self.fill)
        )
        return [crop, pad] if min(sides) < 0 else [pad]
