"""`make_grid`: tile a batch into one image, as torchvision's function of that name does."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import whole
from pixfeed.support.tensors import as_array, is_tensor

_NARROWEST_RANGE = 1e-5  # so that a flat image is not divided by zero


def _as_batch(images: NDArray[Any]) -> NDArray[Any]:
    """Return images of any rank from 2 up as (B, C, H, W), with grey repeated in three channels."""
    if images.ndim < 2 or not images.size:
        raise ValueError(f"make_grid takes (B, C, H, W) images, not shape {images.shape}")
    if images.ndim == 2:
        images = images[None]
    batch = images.reshape(-1, *images.shape[-3:])
    return batch.repeat(3, axis=1) if batch.shape[1] == 1 else batch


def _normalized(images: NDArray[Any], value_range: tuple[float, float] | None, scale_each: bool) -> NDArray[Any]:
    """Return a batch as floats from 0 to 1, by the range that is given or else by its own."""
    if images.dtype.kind != "f":
        images = images.astype(np.float32)
    axes = (1, 2, 3) if scale_each else None
    low, high = value_range or (images.min(axes, keepdims=True), images.max(axes, keepdims=True))
    span = np.maximum(np.subtract(high, low), _NARROWEST_RANGE)
    scaled: NDArray[Any] = (images.clip(low, high) - low) / span
    return scaled.astype(images.dtype)


def _tiled(images: NDArray[Any], nrow: int, padding: int, pad_value: float) -> NDArray[Any]:
    """Lay a batch out in rows of `nrow` images, with `padding` pixels between and round them."""
    count, channels, height, width = images.shape
    if count == 1:
        padding = 0
    columns = min(nrow, count)
    rows = math.ceil(count / columns)
    cell_height = height + padding
    cell_width = width + padding
    grid = np.full((channels, rows * cell_height + padding, columns * cell_width + padding), pad_value, images.dtype)
    for number, image in enumerate(images):
        row, column = divmod(number, columns)
        top = padding + row * cell_height
        left = padding + column * cell_width
        grid[:, top : top + height, left : left + width] = image
    return grid


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0,
) -> Any:
    """Tile a batch of images into one (C, height, width) image. NumPy in gives NumPy out, and torch gives torch.

    The arguments and the layout are torchvision's: grey becomes three channels, and a single image gets no border.

    Args:
        tensor: The images: (B, C, H, W), or a list of (C, H, W). (B, n, C, H, W) is taken as B * n images.
        nrow: The number of images in a row, 1 or more.
        padding: The pixels between the images and round them, 0 or more.
        normalize: Whether to scale the values to floats from 0 to 1.
        value_range: With `normalize`, the (low, high) values that become 0 and 1; those beyond are clipped. None means
            the least and the greatest that there are.
        scale_each: With `normalize` and no `value_range`, whether each image is scaled by its own least and greatest.
        pad_value: The padding's value, on the result's scale.

    >>> pf.make_grid(np.zeros((10, 3, 32, 32))).shape
    (3, 70, 274)
    """
    nrow = whole("nrow", nrow)
    padding = whole("padding", padding, least=0)
    if isinstance(tensor, list | tuple) and tensor:
        original = tensor[0]
        images = np.stack([as_array(image) for image in tensor])
    else:
        original = tensor
        images = as_array(tensor)

    images = _as_batch(images)
    if normalize:
        images = _normalized(images, value_range, scale_each)
    grid = _tiled(images, nrow, padding, pad_value)

    if not is_tensor(original):
        return grid
    keeps_type = original.is_floating_point() or not normalize
    return sys.modules["torch"].from_numpy(grid).to(original.device, original.dtype if keeps_type else None)
