"""How a batch's arrays are laid out, and where they get their memory."""

from collections.abc import Callable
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


def common_size(plan: Plan, rows: range, batch_format: BatchFormat) -> tuple[int, int, bool]:
    """The height and width of an array that holds these rows of a plan, and whether some of them are smaller."""
    if batch_format.ragged == "error" or len(rows) == 1:
        return plan.height.item(rows.start), plan.width.item(rows.start), False
    heights = plan.height[rows.start : rows.stop]
    widths = plan.width[rows.start : rows.stop]
    height = int(heights.max())
    width = int(widths.max())
    return height, width, bool(heights.min() < height or widths.min() < width)


def image_shape(count: int, height: int, width: int, channels: int, batch_format: BatchFormat) -> tuple[int, ...]:
    """The shape of an array of so many images."""
    return (count, channels, height, width) if batch_format.channels_first else (count, height, width, channels)
