"""Check arguments where they are given, so that a mistake shows at once and not in the middle of a pass.

Each function takes an argument's name and value, and returns the value as a plain Python object. Each error names the
argument, the value and what would do.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """Check that a value is an integer from `least` to `most` inclusive. True and False are not."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):  # int is far quicker to ask than Integral
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)


def real(name: str, value: Any) -> float:
    """Check that a value is a finite number. True and False are not."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    """Check that a value is a finite number above 0."""
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Check that a value is True or False, and not merely something that counts as one."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Check that a value is among the `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def several(name: str, value: Any, lengths: Collection[int] = ()) -> tuple[Any, ...]:
    """Return a lone value, or a list, tuple, array or tensor of values, as a tuple.

    Its length must be one of `lengths`; or, if none are given, anything but 0.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    values = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not values or (lengths and len(values) not in lengths):
        allowed = " or ".join(map(str, lengths)) if lengths else "one or more"
        raise ValueError(f"{name} must have {allowed} values, not {value!r}")
    return values


def reals(name: str, value: Any, lengths: Collection[int] = ()) -> tuple[float, ...]:
    """Return `several` values, each of which must be a finite number."""
    return tuple(real(name, number) for number in several(name, value, lengths))


def seed_bits(seed: Any) -> int:
    """Check that a seed fits in 64 bits, signed or not. Return those bits as a signed number, as kernels take them."""
    number = whole("seed", seed, least=-(2**63), most=2**64 - 1)
    return number - 2**64 if number >= 2**63 else number
