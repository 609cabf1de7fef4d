"""Steps that resize in proportion, with OpenCV's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Conventions, Images, PerRow, Primitive, Rescale
from pixfeed.steps.albumentations.arguments import (
    INTER_LINEAR,
    INTER_NEAREST,
    factor_less_one,
    filter_name,
    mask_filter,
)
from pixfeed.steps.base import Occasional
from pixfeed.steps.draws import drawn, drawn_from
from pixfeed.steps.options import Range, bare_if_single, optional, wholes
from pixfeed.steps.rectangles import scaled_sides
from pixfeed.support.arguments import several, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_FILTERS = ("nearest", "bilinear", "bicubic", "area", "lanczos4")


class OpenCvResize(Occasional):
    """A step that resizes as OpenCV does, with no antialiasing. Subclasses have these three fields."""

    interpolation: int | str
    mask_interpolation: int | str
    area_for_downscale: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        filter_name(self.interpolation, _FILTERS)
        self._check(mask_interpolation=mask_filter)
        if self.area_for_downscale not in (None, "image"):
            cause = f"area_for_downscale must be None or 'image', not {self.area_for_downscale!r}"
            raise ValueError(f"masks take the nearest pixel, so {cause}")
        conventions = Conventions(
            floors_images=self.interpolation == INTER_NEAREST,
            floors_masks=self.mask_interpolation == INTER_NEAREST,
            resize_rounding="opencv",
        )
        self._set(conventions=conventions)

    def rescales(
        self, images: Images, height: PerRow, width: PerRow, factor: NDArray[np.float64] | None = None
    ) -> list[Primitive]:
        """Return the primitives that resize each row to its `height` and `width`, perhaps rounded from a `factor`."""
        interpolation = filter_name(self.interpolation, _FILTERS)
        if self.area_for_downscale is None:
            return [Rescale(height, width, interpolation, False, factor)]
        # For each row, one of the two asks for the size that it has already, which the planner leaves out.
        shrinks = (height < images.height) | (width < images.width)
        shrunk_height = np.where(shrinks, height, images.height)
        shrunk_width = np.where(shrinks, width, images.width)
        first_factor = None if factor is None else np.where(shrinks, factor, 1)
        second_factor = None if factor is None else np.where(shrinks, 1, factor)
        return [
            Rescale(shrunk_height, shrunk_width, "area", False, first_factor),
            Rescale(height, width, interpolation, False, second_factor),
        ]


@dataclass(frozen=True)
class RandomScale(OpenCvResize):
    """Resize the image in proportion, by a random factor. Both sides are rounded down.

    Args:
        scale_limit: (low, high) of the factor less 1, drawn uniformly, so that (-0.5, 1) goes from half to double. One
            number reaches that far to either side of 0.
        interpolation: OpenCV's constant for the filter, or its name: 0 (the pixel at the corner), 6 or "nearest" (the
            pixel at the centre), 1 or "bilinear", 2 or "bicubic", 3 or "area", 4 or "lanczos4". Only "area" smooths an
            image that shrinks.
        mask_interpolation: Which pixel masks take: 0 for the one at the corner, or 6 or "nearest" for the one at the
            centre, which lines up better with the image.
        area_for_downscale: With "image", an image that shrinks takes the filter "area". With None, it does not.
        p: The probability that an image is resized, from 0 to 1.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.RandomScale((0.5, 0.5), p=1))(image).shape
    (450, 600, 3)
    """

    scale_limit: Range = (-0.1, 0.1)
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    area_for_downscale: str | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(scale_limit=factor_less_one)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        factor = drawn(rng, self.scale_limit) + 1
        return self.rescales(images, *scaled_sides(images, factor), factor)


@dataclass(frozen=True)
class _ResizeToLimit(OpenCvResize):
    """Resize in proportion, until one side has the length that is given for it."""

    max_size: int | Sequence[int] | None = None
    max_size_hw: tuple[int | None, int | None] | None = None
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    area_for_downscale: str | None = None
    p: float = 1.0

    _choose_factor: ClassVar[np.ufunc]  # of the two that would give each side its length

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.max_size is None) == (self.max_size_hw is None):
            raise ValueError("give either max_size or max_size_hw, and not both")
        if self.max_size is not None:
            self._set(max_size=bare_if_single(wholes("max_size", self.max_size)))
            return
        sides = several("max_size_hw", self.max_size_hw, (2,))
        if all(side is None for side in sides):
            raise ValueError("max_size_hw must have a height, a width or both")
        self._set(max_size_hw=tuple(optional(whole)("max_size_hw", side) for side in sides))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        limits: Sequence[Any] = self.max_size_hw or [self._draw_size(rng)] * 2
        sides = (images.height, images.width)
        factors = [limit / side for limit, side in zip(limits, sides, strict=True) if limit is not None]
        factor = self._choose_factor(factors[0], factors[-1])
        return self.rescales(images, *scaled_sides(images, factor, to_nearest=True), factor)

    def _draw_size(self, rng: Rng) -> int | NDArray[np.int64] | None:
        return drawn_from(rng, self.max_size) if isinstance(self.max_size, Sequence) else self.max_size


@dataclass(frozen=True)
class LongestMaxSize(_ResizeToLimit):
    """Resize the image in proportion, up or down, so that it just fits inside a size. Sides go to the nearest pixel.

    Args:
        max_size: The length of the long side in pixels, or a list of lengths to draw from.
        max_size_hw: Instead of that, the (height, width) to fit inside. One of the two may be None, for no limit.
        interpolation: The filter, as for `RandomScale`.
        mask_interpolation: Which pixel masks take, as for `RandomScale`.
        area_for_downscale: With "image", an image that shrinks takes the filter "area". With None, it does not.
        p: The probability that an image is resized, from 0 to 1.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.LongestMaxSize(200))(image).shape
    (150, 200, 3)
    """

    _choose_factor = np.minimum


@dataclass(frozen=True)
class SmallestMaxSize(_ResizeToLimit):
    """Resize the image in proportion, up or down, so that it just covers a size. Sides go to the nearest pixel.

    Args:
        max_size: The length of the short side in pixels, or a list of lengths to draw from.
        max_size_hw: Instead of that, the (height, width) to cover. One of the two may be None, for no limit.
        interpolation: The filter, as for `RandomScale`.
        mask_interpolation: Which pixel masks take, as for `RandomScale`.
        area_for_downscale: With "image", an image that shrinks takes the filter "area". With None, it does not.
        p: The probability that an image is resized, from 0 to 1.

    >>> image = np.zeros((300, 400, 3), np.uint8)
    >>> pf.Pipeline(pf.SmallestMaxSize(150))(image).shape
    (150, 200, 3)
    """

    _choose_factor = np.maximum
