"""What is shared by the primitives that change values and leave pixels in their places, as colour changes do."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.plan.conventions import Conventions
from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, OperationType, PerRow, Primitive
from pixfeed.plan.operations.formats import LARGEST

WHOLE_IMAGE = 1 << 40  # a margin that takes in any image


class Binding(NamedTuple):
    """An operation with its arguments for some rows.

    Args:
        operation: Its entry in the table.
        parameters: A value for each of the entry's parameters, by name: one number, or one for each row.
        where: Whether it applies, for all rows or for each.
        mode: A position in the entry's modes, for all rows or for each.
        margin: How many pixels it reads beyond each output pixel, as (above and below, left and right). One that needs
            statistics has `WHOLE_IMAGE` for both.
        data: Numbers of which there may be any amount, such as a table or weights. The first axis has a length of 1
            if all rows share them, and otherwise an item for each row. The plan keeps the array, without copying it.
        fill: A value for all channels or one for each, which the kernels find in the plan's constants.
        needs_unit_range: Whether it takes floats to go from 0 to 1. A source's floats on another scale are refused.
        keeps_one_channel: Whether its output is only the first channel.
        mask_fill: If it is not None, masks take the operation too, with this as their `fill`.
    """

    operation: OperationType
    parameters: dict[str, Amount]
    where: Choice = True
    mode: PerRow = 0
    margin: tuple[Any, Any] = (0, 0)
    data: NDArray[np.float32] | None = None
    fill: tuple[float, ...] | None = None
    needs_unit_range: bool = False
    keeps_one_channel: bool = False
    mask_fill: float | None = None


class ValuePrimitive(Primitive):
    """A primitive that changes values and leaves pixels in their places, so that targets are untouched by it."""

    def bind(self, images: Images) -> Binding:
        """Check the arguments against these rows, and give the operation that does the work."""
        raise NotImplementedError


def seen_under(conventions: Conventions | None, images: Images) -> Images:
    """The images as a step with these conventions takes them."""
    if conventions and conventions.unit_floats and images.dtype not in LARGEST:
        return replace(images, white=1)
    return images


def clipping_range(images: Images, clips_floats: bool) -> dict[str, Amount]:
    """The parameters `low` and `high`, to which a kernel clips its output. Integers are always clipped."""
    if clips_floats or images.dtype in LARGEST:
        return {"low": 0, "high": images.full_brightness()}
    return {"low": -np.inf, "high": np.inf}


def check_kind(primitive: str, kind: PerRow, names: tuple[str, ...]) -> None:
    """Raise ValueError unless every row's kind is a position in `names`."""
    if np.min(kind) < 0 or np.max(kind) >= len(names):
        raise ValueError(f"a {primitive}'s kind must be the number of one of {', '.join(names)}, not {kind!r}")


def finite_floats(name: str, values: ArrayLike) -> NDArray[np.float32]:
    """A float32 copy of an argument, so that later changes to the caller's array cannot reach a plan."""
    try:
        with np.errstate(over="ignore"):
            floats = np.array(values, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers, not {values!r}") from error
    is_finite = np.isfinite(floats)
    if not is_finite.all():
        raise ValueError(f"{name} must be finite as float32, not {floats[~is_finite][0]}")
    return floats


def with_row_axis(name: str, values: NDArray[np.float32], axes: int, images: Images) -> NDArray[np.float32]:
    """Give `values` a first axis for the rows, if it has only the `axes` that one row's values have.

    That axis has a length of 1 if the rows share their values. Otherwise it must have an item for each row.
    """
    if values.ndim <= axes:
        return values.reshape((1,) * (axes + 1 - values.ndim) + values.shape)
    if len(values) not in (1, len(images.samples)):
        raise ValueError(f"{name} must be for one row or for all {len(images.samples)}, not for {len(values)}")
    return values
