"""Steps that make several crops of one image. It is decoded once, and later steps draw for each crop separately."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Flip, Images, Primitive, Repeat, Window
from pixfeed.steps.base import Step
from pixfeed.steps.crop import NO_PADDING, PAD_IT, SET_PAD_IF_NEEDED, centre_offset, excess_over
from pixfeed.steps.options import Pair, Sides, Size, four_sides, whole_pair
from pixfeed.support.arguments import flag, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_CROPS = 4096


class _MultiCrop(Step):
    """A step that makes several images of each one, and so cannot apply to only some of a batch."""

    multiplies = True
    reshapes = True


@dataclass(frozen=True)
class NRandomCrop(_MultiCrop):
    """Make several crops of each image, at independent and uniformly drawn places.

    The image is decoded once, and later steps draw for each crop separately. A Pipeline gives (n, H, W, C).

    Args:
        size: Each crop's size in pixels: (height, width), or one number for a square.
        n: The number of crops, from 1 to 4,096.
        padding: The pixels of zeros to add first, 0 or more: one number for every side, (left and right, top and
            bottom), or (left, top, right, bottom).
        pad_if_needed: Whether an axis that is still short by d pixels gets half of d, rounded up, on each side.
            Without it, such an image is an error.
        flatten: Whether a batch is (B * n, C, H, W), with each sample's other fields repeated n times. Otherwise it is
            (B, n, C, H, W).

    >>> image = np.zeros((32, 32, 3), np.uint8)
    >>> pf.Pipeline(pf.NRandomCrop(24, n=4))(image).shape
    (4, 24, 24, 3)
    """

    size: Size
    n: int = 1
    padding: Size = 0
    pad_if_needed: bool = False
    flatten: bool = True

    def __post_init__(self) -> None:
        self._check(size=whole_pair, n=partial(whole, most=_MOST_CROPS), pad_if_needed=flag, flatten=flag)
        sides = four_sides("padding", self.padding)
        self._set(padding=sides if any(sides) else 0)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = cast(Pair, self.size)
        padding = cast(Sides, self.padding or NO_PADDING)
        pad_left, pad_top, _, _ = padding
        remedy = None if self.pad_if_needed else SET_PAD_IF_NEEDED
        excess_y, excess_x = excess_over(images, height, width, remedy, padding)

        tops = self._draw_starts(rng, excess_y[:, None], pad_top)
        lefts = self._draw_starts(rng, excess_x[:, None], pad_left)
        border = "constant" if self.padding or self.pad_if_needed else None
        return [Repeat(self.n, self.flatten), Window(tops, lefts, height, width, border)]

    def _draw_starts(self, rng: Rng, excess: NDArray[np.int64], padding_before: int) -> NDArray[np.int64]:
        """Draw where every crop starts along one axis, from the (rows, 1) pixels by which the images are longer."""
        extra_padding = np.maximum((1 - excess) // 2, 0)  # half of any shortfall, rounded up
        places = excess + 2 * extra_padding + 1
        starts: NDArray[np.int64] = (rng.uniforms(self.n) * places).astype(np.int64) - (extra_padding + padding_before)
        return starts.ravel()


def _corners_and_centre(images: Images, size: Size, repeats: int) -> Window:
    """Return the four corner crops and the centre crop of each image, `repeats` times over."""
    height, width = cast(Pair, size)
    excess_y, excess_x = excess_over(images, height, width, PAD_IT)
    zero = np.zeros_like(excess_y)
    tops = np.stack([zero, zero, excess_y, excess_y, centre_offset(excess_y)] * repeats, axis=1)
    lefts = np.stack([zero, excess_x, zero, excess_x, centre_offset(excess_x)] * repeats, axis=1)
    return Window(tops.ravel(), lefts.ravel(), height, width)


@dataclass(frozen=True)
class FiveCrop(_MultiCrop):
    """Make five crops of each image: top left, top right, bottom left, bottom right and centre.

    The image is decoded once, and later steps draw for each crop separately. A Pipeline gives (5, H, W, C).

    Args:
        size: Each crop's size in pixels: (height, width), or one number for a square. A smaller image is an error.
        flatten: Whether a batch is (B * 5, C, H, W), with each sample's other fields repeated five times. Otherwise it
            is (B, 5, C, H, W).

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    >>> pf.Pipeline(pf.FiveCrop(1))(image).ravel().tolist()
    [1, 3, 7, 9, 5]
    """

    size: Size
    flatten: bool = True

    def __post_init__(self) -> None:
        self._check(size=whole_pair, flatten=flag)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Repeat(5, self.flatten), _corners_and_centre(images, self.size, repeats=1)]


@dataclass(frozen=True)
class TenCrop(_MultiCrop):
    """Make `FiveCrop`'s crops of each image, and then the same five of the flipped image.

    The image is decoded once, and later steps draw for each crop separately. A Pipeline gives (10, H, W, C).

    Args:
        size: Each crop's size in pixels: (height, width), or one number for a square. A smaller image is an error.
        vertical_flip: Whether the flip swaps top and bottom. Otherwise it swaps left and right.
        flatten: Whether a batch is (B * 10, C, H, W), with each sample's other fields repeated ten times. Otherwise it
            is (B, 10, C, H, W).

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    >>> pf.Pipeline(pf.TenCrop(1))(image).ravel().tolist()
    [1, 3, 7, 9, 5, 3, 1, 9, 7, 5]
    """

    size: Size
    vertical_flip: bool = False
    flatten: bool = True

    def __post_init__(self) -> None:
        self._check(size=whole_pair, vertical_flip=flag, flatten=flag)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        crop_numbers = np.arange(10 * len(images.height)) % 10
        is_flipped = crop_numbers >= 5
        flip = Flip(vertical=is_flipped) if self.vertical_flip else Flip(horizontal=is_flipped)
        return [Repeat(10, self.flatten), flip, _corners_and_centre(images, self.size, repeats=2)]
