"""Compare the image sizes that annotations declare with the files' own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images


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
