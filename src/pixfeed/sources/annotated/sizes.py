"""Compare the image sizes that annotations declare with the files' own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images


def check_sizes(declared: NDArray[Any], images: Images, where: str) -> None:
    """`declared` is (height, width), or zeros. Annotations that were made for another size would not fit."""
    actual = np.stack([images.height, images.width], axis=1)
    if (differs := ((declared != actual) & (declared > 0)).any(axis=1)).any():
        row = int(differs.argmax())
        (height, width), said = actual[row].tolist(), declared[row].tolist()
        turned = ". If an EXIF tag turns it, set exif= as it was when it was labelled" * (said == [width, height])
        raise BadSample(row, f"the image is {height} x {width}, but {where} says {said[0]:g} x {said[1]:g}{turned}")
