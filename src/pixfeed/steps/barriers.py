"""Steps that need finished pixels: the user's own code, and those that mix a batch's samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.steps.base import Barrier
from pixfeed.steps.options import Fill, Range, Size, check_fill, height_and_width, low_and_high, probability
from pixfeed.support.arguments import positive, whole


@dataclass(frozen=True)
class Map(Barrier):
    """Call `function(sample, rng)` on each sample, on the loader's threads. It returns the sample to carry on with.

    The sample is a dict with an (H, W, C) "image", and `rng` is a NumPy generator that is seeded for this sample.

    >>> darken = pf.Map(lambda sample, rng: sample | {"image": sample["image"] // rng.integers(2, 3, dtype="uint8")})
    >>> pf.Pipeline(darken)(np.full((1, 2), 80, np.uint8)).ravel()
    array([40, 40], dtype=uint8)
    """

    function: Callable[[dict[str, Any], np.random.Generator], Any]

    reshapes = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"Map takes a function of a sample and a generator, not {self.function!r}")


class Mixing(Barrier):
    """What it makes of a sample depends on which others share its batch."""


@dataclass(frozen=True)
class Blend(Mixing):
    alpha: float = 1.0
    num_classes: int | None = None

    def __post_init__(self) -> None:
        self._set(alpha=positive("alpha", self.alpha))
        self._set(num_classes=None if self.num_classes is None else whole("num_classes", self.num_classes))


@dataclass(frozen=True)
class MixUp(Blend):
    """Mix each image with the one before it in its batch. It keeps a share from Beta(alpha, alpha), drawn per batch.

    Labels become (B, classes) probabilities. The number of classes is the source's, unless `num_classes` gives it.
    """


@dataclass(frozen=True)
class CutMix(Blend):
    """Paste a rectangle, drawn per batch, from the image before each one in its batch. Masks are pasted too.

    Labels become (B, classes) probabilities, mixed by area. The number of classes is as for `MixUp`.
    """


@dataclass(frozen=True)
class Mosaic(Mixing):
    """Put each image and the next three of its batch round a point, on a canvas of `size`, with all their targets.

    They keep their scale, and are cut off at the edges. Each sample's point is within `center`, as shares of the sides.
    The default size is twice the batch's largest image.
    """

    size: Size | None = None
    center: Range = (0.25, 0.75)
    fill: Fill = 114

    def __post_init__(self) -> None:
        self._set(size=None if self.size is None else height_and_width(self.size), **check_fill(self.fill))
        self._set(center=tuple(probability("center", share) for share in low_and_high("center", self.center)))
        if self.size is not None and min(height_and_width(self.size)) < 2:
            raise ValueError(f"size must be 2 or more, to hold four images, not {self.size}")
