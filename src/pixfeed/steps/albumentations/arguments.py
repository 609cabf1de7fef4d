"""Albumentations' forms of argument: OpenCV's numbers for filters and borders, its fills, and ranges in any order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS, LARGEST, Conventions, Images
from pixfeed.steps.base import Occasional
from pixfeed.steps.options import Fill, Range, fill_values, optional
from pixfeed.support.arguments import one_of, reals

INTER_NEAREST = 0
INTER_LINEAR = 1
BORDER_CONSTANT = 0

_FILTERS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "lanczos4", 5: "bilinear", 6: "nearest"}
_BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}


def filter_name(interpolation: Any, choices: Sequence[str] = INTERPOLATIONS) -> str:
    """Return our name for an interpolation, which may also be one of OpenCV's `INTER_` constants."""
    return str(one_of("interpolation", _FILTERS.get(interpolation, interpolation), choices))


def border_name(border_mode: Any) -> str:
    """Return our name for a border, which may also be one of OpenCV's `BORDER_` constants."""
    return str(one_of("border_mode", _BORDERS.get(border_mode, border_mode), BORDERS))


def mask_value(name: str, value: Fill) -> float:
    """Check a fill for masks, and return the one number that it stands for."""
    values = set(reals(name, value))
    if len(values) > 1:
        raise ValueError(f"{name} must be the same for all of a mask's channels, not {value}")
    return values.pop()


def mask_filter(name: str, value: Any) -> Any:
    """Check the interpolation of masks."""
    if _FILTERS.get(value, value) != "nearest":
        raise ValueError(f"masks take the nearest pixel, so {name} must be 0, 6 or 'nearest', not {value!r}")
    return value


def either_way(name: str, value: Range) -> tuple[float, float]:
    """Return (low, high) for two numbers in any order, or for one that says how far the range goes either way."""
    values = reals(name, value, (1, 2))
    return in_order(name, values if len(values) == 2 else (0 - values[0], values[0]))


def in_order(name: str, value: Range) -> tuple[float, float]:
    """Return (low, high) for two numbers in any order, or for one that is the whole range."""
    values = reals(name, value, (1, 2))
    return min(values), max(values)


def factor_less_one(name: str, value: Range) -> tuple[float, float]:
    """Check a range that goes `either_way`, of what is added to 1 to make a factor."""
    low, high = either_way(name, value)
    if low < -1 or high <= -1:
        raise ValueError(f"{name} is a factor less 1, so it must be above -1, not {value}")
    return low, high


class OpenCvFill(Occasional):
    """A step that may show a constant border. Subclasses have these two fields."""

    fill: Fill
    fill_mask: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        values = reals("fill", self.fill)
        self._set(fill=values if np.ndim(self.fill) else values[0])  # a list of one is only for the first channel
        self._check(fill_mask=optional(mask_value))
        self._set(conventions=replace(self.conventions or Conventions(), mask_fill=self.fill_mask))

    def _stored_fill(self, images: Images) -> tuple[float, ...]:
        """Return the fill as OpenCV stores it in these images.

        It is rounded and clipped for integers. If it has a value for each channel, those that are spare are left out,
        and those that are missing are 0.
        """
        values = fill_values(self.fill)
        if isinstance(self.fill, tuple):
            values = (*values, *[0] * images.channels)[: images.channels]
        if images.dtype in LARGEST:
            return tuple(min(max(round(value), 0), LARGEST[images.dtype]) for value in values)
        return values
