"""Take torch tensors where arrays are taken, without importing torch."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def picture_of_tensor(images: Any, channels_first: bool = False) -> tuple[int, ...]:
    """The fields of a Picture, for a (..., H, W, C) or (..., C, H, W) tensor."""
    row, pixel, channel = (-2, -1, -3) if channels_first else (-3, -2, -1)
    strides = images.stride()
    return images.data_ptr(), images.shape[channel], strides[row], strides[pixel], strides[channel], False


def as_array(value: Any) -> NDArray[Any]:
    """The values of an array, or of a tensor on any device. bfloat16 becomes float32."""
    if is_tensor(value):
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)
    return np.asarray(value)
