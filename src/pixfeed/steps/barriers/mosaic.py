"""Mosaic: four images round a point."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from pixfeed.plan.arrangement import Arrangement
from pixfeed.plan.primitives import Images
from pixfeed.steps.barriers.joining import Joining
from pixfeed.steps.constants import YOLO_GREY
from pixfeed.steps.draws import drawn_several
from pixfeed.steps.options import Fill, Pair, Range, Size, colour, fill_or_grey, optional, share_range, whole_pair

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

# For each quarter in turn, whether it lies above the centre, and whether to the left of it.
_IS_ABOVE = np.array([1, 1, 0, 0])
_IS_LEFT = np.array([1, 0, 1, 0])


@dataclass(frozen=True)
class Mosaic(Joining):
    """Put each image and three others round a point, on one canvas, with all their targets.

    The others are drawn from the whole source, and take the steps before this one too. All keep their scale, and are
    cut off at the canvas's edges. Fields that neither cover the image nor belong to objects are the sample's own, whose
    image is at the top left. A warp, resize or crop that comes next is fused with it, so only what shows is decoded.

    Args:
        size: Of the canvas, in pixels: one number, or (height, width), 2 or more. The default is twice the largest of
            the four.
        center: The (low, high) range of the point on each axis, as shares of the canvas's side.
        fill: For what no image covers: one value, or one for each channel. The default is that grey on any scale.
        p: The probability that a sample becomes a mosaic. The others stay as they are.

    >>> source = pf.Arrays(np.zeros((4, 10, 10, 3), np.uint8))
    >>> pf.Loader(source, pf.Mosaic(), batch_size=4).peek()["image"].shape
    (4, 3, 20, 20)
    """

    size: Size | None = None
    center: Range = (0.25, 0.75)
    fill: Fill = YOLO_GREY
    p: float = 1.0

    partners = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(size=optional(partial(whole_pair, least=2)), center=share_range, fill=colour)

    def arrange(self, rng: Rng, images: Images) -> Arrangement:
        heights = images.height.reshape(-1, 4)
        widths = images.width.reshape(-1, 4)
        if self.size is None:
            sizes = 2 * np.stack([heights.max(axis=1), widths.max(axis=1)], axis=1)
        else:
            sizes = np.tile(cast(Pair, self.size), (len(heights), 1))
        shares = drawn_several(rng, 2, self.center)
        centres = (shares * sizes).astype(np.int64).clip(1, sizes - 1)
        return Arrangement(
            height=sizes[:, 0],
            width=sizes[:, 1],
            top=centres[:, :1] - heights * _IS_ABOVE,
            left=centres[:, 1:] - widths * _IS_LEFT,
            fill=fill_or_grey(self.fill, YOLO_GREY, images),
        )
