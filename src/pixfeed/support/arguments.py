"""Check arguments where they are given. Each error names the argument, the value and what would do."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):  # the first is far quicker to ask
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)


def real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def several(name: str, value: Any, lengths: Collection[int] = ()) -> tuple[Any, ...]:
    """A number, or a sequence, array or tensor of them, as a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    values = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not values or (lengths and len(values) not in lengths):
        raise ValueError(f"{name} must have {' or '.join(map(str, lengths)) or 'one or more'} values, not {value!r}")
    return values


def reals(name: str, value: Any, lengths: Collection[int] = ()) -> tuple[float, ...]:
    return tuple(real(name, number) for number in several(name, value, lengths))


def seed_bits(seed: Any) -> int:
    """Any 64-bit seed, signed or not, as a signed one."""
    return (whole("seed", seed, -(2**63), 2**64 - 1) + 2**63) % 2**64 - 2**63
