"""Steps that lay another sample over each one, and keep the objects of both."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.errors import SizesDiffer
from pixfeed.plan.arrangement import Arrangement
from pixfeed.plan.primitives import Images
from pixfeed.steps.barriers.joining import Joining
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
        self._set(alpha=positive("alpha", self.alpha))

    def arrange(self, rng: Rng, images: Images) -> Arrangement:
        shares = rng.beta(self.alpha)
        return _one_over_other(images)._replace(opacity=np.stack([np.ones(len(shares)), 1 - shares], axis=1))
