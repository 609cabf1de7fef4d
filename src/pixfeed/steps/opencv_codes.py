"""OpenCV's numbers for filters and borders, and the other forms of argument of steps with Albumentations' names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS, LARGEST, Conventions, Images
from pixfeed.steps.options import Fill, Range, fill_values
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


def stored_fill(fill: Fill, images: Images) -> tuple[float, ...]:
    """Return a fill as OpenCV stores it in these images.

    It is rounded and clipped for integers. If it has a value for each channel, those that are spare are left out, and
    those that are missing are 0.
    """
    values = fill_values(fill)
    if np.ndim(fill):
        values = (*values, *[0] * images.channels)[: images.channels]
    if images.dtype in LARGEST:
        return tuple(min(max(round(value), 0), LARGEST[images.dtype]) for value in values)
    return values


def mask_fill_of(fill_mask: Fill | None) -> float | None:
    """Check a step's `fill_mask`, and return the one number that it stands for, if any."""
    if fill_mask is None:
        return None
    values = set(reals("fill_mask", fill_mask))
    if len(values) > 1:
        raise ValueError(f"fill_mask must be the same for all of a mask's channels, not {fill_mask}")
    return values.pop()


def checked_fills(fill: Fill, fill_mask: Fill | None, conventions: Conventions | None) -> dict[str, Any]:
    """Return the checked forms of a step's `fill` and `fill_mask`, and its conventions with the latter, by name."""
    values = fill_values(fill)
    mask_fill = mask_fill_of(fill_mask)
    return {
        "fill": values if np.ndim(fill) else values[0],
        "fill_mask": mask_fill,
        "conventions": replace(conventions or Conventions(), mask_fill=mask_fill),
    }


def either_way(name: str, value: Range) -> tuple[float, float]:
    """Return (low, high) for two numbers in any order, or for one that says how far the range goes either way."""
    values = reals(name, value, (1, 2))
    return in_order(name, values if len(values) == 2 else (-values[0], values[0]))


def in_order(name: str, value: Range) -> tuple[float, float]:
    """Return (low, high) for two numbers in any order, or for one that is the whole range."""
    values = reals(name, value, (1, 2))
    return min(values), max(values)
