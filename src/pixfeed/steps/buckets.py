"""Aspect ratio buckets, as diffusion models are trained with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, Rescale, Window
from pixfeed.steps.base import Step
from pixfeed.steps.crop import centre_offset
from pixfeed.steps.options import antialiasing, resize_filter, whole_pair
from pixfeed.steps.rectangles import scaled_sides
from pixfeed.support.arguments import flag, several

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_AREA_WEIGHT = 1e-9  # so small that the area decides only between sizes of one shape


@dataclass(frozen=True)
class AspectBuckets(Step):
    """Resize the image in proportion until it covers the size of nearest shape, and crop it to that size.

    A `Loader` with this step makes each batch of one size. The fields `source_size` and `transform` give the original
    size and the crop's corner, on which SDXL is conditioned: the corner is `-transform[:2, 2]`, as x and y.

    Args:
        sizes: The (height, width) of each bucket, in pixels. Of several with one shape, the nearest in area is taken.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when the image shrinks, as for `Resize`.
        center: Whether the crop is in the middle. Otherwise its place is drawn uniformly.

    >>> step = pf.AspectBuckets([(64, 64), (48, 80), (80, 48)])
    >>> pf.Pipeline(step)(np.zeros((300, 450, 3), np.uint8)).shape
    (48, 80, 3)
    """

    sizes: Sequence[Sequence[int]]
    interpolation: str = "bilinear"
    antialias: bool = True
    center: bool = True

    def __post_init__(self) -> None:
        sizes = list(self.sizes) if isinstance(self.sizes, Iterable) else []
        if not sizes or any(len(several("sizes", size)) != 2 for size in sizes):
            raise ValueError(f"sizes must list one or more (height, width) pairs, not {self.sizes!r}")
        self._set(sizes=tuple(whole_pair("sizes", size) for size in sizes))
        self._check(interpolation=resize_filter, antialias=antialiasing, center=flag)

    def group_numbers(self, heights: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]:
        """The place in `sizes` of each image's bucket: that of which the crop cuts off the smallest share.

        Args:
            heights: Those of the images, in pixels.
            widths: Those of the images, in pixels.
        """
        aspects = np.log(widths / heights)
        areas = np.log(widths * heights)
        nearest = np.zeros(len(heights), np.int64)
        least = np.full(len(heights), np.inf)
        for number, (height, width) in enumerate(self.sizes):
            distances = abs(aspects - np.log(width / height)) + _AREA_WEIGHT * abs(areas - np.log(width * height))
            nearest[distances < least] = number
            least = np.minimum(least, distances)
        return nearest

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = np.array(self.sizes)[self.group_numbers(images.height, images.width)].T
        factor = np.maximum(height / images.height, width / images.width)
        resized_height, resized_width = scaled_sides(images, factor, to_nearest=True)

        place = centre_offset if self.center else rng.up_to
        top = place(resized_height - height)
        left = place(resized_width - width)
        return [
            Rescale(resized_height, resized_width, self.interpolation, self.antialias),
            Window(top, left, height, width),
        ]
