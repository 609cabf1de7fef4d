"""How a batch's arrays are laid out, and where they get their memory."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.table import Plan


class BatchFormat(NamedTuple):
    """What the consumer of a batch has asked for, as far as whoever makes its arrays needs to know."""

    empty: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]] = np.empty  # gives memory on the host
    channels_first: bool = False
    ragged: str = "error"  # what becomes of images of different sizes: an "error", a "pad" or a "list"
    for_torch: bool = False  # then bfloat16 is made as int16, which torch can view
    maps_last: bool = False  # whether pose maps have their channels last
    pad_to: int | Fraction = 1  # padded sides are a multiple of this

    def at_scale(self, scale: int | Fraction) -> "BatchFormat":
        """The format for a field whose sides are this multiple of the image's, so that it is padded in proportion."""
        return self if self.pad_to == 1 else self._replace(pad_to=self.pad_to * scale)


def common_size(plan: Plan, rows: range, batch_format: BatchFormat) -> tuple[int, int, bool]:
    """The height and width of an array that holds these rows of a plan, and whether some of them are smaller."""
    if batch_format.ragged == "error" or (len(rows) == 1 and batch_format.pad_to == 1):
        return plan.height.item(rows.start), plan.width.item(rows.start), False
    heights = plan.height[rows.start : rows.stop]
    widths = plan.width[rows.start : rows.stop]
    height = _rounded_up(int(heights.max()), batch_format.pad_to)
    width = _rounded_up(int(widths.max()), batch_format.pad_to)
    return height, width, bool(heights.min() < height or widths.min() < width)


def _rounded_up(side: int, multiple: int | Fraction) -> int:
    return int(side + -side % multiple)


def image_shape(count: int, height: int, width: int, channels: int, batch_format: BatchFormat) -> tuple[int, ...]:
    """The shape of an array of so many images."""
    return (count, channels, height, width) if batch_format.channels_first else (count, height, width, channels)
