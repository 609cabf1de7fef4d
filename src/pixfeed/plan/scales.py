"""The scale of a picture that covers an image. This module imports no Numba, since sources use it."""

from collections.abc import Iterable
from fractions import Fraction
from math import lcm
from typing import Any


def scale_of(size: tuple[int, ...], image_size: tuple[int, ...]) -> Fraction | None:
    """The whole multiple or fraction of an image's (height, width) that a size is, if it is one.

    The larger of the two may have spare rows and columns, fewer than the factor.

    >>> scale_of((40, 63), (10, 15)), scale_of((10, 15), (20, 30)), scale_of((11, 15), (10, 15))
    (Fraction(4, 1), Fraction(1, 2), None)
    """
    if min(size) < 1:
        return None
    longer = max(size)
    image_longer = max(image_size)
    scale = Fraction(longer // image_longer) if longer >= image_longer else Fraction(1, image_longer // longer)
    return scale if is_at_scale(size[0], size[1], image_size[0], image_size[1], scale) else None


def is_at_scale(height: Any, width: Any, image_height: Any, image_width: Any, scale: Fraction) -> Any:
    """Whether a size is at this scale of an image's. The sides are numbers, or arrays of them."""
    has_height = height // scale.numerator == image_height // scale.denominator
    return has_height & (width // scale.numerator == image_width // scale.denominator)


def times(lengths: Any, scale: Fraction) -> Any:
    """A length, or an array of them, at this scale. It is rounded down."""
    return lengths * scale.numerator // scale.denominator


def grid_for(scales: Iterable[Fraction]) -> int:
    """The fewest pixels of an image, along a side, that are a whole number of pixels at each of these scales."""
    return lcm(*(scale.denominator for scale in scales))
