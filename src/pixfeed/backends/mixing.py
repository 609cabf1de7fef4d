"""Mix each image of a finished batch with the one before it, in place, on whichever device holds the batch."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.blend import RUN, blend
from pixfeed.backends.cuda import mixing as on_gpu
from pixfeed.backends.cuda.device import Device
from pixfeed.errors import BadSample
from pixfeed.support.phases import Task, pieces_of
from pixfeed.support.tensors import is_tensor

_BYTES_PER_TASK = 16 << 20
_BYTES_AT_ONCE = 1 << 18


def blending_tasks(images: Any, share: float, device: Device | None) -> list[Task]:
    """Each image keeps `share` of itself."""
    if device and is_tensor(images):
        return [partial(on_gpu.mix, device, images, share)]
    pieces = pieces_of(images[0].size, images.nbytes // _BYTES_PER_TASK + 1)
    return [partial(_blend, images, share, first, end) for first, end in pieces]


def pasting_task(images: Any, window: tuple[slice, ...], device: Device | None) -> Task:
    """Each image gets `window` of the one before it. The window's first slice is along the batch."""
    if device and is_tensor(images):
        return partial(on_gpu.paste, device, images, window)
    return partial(_paste, images, window)


def _blend(images: NDArray[Any], share: float, first: int, end: int) -> list[BadSample]:
    blend(images, len(images), images[0].size, first, end, np.array(share), np.empty(2 * RUN, np.float32))
    return []


def _paste(images: NDArray[Any], window: tuple[slice, ...]) -> list[BadSample]:
    patches = images[window]
    last = patches[-1].copy()
    at_once = max(_BYTES_AT_ONCE // max(last.nbytes, 1), 1)  # NumPy copies aside whatever overlaps
    for end in range(len(patches), 1, -at_once):
        first = max(end - at_once, 1)
        patches[first:end] = patches[first - 1 : end - 1]
    patches[0] = last
    return []
