"""Tile a batch into one image."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import whole
from pixfeed.support.tensors import as_array, is_tensor


def _normalized(images: NDArray[Any], value_range: tuple[float, float] | None, each: bool) -> NDArray[Any]:
    images = images if images.dtype.kind == "f" else images.astype(np.float32)
    axes = (1, 2, 3) if each else None
    low, high = value_range or (images.min(axes, keepdims=True), images.max(axes, keepdims=True))
    scaled: NDArray[Any] = (images.clip(low, high) - low) / np.maximum(np.subtract(high, low), 1e-5)
    return scaled.astype(images.dtype)


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0,
) -> Any:
    """(B, C, H, W) images, or a list of (C, H, W), as one (C, height, width) image with `nrow` to a row.

    The arguments and the layout are torchvision's: grey becomes three channels, and a single image gets no border.
    (B, n, C, H, W) is taken as B * n images. NumPy in gives NumPy out, and torch gives torch.

    >>> pf.make_grid(np.zeros((10, 3, 32, 32))).shape
    (3, 70, 274)
    """
    nrow, padding = whole("nrow", nrow), whole("padding", padding, 0)
    first = tensor[0] if isinstance(tensor, list | tuple) and tensor else tensor
    images = as_array(tensor) if first is tensor else np.stack([as_array(image) for image in tensor])
    if images.ndim < 2 or not images.size:
        raise ValueError(f"make_grid takes (B, C, H, W) images, not shape {images.shape}")
    images = images.reshape(-1, *(1, *images.shape)[-3:])
    images = images.repeat(3, axis=1) if images.shape[1] == 1 else images
    images = _normalized(images, value_range, scale_each) if normalize else images
    count, channels, height, width = images.shape
    columns, padding = min(nrow, count), padding * (count > 1)
    shape = channels, -(-count // columns) * (height + padding) + padding, columns * (width + padding) + padding
    grid = np.full(shape, pad_value, images.dtype)
    for number, image in enumerate(images):
        top, left = padding + number // columns * (height + padding), padding + number % columns * (width + padding)
        grid[:, top : top + height, left : left + width] = image
    if is_tensor(first):
        keeps_type = first.is_floating_point() or not normalize
        return sys.modules["torch"].from_numpy(grid).to(first.device, first.dtype if keeps_type else None)
    return grid
