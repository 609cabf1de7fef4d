"""Check the arguments that several steps share, and bring each to one form.

The functions whose names begin with `check_` return a dict of checked arguments, for a step to pass to its `_set`.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS
from pixfeed.support.arguments import flag, one_of, real, reals, several, whole

Size: TypeAlias = int | Sequence[int]  # in pixels: one number for every side, or one for each
Fill: TypeAlias = float | Sequence[float]  # in the pixels' own scale: one value for every channel, or one for each
Range: TypeAlias = float | Sequence[float]  # (low, high), or one number that stands for a range
Value = TypeVar("Value")

# By their numbers in PIL.Image.Resampling.
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def probability(name: str, value: Any) -> float:
    """Check that the argument `name` is a number from 0 to 1."""
    if not 0 <= real(name, value) <= 1:
        raise ValueError(f"{name} must be a probability or a share, from 0 to 1, not {value}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    """Check that the argument `name` is a number of 0 or more."""
    if real(name, value) < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return float(value)


def low_and_high(name: str, value: Any, above: float = -math.inf) -> tuple[float, float]:
    """Check that the argument `name` is two numbers in order, both greater than `above`."""
    low, high = reals(name, value, (2,))
    if not above < low <= high:
        rule = "low <= high" if above == -math.inf else f"{above} < low <= high"
        raise ValueError(f"{name} must be (low, high) with {rule}, not {value}")
    return low, high


def symmetric_range(name: str, value: Range) -> tuple[float, float]:
    """Return (low, high) for a range that is given as those two, or as how far it goes to either side of 0."""
    values = reals(name, value, (1, 2))
    if len(values) == 2:
        return low_and_high(name, values)
    reach = values[0]
    if reach < 0:
        raise ValueError(f"{name} must be (low, high), or one number of 0 or more, not {value}")
    return -reach, reach


def height_and_width(size: Size) -> tuple[int, int]:
    """Return (height, width) for a size that is given as those two, or as the side of a square."""
    sides = [whole("size", side) for side in several("size", size, (1, 2))]
    return sides[0], sides[-1]


def four_sides(padding: Size, least: int = 0) -> tuple[int, int, int, int]:
    """Return the padding of the left, top, right and bottom sides, each of which must be `least` or more.

    It may be given as one number, as (left and right, top and bottom), or as all four.
    """
    sides = [whole("padding", side, least) for side in several("padding", padding, (1, 2, 4))]
    if len(sides) == 4:
        return sides[0], sides[1], sides[2], sides[3]
    return sides[0], sides[-1], sides[0], sides[-1]


def bare_if_single(values: tuple[Value, ...]) -> Value | tuple[Value, ...]:
    """Take a lone value out of its tuple, so that a step prints the argument as the user would write it."""
    return values[0] if len(values) == 1 else values


def fill_values(fill: Fill) -> tuple[float, ...]:
    """Return a fill as primitives take it: a tuple with one value, or with one for each channel."""
    return reals("fill", fill)


def check_fill(fill: Fill | None) -> dict[str, Any]:
    """Check a step's `fill`. None means 0, as in torchvision."""
    return {"fill": bare_if_single(fill_values(0 if fill is None else fill))}


def check_border(fill: Fill, padding_mode: str) -> dict[str, Any]:
    """Check the `fill` and `padding_mode` of a step that pads."""
    one_of("padding_mode", padding_mode, BORDERS)
    return check_fill(fill)


def interpolation_name(interpolation: Any, choices: Sequence[str] = INTERPOLATIONS) -> str:
    """Return our name for an interpolation, which may also be one of Pillow's or torchvision's constants."""
    value = getattr(interpolation, "value", interpolation)
    name = _PILLOW_FILTERS.get(value, interpolation)
    if isinstance(value, str):
        name = value.lower().removesuffix("-exact")  # our "nearest" is PyTorch's "nearest-exact"
    return str(one_of("interpolation", name, choices))


def check_filter(interpolation: Any, antialias: bool | None, choices: Sequence[str] = INTERPOLATIONS) -> dict[str, Any]:
    """Check the `interpolation` and `antialias` of a step that resamples.

    torchvision's `antialias=None` counts as True, since it antialiases Pillow's images.
    """
    return {
        "interpolation": interpolation_name(interpolation, choices),
        "antialias": antialias is None or flag("antialias", antialias),
    }
