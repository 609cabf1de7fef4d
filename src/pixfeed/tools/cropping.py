"""Random crops of arrays of any rank."""

import functools
import math
import os
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from pixfeed.backends.cpu.gather import gather_crops
from pixfeed.steps.randomness import next_seed
from pixfeed.support.arguments import seed_bits, several, whole
from pixfeed.support.tensors import is_tensor
from pixfeed.support.threads import ThreadPool
from pixfeed.system.machine import usable_cores

Array = TypeVar("Array")

_THREADS = min(usable_cores(), 4)  # more would only queue for memory
_BYTES_PER_THREAD, _BYTES_PER_INSTANCE = 3 << 20, 100  # the work worth a thread; and a draw, as bytes copied


@functools.lru_cache(1)
def _pool(process: int) -> ThreadPool:
    """By process, since a forked child has no threads."""
    return ThreadPool(_THREADS - 1, "random-crop")


def _check_fit(shape: tuple[int, ...], sizes: list[int]) -> None:
    if not 0 < len(sizes) < len(shape) or any(
        size > length for size, length in zip(sizes[::-1], shape[::-1], strict=False)
    ):
        rule = "the crop must fit the last axes, and leave at least one axis before them"
        raise ValueError(f"cannot crop {tuple(sizes)} from an array of shape {shape}: {rule}")


def crop_on_device(x: Any, sizes: list[int], seed: int) -> Any:
    """The offsets are drawn on the host, by cropping one place out of all those at which a crop could start."""
    _check_fit(tuple(x.shape), sizes)
    torch, leading = sys.modules["torch"], x.ndim - len(sizes)
    windows = x.view({2: torch.int16, 4: torch.int32}.get(x.element_size(), x.dtype))  # not every type can be indexed
    for axis, size in enumerate(sizes, leading):
        windows = windows.unfold(axis, size, 1)
    starts = tuple(windows.shape[: x.ndim])
    places = [
        _crop(np.broadcast_to(numbers, starts), [1] * len(sizes), seed) for numbers in np.indices(starts, sparse=True)
    ]
    indices = torch.from_numpy(np.stack(places).reshape(x.ndim, *x.shape[:leading])).to(x.device)
    return windows[tuple(indices)].view(x.dtype)


def _crop(x: Any, sizes: list[int], seed: int) -> Any:
    _check_fit(x.shape, sizes)
    if x.dtype.hasobject:
        raise TypeError("random_crop takes arrays of numbers, not of Python objects")
    out = np.empty((*x.shape[: -len(sizes)], *sizes), x.dtype)
    leading, instances = x.ndim - len(sizes), math.prod(x.shape[1 : -len(sizes)])

    def gather(first: int, end: int) -> None:
        part, target = x[first:end], out[first:end]
        axes = np.array([part.shape, target.shape, x.strides, x.shape], np.int64)
        gather_crops(target, part, axes, x.ndim, leading, x.itemsize, seed, first * instances)

    if out.size:
        work = out.nbytes + _BYTES_PER_INSTANCE * len(x) * instances
        parts = min(work // _BYTES_PER_THREAD + 1, len(x), _THREADS)
        cuts = [len(x) * number // parts for number in range(parts + 1)]
        others = [_pool(os.getpid()).submit(functools.partial(gather, *part)) for part in pairwise(cuts[1:])]
        gather(0, cuts[1])
        for other in others:
            other.result()
    return out


def random_crop(x: Array, shape: int | Sequence[int], seed: int = 0) -> tuple[Array, int]:
    """Crop the last `len(shape)` axes, at uniform offsets of its own for every instance of the axes before them.

    Returns a new array, or for a tensor one on its device, and the seed for the next call. Only the cropped
    elements are read, so `x` may be memory-mapped. No gradient flows through it.

    On a batch of images, include the channels: `(h, w)` would make each channel an instance, cropped at its own place.

    >>> out, seed = pf.random_crop(np.zeros((8, 3, 40, 40)), (3, 32, 32), seed=42)
    >>> out.shape
    (8, 3, 32, 32)
    """
    sizes, seed = [whole("shape", size, most=2**62) for size in several("shape", shape)], seed_bits(seed)
    given: Any = x
    if not is_tensor(given):
        return _crop(np.asarray(given), sizes, seed), next_seed(seed)
    if given.device.type != "cpu":
        return crop_on_device(given.detach(), sizes, seed), next_seed(seed)
    torch = sys.modules["torch"]
    # As integers of the same size, since NumPy has no bfloat16 or float8.
    like = {1: torch.uint8, 2: torch.int16}.get(given.element_size(), given.dtype)
    out = _crop(given.detach().view(like).numpy(force=True), sizes, seed)
    return torch.from_numpy(out).view(given.dtype), next_seed(seed)
