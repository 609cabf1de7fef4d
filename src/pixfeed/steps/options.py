"""Arguments that several steps share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from pixfeed.plan.primitives import BORDERS, INTERPOLATIONS
from pixfeed.support.arguments import flag, one_of, real, reals, several, whole

Size: TypeAlias = int | Sequence[int]
Fill: TypeAlias = float | Sequence[float]
Range: TypeAlias = float | Sequence[float]

_PILLOWS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def probability(name: str, value: Any) -> float:
    if not 0 <= real(name, value) <= 1:
        raise ValueError(f"{name} must be a probability or a share, from 0 to 1, not {value}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    if real(name, value) < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return float(value)


def low_and_high(name: str, value: Any, above: float = float("-inf")) -> tuple[float, float]:
    low, high = reals(name, value, (2,))
    if not above < low <= high:
        bound = f"{above} < " * (above > float("-inf"))
        raise ValueError(f"{name} must be (low, high) with {bound}low <= high, not {value}")
    return low, high


def spread(name: str, value: Range) -> tuple[float, float]:
    """(low, high), from those or from how far it goes to either side of 0."""
    values = reals(name, value, (1, 2))
    if len(values) == 1 and values[0] < 0:
        raise ValueError(f"{name} must be (low, high), or one number of 0 or more, not {value}")
    return low_and_high(name, values if len(values) == 2 else (-values[0], values[0]))


def height_and_width(size: Size) -> tuple[int, int]:
    sides = [whole("size", side) for side in several("size", size, (1, 2))]
    return sides[0], sides[-1]


def four_sides(padding: Size, least: int = 0) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, from one number, from (left and right, top and bottom), or from all four."""
    sides = [whole("padding", side, least) for side in several("padding", padding, (1, 2, 4))]
    left, top, right, bottom = (sides * 4)[:4]
    return left, top, right, bottom


def fill_values(fill: Fill) -> tuple[float, ...]:
    return reals("fill", fill)


def check_fill(fill: Fill | None) -> dict[str, Any]:
    values = fill_values(0 if fill is None else fill)
    return {"fill": values if len(values) > 1 else values[0]}


def check_border(fill: Fill, padding_mode: str) -> dict[str, Any]:
    one_of("padding_mode", padding_mode, BORDERS)
    return check_fill(fill)


def check_filter(interpolation: Any, antialias: bool | None) -> dict[str, Any]:
    """Also takes Pillow's and torchvision's names, and its `antialias=None`, which antialiases Pillow images."""
    name = getattr(interpolation, "value", interpolation)
    name = name.lower().removesuffix("-exact") if isinstance(name, str) else _PILLOWS.get(name, interpolation)
    return {
        "interpolation": one_of("interpolation", name, INTERPOLATIONS),
        "antialias": antialias is None or flag("antialias", antialias),
    }
