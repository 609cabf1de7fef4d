"""The forms in which other libraries keep an image, and the way from (H, W, C) pixels to each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.fields.typed import tv_tensor_type
from pixfeed.support.tensors import is_tensor

# A PIL image; a (C, H, W) tensor, plain or a `tv_tensors.Image`; an (H, W, C) array; and a (C, H, W) array.
FORMS = ("pil", "tensor", "tv_image", "array", "planes")

_MOST_PIL_CHANNELS = 4


def form_of(image: Any) -> str | None:
    """Return which of the FORMS an image is in, or None for anything else, such as a file."""
    if isinstance(image, Image.Image):
        return "pil"
    if is_tensor(image):
        return "tv_image" if tv_tensor_type(image) else "tensor"
    return "array" if isinstance(image, np.ndarray) else None


def fits_pil(pixels: NDArray[Any]) -> bool:
    """Tell whether Pillow has a mode for these (H, W, C) pixels."""
    channels = pixels.shape[2]
    return channels == 1 or (pixels.dtype == np.uint8 and channels <= _MOST_PIL_CHANNELS)


def in_form(pixels: NDArray[Any], form: str) -> Any:
    """Return (H, W, C) pixels in one of the FORMS. The result may share their memory."""
    if form == "array":
        return pixels
    if form == "pil":
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 0))
    if form == "planes":
        return planes

    import torch

    tensor = torch.from_numpy(planes)
    if form == "tensor":
        return tensor

    from torchvision import tv_tensors

    return tv_tensors.Image(tensor)


def with_axes_of(given: Any, pixels: NDArray[Any]) -> NDArray[Any]:
    """Return (H, W, C) pixels without their last axis, if they are grey and the `given` image had none."""
    return pixels[..., 0] if getattr(given, "ndim", 0) == 2 and pixels.shape[2:] == (1,) else pixels
