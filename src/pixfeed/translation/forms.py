"""The form in which torchvision would have had an image: a PIL image, a plain tensor or a `tv_tensors.Image`.

Its transforms treat each form a little differently, so a translation must know which one it stands in for.
"""

from typing import Any

from PIL import Image

from pixfeed.fields.typed import tv_tensor_type
from pixfeed.support.tensors import is_tensor

FORMS = ("pil", "tensor", "tv_image")


def form_of(image: Any) -> str | None:
    """Return which of FORMS an image is in, or None for an array or a file, which torchvision does not take."""
    if isinstance(image, Image.Image):
        return "pil"
    if is_tensor(image):
        return "tv_image" if tv_tensor_type(image) else "tensor"
    return None
