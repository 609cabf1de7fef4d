"""Arguments that several steps share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from pixfeed.arguments import flag, one_of, reals, several, whole
from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS

Size: TypeAlias = int | Sequence[int]
Fill: TypeAlias = float | Sequence[float]


def height_and_width(size: Size) -> tuple[int, int]:
    sides = [whole("size", side) for side in several("size", size, (1, 2))]
    return sides[0], sides[-1]


def four_sides(padding: Size, least: int = 0) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, from one number, from (left and right, top and bottom), or from all four."""
    left, top, right, bottom = ([whole("padding", side, least) for side in several("padding", padding, (1, 2, 4))] * 4)[
        :4
    ]
    return left, top, right, bottom


def fill_values(fill: Fill) -> tuple[float, ...]:
    return reals("fill", fill)


def check_border(fill: Fill, padding_mode: str) -> dict[str, Any]:
    values = fill_values(fill)
    one_of("padding_mode", padding_mode, BORDERS)
    return {"fill": values if len(values) > 1 else values[0]}


def check_filter(interpolation: Any, antialias: bool | None) -> dict[str, Any]:
    """Also takes torchvision's InterpolationMode, and its `antialias=None`, which antialiases Pillow images."""
    name = getattr(interpolation, "value", interpolation)
    name = name.lower().removesuffix("-exact") if isinstance(name, str) else name
    return {
        "interpolation": one_of("interpolation", name, INTERPOLATIONS),
        "antialias": antialias is None or flag("antialias", antialias),
    }
