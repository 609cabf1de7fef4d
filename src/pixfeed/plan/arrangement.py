"""What a step that joins images decides: where each lies on their canvas."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Arrangement(NamedTuple):
    """Canvases, each with the same number of images on it. Those are painted in order, at their own scale."""

    height: NDArray[np.int64]  # of each canvas
    width: NDArray[np.int64]
    top: NDArray[np.int64]  # (canvases, images): where each image's corner is. What is off the canvas is lost
    left: NDArray[np.int64]
    fill: tuple[float, ...] = (0,)  # for what no image covers: one value, or one for each channel
    opacity: float | NDArray[np.float64] = 1.0  # for all, or (canvases, images)
    # If only some objects are taken of each image but the first, with the pixels inside their outlines: for each of
    # those images' boxes in turn, whether it is one. The images must then cover their canvas exactly.
    cut_out: NDArray[np.bool_] | None = None
