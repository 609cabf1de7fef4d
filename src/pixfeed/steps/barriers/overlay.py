"""Steps that lay another sample over each one, and keep the objects of both."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.errors import SizesDiffer
from pixfeed.plan.arrangement import Arrangement
from pixfeed.plan.primitives import Images
from pixfeed.steps.barriers.joining import Joining
from pixfeed.steps.options import probability
from pixfeed.support.arguments import positive

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


def _one_over_other(images: Images) -> Arrangement:
    """Return canvases that each pair of images covers. They must have one size."""
    heights = images.height.reshape(-1, 2)
    widths = images.width.reshape(-1, 2)
    differs = (heights[:, 0] != heights[:, 1]) | (widths[:, 0] != widths[:, 1])
    if differs.any():
        row = 2 * int(differs.argmax())
        size, other_size = (f"{images.height[at]} x {images.width[at]}" for at in (row, row + 1))
        cause = f"it is {size}, but its partner {{}} is {other_size}. Give them one size before they are mixed"
        raise SizesDiffer(int(images.samples[row]), int(images.samples[row + 1]), cause)
    corners = np.zeros_like(heights)
    return Arrangement(heights[:, 0], widths[:, 0], corners, corners)


@dataclass(frozen=True)
class MixUpObjects(Joining):
    """Blend each image with another of the same size, and keep the objects of both, as YOLO's mixup does.

    The other is drawn from the whole source, and takes the steps before this one too. Labels of whole images are not
    mixed: `MixUp` does that.

    Args:
        alpha: The share that each image keeps of itself is drawn from Beta(alpha, alpha).
        p: The probability that a sample is blended.

    >>> boxes = [np.float32([[1, 1, 5, 5]])] * 4
    >>> source = pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), boxes=boxes)
    >>> pf.Loader(source, pf.MixUpObjects()).peek()["boxes"][0].shape
    (2, 4)
    """

    alpha: float = 32.0
    p: float = 1.0

    partners = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(alpha=positive)

    def arrange(self, rng: Rng, images: Images) -> Arrangement:
        shares = rng.beta(self.alpha)
        return _one_over_other(images)._replace(opacity=np.stack([np.ones(len(shares)), 1 - shares], axis=1))


@dataclass(frozen=True)
class CopyPaste(Joining):
    """Cut objects out of another image of the same size by their `polygons`, and paste them at the same places.

    The other image is drawn from the whole source, and takes the steps before this one too. The pasted objects join the
    sample's own, which keep their whole boxes and masks even where they are now hidden.

    Args:
        share: The probability that each object is pasted, of those that may be.
        max_overlap: An object may be pasted only if its box covers less than this share of each box of the sample.
        p: The probability that a sample has another's objects pasted on it.

    >>> outlines = [[np.float32([[1, 1], [5, 1], [1, 5]])]] * 4
    >>> source = pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), polygons=outlines)
    >>> len(pf.Loader(source, pf.CopyPaste(share=1, max_overlap=2)).peek()["polygons"][0])
    2
    """

    share: float = 0.5
    max_overlap: float = 0.3
    p: float = 1.0

    partners = 1
    needs = ("boxes",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(share=probability, max_overlap=positive)

    def arrange(self, rng: Rng, images: Images) -> Arrangement:
        arrangement = _one_over_other(images)
        boxes = images.targets().boxes
        assert boxes is not None
        own = boxes.take(np.arange(0, len(boxes), 2))
        offered = boxes.take(np.arange(1, len(boxes), 2))
        chances = rng.uniforms(int(offered.counts.max(initial=1)))
        places = np.arange(len(offered.values)) - offered.starts[offered.owners]
        is_drawn = chances[offered.owners, places] < self.share

        below = own.take(offered.owners)  # for each box that is offered, all those of its sample
        above = offered.values[below.owners]
        shared_sides = np.minimum(above[:, 2:], below.values[:, 2:]) - np.maximum(above[:, :2], below.values[:, :2])
        areas = (below.values[:, 2:] - below.values[:, :2]).prod(axis=1)
        hides = below.where(shared_sides.clip(0).prod(axis=1) >= self.max_overlap * areas).counts > 0
        return arrangement._replace(cut_out=is_drawn & ~hides)
