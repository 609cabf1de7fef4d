"""OpenCV's numbers for filters and borders, which the steps that have Albumentations' names take beside ours."""

from collections.abc import Sequence
from typing import Any

from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS
from pixfeed.support.arguments import one_of

_FILTERS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "lanczos", 5: "bilinear", 6: "nearest"}
_BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}


def filter_name(interpolation: Any, choices: Sequence[str] = INTERPOLATIONS) -> str:
    """Return our name for an interpolation, which may also be one of OpenCV's `INTER_` constants."""
    return str(one_of("interpolation", _FILTERS.get(interpolation, interpolation), choices))


def border_name(border_mode: Any) -> str:
    """Return our name for a border, which may also be one of OpenCV's `BORDER_` constants."""
    return str(one_of("border_mode", _BORDERS.get(border_mode, border_mode), BORDERS))
