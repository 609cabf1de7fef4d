"""Images that are already in memory."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.columns import Column
from pixfeed.sources.base import Source, label_column
from pixfeed.stored import InArrays, InStack, checked_pixels, is_dense
from pixfeed.targets.rules import GEOMETRY

_COPIED_PER_JOB = 16 << 20


def _column(name: str, values: Any) -> Column:
    if name in ("index", *GEOMETRY):
        raise ValueError(f"pixfeed makes the field {name!r} itself; give this one another name")
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"the field {name!r} must be an array or a list, with a value for each image")
    is_array = hasattr(values, "__array__") or all(isinstance(value, Number) for value in values)
    return np.asarray(values) if is_array and getattr(values, "dtype", None) != np.dtype(object) else list(values)


class Arrays(Source):
    """One (N, H, W, C) array, or a list of (H, W, C) images of any sizes, in uint8, uint16 or float32.

    The channel axis may be missing for grey images. Nothing is copied, so memory-mapped arrays stay on disk.
    Each further field has one value per image, such as its `mask` or `boxes`.
    """

    in_memory = True
    origin = ""  # a file, for messages

    def __init__(self, image: Any, label: Any = None, **fields: Any) -> None:
        self._images: NDArray[Any] | list[NDArray[Any]]
        if hasattr(image, "__array__") and getattr(image, "dtype", None) != np.dtype(object):
            self._images = checked_pixels("image", image, "NHWC")
        else:
            self._images = [checked_pixels(f"image[{i}]", one, "HWC") for i, one in enumerate(image)]
            kinds = [f"{one.shape[2]} channels of {one.dtype.name}" for one in self._images]
            if not kinds:
                raise ValueError("Arrays needs at least one image")
            for i, kind in enumerate(kinds):
                if kind != kinds[0]:
                    raise ValueError(f"image[0] has {kinds[0]}, but image[{i}] has {kind}; they must agree")
        # Images that kernels cannot read in place are copied when they are located.
        arrays = self._images if isinstance(self._images, list) else [self._images[:1]]
        copied = max((array.nbytes for array in arrays if not is_dense(array)), default=1)
        self.samples_per_job = min(_COPIED_PER_JOB // copied + 1, 4096)
        labels, classes = label_column(label)
        super().__init__(len(self._images), labels | {name: _column(name, v) for name, v in fields.items()}, classes)

    def locate(self, indices: NDArray[np.int64]) -> InStack | InArrays:
        if isinstance(self._images, np.ndarray) and is_dense(self._images):
            return InStack(self._images, indices)
        return InArrays([self._images[i] for i in indices.tolist()])

    def name(self, index: int) -> str:
        return f"{self.origin}image[{index}]"
