"""`random_crop`: random crops of arrays and tensors of any rank, outside any loader."""

import functools
import math
import os
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.gather import gather_crops
from pixfeed.steps.randomness import next_seed
from pixfeed.support.arguments import seed_bits, several, whole
from pixfeed.support.tensors import is_tensor
from pixfeed.support.threads import ThreadPool
from pixfeed.system.machine import usable_cores

Array = TypeVar("Array")

_THREADS = min(usable_cores(), 4)  # more would only queue for memory
_BYTES_PER_THREAD = 3 << 20  # the copying that is worth another thread
_BYTES_PER_INSTANCE = 100  # the copying that takes as long as drawing one instance's offsets


@functools.lru_cache(1)
def _pool(process_id: int) -> ThreadPool:
    """Return the threads that help the calling one. They are kept by process, since a forked child has none."""
    return ThreadPool(_THREADS - 1, "random-crop")


def _check_fit(shape: tuple[int, ...], sizes: list[int]) -> None:
    """Raise an error unless a crop of `sizes` can be taken from the last axes of an array of `shape`."""
    if 0 < len(sizes) < len(shape):
        lengths = shape[-len(sizes) :]
        if all(size <= length for size, length in zip(sizes, lengths, strict=True)):
            return
    rule = "the crop must fit the last axes, and leave at least one axis before them"
    raise ValueError(f"cannot crop {tuple(sizes)} from an array of shape {shape}: {rule}")


def _crop_array(x: NDArray[Any], sizes: list[int], seed: int) -> Any:
    """Crop a NumPy array. A large one is shared among threads along its first axis, which changes no draw."""
    _check_fit(x.shape, sizes)
    if x.dtype.hasobject:
        raise TypeError("random_crop takes arrays of numbers, not of Python objects")
    leading_axes = x.ndim - len(sizes)
    out = np.empty((*x.shape[:leading_axes], *sizes), x.dtype)
    if not out.size:
        return out
    instances_per_item = math.prod(x.shape[1:leading_axes])

    def crop_items(first: int, end: int) -> None:
        source = x[first:end]
        target = out[first:end]
        axes = np.array([source.shape, target.shape, x.strides, x.shape], np.int64)  # the last row is only scratch
        gather_crops(target, source, axes, x.ndim, leading_axes, x.itemsize, seed, first * instances_per_item)

    cost = out.nbytes + _BYTES_PER_INSTANCE * len(x) * instances_per_item
    parts = min(cost // _BYTES_PER_THREAD + 1, len(x), _THREADS)
    cuts = [len(x) * number // parts for number in range(parts + 1)]
    futures = []
    for first, end in pairwise(cuts[1:]):
        futures.append(_pool(os.getpid()).submit(functools.partial(crop_items, first, end)))
    crop_items(0, cuts[1])
    for future in futures:
        future.result()
    return out


def _crop_cpu_tensor(x: Any, sizes: list[int], seed: int) -> Any:
    """Crop a tensor through a NumPy view of it."""
    torch = sys.modules["torch"]
    # Narrow types go as integers of the same size, since NumPy has no bfloat16 or float8.
    stand_in_type = {1: torch.uint8, 2: torch.int16}.get(x.element_size(), x.dtype)
    out = _crop_array(x.view(stand_in_type).numpy(force=True), sizes, seed)
    return torch.from_numpy(out).view(x.dtype)


def crop_on_device(x: Any, sizes: list[int], seed: int) -> Any:
    """Crop a tensor where it is, with torch's own indexing, at the offsets that an array would get."""
    _check_fit(tuple(x.shape), sizes)
    torch = sys.modules["torch"]
    leading_axes = x.ndim - len(sizes)

    # A view of every possible crop: its first axes say which instance and where it starts, and the rest are the crop's.
    stand_in_type = {2: torch.int16, 4: torch.int32}.get(x.element_size(), x.dtype)  # not every type can be indexed
    windows = x.view(stand_in_type)
    for axis, size in enumerate(sizes, leading_axes):
        windows = windows.unfold(axis, size, 1)

    # The offsets are drawn on the host, by cropping a single element out of the coordinates of all those starts.
    starts_shape = tuple(windows.shape[: x.ndim])
    single_element = [1] * len(sizes)
    chosen = []
    for coordinates in np.indices(starts_shape, sparse=True):
        chosen.append(_crop_array(np.broadcast_to(coordinates, starts_shape), single_element, seed))
    indices = np.stack(chosen).reshape(x.ndim, *x.shape[:leading_axes])
    return windows[tuple(torch.from_numpy(indices).to(x.device))].view(x.dtype)


def random_crop(x: Array, shape: int | Sequence[int], seed: int = 0) -> tuple[Array, int]:
    """Crop the last `len(shape)` axes, at uniform offsets of its own for every instance of the axes before them.

    Returns a new array, or for a tensor one on its device, and the seed for the next call. Only the cropped
    elements are read, so `x` may be memory-mapped. No gradient flows through it.

    Args:
        x: An array, or a tensor on any device, of any numeric type and strides. It needs more axes than `shape` has.
        shape: The crop's length along each of the last axes, from 1 to that axis's own. On a batch of images, include
            the channels: `(h, w)` would make each channel an instance, cropped at its own place.
        seed: Any 64-bit integer. The same seed and shapes give the same offsets.

    >>> out, seed = pf.random_crop(np.zeros((8, 3, 40, 40)), (3, 32, 32), seed=42)
    >>> out.shape
    (8, 3, 32, 32)
    """
    sizes = [whole("shape", size, most=2**62) for size in several("shape", shape)]
    seed = seed_bits(seed)
    if not is_tensor(x):
        return _crop_array(np.asarray(x), sizes, seed), next_seed(seed)
    tensor: Any = x
    crop = _crop_cpu_tensor if tensor.device.type == "cpu" else crop_on_device
    return crop(tensor.detach(), sizes, seed), next_seed(seed)
