"""Several crops of one image. It is decoded once, and later steps draw for each crop separately.

A batch is (B * n, C, H, W), with each sample's other fields repeated n times; or, with `flatten=False`,
(B, n, C, H, W). A Pipeline gives (n, H, W, C).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.plan.primitives import Flip, Images, Primitive, Repeat, Window
from pixfeed.steps.base import Step
from pixfeed.steps.crop import centred, refuse_small
from pixfeed.steps.options import Size, four_sides, height_and_width
from pixfeed.support.arguments import flag, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_CROPS = 4096


class _MultiCrop(Step):
    multiplies = reshapes = True


@dataclass(frozen=True)
class NRandomCrop(_MultiCrop):
    """`n` independent, uniformly placed crops, after `padding` with zeros.

    With `pad_if_needed`, an axis that is still short by d pixels gets half of d, rounded up, on each side.
    """

    size: Size
    n: int = 1
    padding: Size = 0
    pad_if_needed: bool = False
    flatten: bool = True

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size), n=whole("n", self.n, most=_MOST_CROPS))
        self._set(pad_if_needed=flag("pad_if_needed", self.pad_if_needed), flatten=flag("flatten", self.flatten))
        self._set(padding=sides if any(sides := four_sides(self.padding)) else 0)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        (height, width), (left, top, right, bottom) = height_and_width(self.size), four_sides(self.padding)
        spare_y, spare_x = images.height + (top + bottom - height), images.width + (left + right - width)
        if not self.pad_if_needed:
            refuse_small(images, spare_y, spare_x, height, width, bool(self.padding), "or set pad_if_needed=True")
        corners = []
        for spare, before in ((spare_y[:, None], top), (spare_x[:, None], left)):
            extra = np.maximum((1 - spare) // 2, 0)
            corners.append((rng.uniforms(self.n) * (spare + 2 * extra + 1)).astype(np.int64) - (extra + before))
        border = "constant" if self.padding or self.pad_if_needed else None
        return [Repeat(self.n, self.flatten), Window(corners[0].ravel(), corners[1].ravel(), height, width, border)]


def _five_windows(images: Images, size: Size, times: int) -> Window:
    height, width = height_and_width(size)
    spare_y, spare_x = images.height - height, images.width - width
    refuse_small(images, spare_y, spare_x, height, width, False, "or Pad")
    zero = np.zeros_like(spare_y)
    tops = np.stack([zero, zero, spare_y, spare_y, centred(spare_y)] * times, axis=1)
    lefts = np.stack([zero, spare_x, zero, spare_x, centred(spare_x)] * times, axis=1)
    return Window(tops.ravel(), lefts.ravel(), height, width)


@dataclass(frozen=True)
class FiveCrop(_MultiCrop):
    """The top left, top right, bottom left, bottom right and centre crops."""

    size: Size
    flatten: bool = True

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size), flatten=flag("flatten", self.flatten))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Repeat(5, self.flatten), _five_windows(images, self.size, 1)]


@dataclass(frozen=True)
class TenCrop(_MultiCrop):
    """FiveCrop's crops, and then those of the image flipped left to right, or top to bottom with `vertical_flip`."""

    size: Size
    vertical_flip: bool = False
    flatten: bool = True

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size), flatten=flag("flatten", self.flatten))
        self._set(vertical_flip=flag("vertical_flip", self.vertical_flip))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        flipped = np.arange(10 * len(images.height)) % 10 >= 5
        flip = Flip(vertical=flipped) if self.vertical_flip else Flip(horizontal=flipped)
        return [Repeat(10, self.flatten), flip, _five_windows(images, self.size, 2)]
