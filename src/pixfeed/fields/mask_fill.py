"""Tell masks of class numbers from binary ones, so that padding never becomes foreground."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

IGNORE = 255  # the class that losses usually leave out
_MOST_GREYS = 16
_NEAR_WHITE = 240


def fill_for(masks: Iterable[NDArray[Any]]) -> int:
    """255 if any of the masks holds class numbers, and otherwise 0. It stops at the first that does."""
    greys: set[int] = set()
    for mask in masks:
        if mask.dtype.kind not in "iu":
            return 0
        values = _values_in(mask)
        if _is_soft(values):
            return 0
        greys |= values
        if 255 in greys and 1 in greys:
            break
        if any(1 < value < 255 // _MOST_GREYS for value in values):  # too dark to be a grey that stands for a class
            break
    is_binary = greys <= {0, 1} or greys <= {0, 65535} or _are_greys(greys)
    return 0 if is_binary else IGNORE


def _values_in(mask: NDArray[Any]) -> set[int]:
    flat = mask.ravel()
    changes = flat[1:][flat[1:] != flat[:-1]]  # a mask is mostly runs, so there are few of these to sort
    return {*flat[:1].tolist(), *np.unique(changes).tolist()}


def _is_soft(values: set[int]) -> bool:
    """Whether it is a 0/255 mask with blurred edges, as a matte or one that was saved as a JPEG is."""
    return max(values) == 255 and sum(_NEAR_WHITE <= value < 255 for value in values) >= 3


def _are_greys(values: set[int]) -> bool:
    """Whether they are spread evenly from black to white, as 0/255 and 0/128/255 are. Then 255 is a class."""
    levels = sorted(values | {0})
    if levels[-1] != 255 or len(levels) > _MOST_GREYS:
        return False
    return bool(np.allclose(levels, np.linspace(0, 255, len(levels)), atol=1))
