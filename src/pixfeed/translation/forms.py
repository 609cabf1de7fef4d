"""The form in which torchvision would have had an image. Its transforms do different things to each."""

from typing import Any

from PIL import Image

from pixfeed.fields.typed import tv_tensor_type
from pixfeed.support.tensors import is_tensor

FORMS = ("pil", "tensor", "tv_image")  # the last is a tv_tensors.Image


def form_of(image: Any) -> str | None:
    """None for arrays and files, which its transforms do not take."""
    if isinstance(image, Image.Image):
        return "pil"
    if is_tensor(image):
        return "tv_image" if tv_tensor_type(image) else "tensor"
    return None
