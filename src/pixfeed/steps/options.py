"""Check the arguments that several steps share, and bring each to one form.

A check takes an argument's name and value, as those of `support/arguments.py` do. A step hands them to its `_check`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS, RESIZE_FILTERS, Images
from pixfeed.support.arguments import flag, one_of, real, reals, several, whole

Size: TypeAlias = int | Sequence[int]  # in pixels: one number for every side, or one for each
Fill: TypeAlias = float | Sequence[float]  # in the pixels' own scale: one value for every channel, or one for each
Range: TypeAlias = float | Sequence[float]  # (low, high), or one number that stands for a range
Pair: TypeAlias = tuple[int, int]  # what `whole_pair` makes of a Size
Sides: TypeAlias = tuple[int, int, int, int]  # what `four_sides` makes of one
Check: TypeAlias = Callable[[str, Any], Any]
Value = TypeVar("Value")

# By their numbers in PIL.Image.Resampling.
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def optional(check: Check) -> Check:
    """Return a check that lets None pass too."""
    return lambda name, value: None if value is None else check(name, value)


def probability(name: str, value: Any) -> float:
    """Check a number from 0 to 1."""
    if not 0 <= real(name, value) <= 1:
        raise ValueError(f"{name} must be a probability or a share, from 0 to 1, not {value}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    """Check a number of 0 or more."""
    if real(name, value) < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return float(value)


def wholes(name: str, value: Any, lengths: Sequence[int] = (), **limits: int) -> tuple[int, ...]:
    """Check `several` whole numbers, each within the `limits` that `whole` takes."""
    return tuple(whole(name, number, **limits) for number in several(name, value, lengths))


def low_and_high(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    """Check two numbers in order, both from `least` to `most`."""
    low, high = reals(name, value, (2,))
    if not least <= low <= high <= most:
        rule = " <= ".join(str(term) for term in (least, "low", "high", most) if term not in (-math.inf, math.inf))
        raise ValueError(f"{name} must be (low, high) with {rule}, not {value}")
    return low, high


def share_range(name: str, value: Any) -> tuple[float, float]:
    """Check two numbers in order, both from 0 to 1."""
    return low_and_high(name, value, least=0, most=1)


def positive_range(name: str, value: Any) -> tuple[float, float]:
    """Check two numbers in order, both above 0."""
    low, high = reals(name, value, (2,))
    if not 0 < low <= high:
        raise ValueError(f"{name} must be (low, high) with 0 < low <= high, not {value}")
    return low, high


def positive_or_range(name: str, value: Any) -> tuple[float, float]:
    """Check a `positive_range`, or one number that is both its ends."""
    ends = reals(name, value, (1, 2))
    return positive_range(name, (ends[0], ends[-1]))


def whole_range(name: str, value: Any, most: int) -> Pair:
    """Check two whole numbers in order, both from 1 to `most`; or one that is both ends."""
    ends = whole_pair(name, value, most=most)
    low_and_high(name, ends)
    return ends


def symmetric_range(name: str, value: Range) -> tuple[float, float]:
    """Check two numbers in order, or one that says how far a range goes to either side of 0. Return (low, high)."""
    values = reals(name, value, (1, 2))
    if len(values) == 2:
        return low_and_high(name, values)
    reach = values[0]
    if reach < 0:
        raise ValueError(f"{name} must be (low, high), or one number of 0 or more, not {value}")
    return 0 - reach, reach  # a plain minus would make -0.0 of 0


def whole_pair(name: str, value: Size, **limits: int) -> Pair:
    """Check two whole numbers, such as a height and a width, or one that stands for both."""
    numbers = wholes(name, value, (1, 2), **limits)
    return numbers[0], numbers[-1]


def height_and_width(size: Size) -> Pair:
    """Return (height, width) for a size that is given as those two, or as the side of a square."""
    return whole_pair("size", size)


def four_sides(name: str, value: Size, least: int = 0) -> Sides:
    """Check the padding of the left, top, right and bottom sides, each of which must be `least` or more.

    It may be given as one number, as (left and right, top and bottom), or as all four.
    """
    sides = wholes(name, value, (1, 2, 4), least=least)
    if len(sides) == 4:
        return sides[0], sides[1], sides[2], sides[3]
    return sides[0], sides[-1], sides[0], sides[-1]


def bare_if_single(values: tuple[Value, ...]) -> Value | tuple[Value, ...]:
    """Take a lone value out of its tuple, so that a step prints the argument as the user would write it."""
    return values[0] if len(values) == 1 else values


def colour(name: str, value: Fill | None) -> Fill:
    """Check one value for every channel, or one for each. None means 0, as in torchvision."""
    return bare_if_single(reals(name, 0 if value is None else value))


def colour_or(*words: str) -> Check:
    """Return a check of a `colour`, or else one of these words."""
    return lambda name, value: one_of(name, value, words) if isinstance(value, str) else colour(name, value)


def fill_values(fill: Fill) -> tuple[float, ...]:
    """Return a checked fill as primitives take it: a tuple with one value, or with one for each channel."""
    return fill if isinstance(fill, tuple) else (cast(float, fill),)


def fill_or_grey(fill: Fill, default: int, images: Images) -> tuple[float, ...]:
    """Return `fill_values`, for a step whose `default` level out of 255 is that grey on whatever scale images have."""
    return images.grey(default) if fill == default else fill_values(fill)


def border(name: str, value: Any) -> str:
    """Check what padding holds."""
    return str(one_of(name, value, BORDERS))


def resize_filter(name: str, value: Any) -> str:
    """Check a resize's interpolation, which may also be Pillow's or torchvision's constant. Return our name for it."""
    return str(one_of(name, _filter_name(value), RESIZE_FILTERS))


def warp_filter(name: str, value: Any) -> str:
    """Like `resize_filter`, for the few that a warp can have."""
    return str(one_of(name, _filter_name(value), INTERPOLATIONS))


def _filter_name(interpolation: Any) -> Any:
    value = getattr(interpolation, "value", interpolation)
    if isinstance(value, str):
        return value.lower().removesuffix("-exact")  # our "nearest" is PyTorch's "nearest-exact"
    return _PILLOW_FILTERS.get(value, interpolation)


def antialiasing(name: str, value: Any) -> bool:
    """Check a `flag`. torchvision's `antialias=None` counts as True, since it antialiases Pillow's images."""
    return value is None or flag(name, value)
