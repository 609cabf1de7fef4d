"""Check a primitive's arguments against the rows that it is for. Each error names the sample at fault."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import LARGEST, Images, Warp, Window

MOST_PIXELS = 1 << 30  # that a step may make of one image
_LARGEST_ELEMENT = 1e15  # of a warp's matrix
_SMALLEST_DETERMINANT = 1e-30

Rows: TypeAlias = slice | NDArray[np.int64]


def reaches_outside(top: Any, left: Any, height: Any, width: Any, image_height: Any, image_width: Any) -> Any:
    """Whether a window does. The arguments are whole numbers, or arrays of them."""
    below = image_height - top - height
    right = image_width - left - width
    return (below | right | top | left) < 0  # a negative one leaves its sign bit


def check_inside(window: Window, images: Images, rows: Rows) -> None:
    """Raise BadSample if the window reaches outside one of these rows' images."""
    outside = reaches_outside(
        window.top, window.left, window.height, window.width, images.height[rows], images.width[rows]
    )
    if np.count_nonzero(outside):
        row = int(np.arange(len(images.height))[rows][outside.argmax()])
        raise images.error("its window reaches outside the image, but has no border", row)


def check_sizes(images: Images) -> None:
    """Raise BadSample if an image has become empty or huge."""
    empty = np.minimum(images.height, images.width) < 1
    wrong = empty | (images.width * images.height.astype(float) > MOST_PIXELS)
    if np.count_nonzero(wrong):
        row = int(wrong.argmax())
        problem = "which is empty" if empty[row] else f"over the limit of {MOST_PIXELS:,} pixels"
        raise images.error(f"the image would become {images.height[row]} x {images.width[row]}, {problem}", row)


def check_fill(fill: tuple[float, ...], images: Images) -> None:
    """Raise BadSample if the images' type cannot hold the fill."""
    largest = LARGEST.get(images.dtype)
    if largest and not all(0 <= value <= largest and value == int(value) for value in fill):
        raise images.error(f"the image is {images.dtype}, so the fill must be whole numbers from 0 to {largest}")


def checked_matrices(warp: Warp, images: Images, rows: Rows) -> NDArray[np.float64]:
    """A copy of the warp's matrix for each of these rows. Each must be finite and have an inverse."""
    row_numbers = np.arange(len(images.height))[rows]
    matrices = np.array(np.broadcast_to(warp.matrix, (len(row_numbers), 3, 3)), np.float64, order="C")
    with np.errstate(all="ignore"):
        is_finite = abs(matrices).max(axis=(1, 2), initial=0) < _LARGEST_ELEMENT
        usable = is_finite & (abs(np.linalg.det(matrices)) > _SMALLEST_DETERMINANT)
    if not usable.all():
        raise images.error("its warp is singular, or not finite", int(row_numbers[usable.argmin()]))
    return matrices


def per_channel(values: tuple[float, ...], images: Images) -> tuple[float, ...]:
    """A value for each channel, from that many values or from one."""
    channels = images.channels
    if len(values) not in (1, channels):
        unit = "channel" if channels == 1 else "channels"
        raise images.error(f"it has {len(values)} values for an image with {channels} {unit}")
    return tuple(values) * (channels // len(values))
