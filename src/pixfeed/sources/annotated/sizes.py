"""Fit annotations to the sizes of their images, which are known only once the headers have been read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Ragged


def widths_and_heights(images: Images) -> NDArray[np.int64]:
    """Each image's size, in the order of a point's x and y."""
    return np.stack([images.width, images.height], axis=1)


def scale_boxes(boxes: Ragged, images: Images) -> None:
    """Turn each image's boxes from shares of its size into pixels, in place."""
    boxes.values[...] *= np.tile(widths_and_heights(images)[boxes.owners], 2)


def check_sizes(declared_sizes: NDArray[Any], images: Images, declared_by: str) -> None:
    """Raise BadSample for an image of another size than was declared, since its annotations would not fit it.

    `declared_sizes` has a height and a width for each row, or zeros where they are unknown. `declared_by` names the
    file that they are from.
    """
    actual_sizes = np.stack([images.height, images.width], axis=1)
    differs = ((declared_sizes != actual_sizes) & (declared_sizes > 0)).any(axis=1)
    if not differs.any():
        return
    row = int(differs.argmax())
    height, width = actual_sizes[row].tolist()
    declared_height, declared_width = declared_sizes[row].tolist()
    cause = f"the image is {height} x {width}, but {declared_by} says {declared_height:g} x {declared_width:g}"
    if declared_height == width and declared_width == height:
        cause += ". If an EXIF tag turns it, set exif= as it was when it was labelled"
    raise BadSample(row, cause)
