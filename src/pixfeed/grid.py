"""Tile a batch into one image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def make_grid(images: NDArray[Any], nrow: int = 8, padding: int = 2, pad_value: float = 0) -> NDArray[Any]:
    """(B, C, H, W) images as one (C, height, width) image with `nrow` to a row, in torchvision's layout."""
    count, channels, height, width = images.shape
    columns = min(nrow, count)
    shape = channels, -(-count // columns) * (height + padding) + padding, columns * (width + padding) + padding
    grid = np.full(shape, pad_value, images.dtype)
    for number, image in enumerate(images):
        top, left = padding + number // columns * (height + padding), padding + number % columns * (width + padding)
        grid[:, top : top + height, left : left + width] = image
    return grid
