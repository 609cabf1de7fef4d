"""Take torch tensors where arrays are taken, without importing torch."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_tensor(value: Any) -> bool:
    """Tell whether a value is a torch tensor. Nothing can be one unless torch is imported already."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def picture_of_tensor(images: Any, channels_first: bool = False) -> tuple[int, ...]:
    """Describe a (..., H, W, C) or (..., C, H, W) tensor to kernels, by the values of a Picture's fields in order."""
    if channels_first:
        channel_stride, row_stride, pixel_stride = images.stride()[-3:]
        channels = images.shape[-3]
    else:
        row_stride, pixel_stride, channel_stride = images.stride()[-3:]
        channels = images.shape[-1]
    return images.data_ptr(), channels, row_stride, pixel_stride, channel_stride, False


def as_array(value: Any) -> NDArray[Any]:
    """Return as a NumPy array the values of an array, or of a tensor on any device. bfloat16 becomes float32."""
    if is_tensor(value):
        if str(value.dtype) == "torch.bfloat16":
            value = value.float()
        value = value.numpy(force=True)
    return np.asarray(value)
