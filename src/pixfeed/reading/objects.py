"""Images as users' code hands them over."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.errors import RowError
from pixfeed.reading import pillow
from pixfeed.stored import InArrays, InBytes, Stored, checked_pixels, encoded_path, in_files
from pixfeed.tensors import as_array, is_tensor

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Plain: TypeAlias = NDArray[Any] | str | bytes


def plain_image(image: Any) -> Plain:
    """(H, W, C) pixels, a path, or a file's bytes. A tensor is (C, H, W), and a dict is Hugging Face's form."""
    if type(image) is np.ndarray:
        return checked_pixels("the image", image, "HWC")
    if isinstance(image, Mapping) and (image.get("bytes") or image.get("path")):
        image = image.get("bytes") or image["path"]
    if isinstance(image, str | os.PathLike):
        return os.fspath(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Image.Image):
        return pillow.to_rgb(image)
    if is_tensor(image):
        image = np.moveaxis(as_array(image), 0, -1) if image.ndim == 3 else as_array(image)
    return checked_pixels("the image", image, "HWC")


def _pixels(row: int, image: Plain, exif: bool) -> NDArray[Any]:
    if isinstance(image, np.ndarray):
        return image
    path, data = (encoded_path(image), b"") if isinstance(image, str) else (None, bytes(image))
    return pillow.decode(row, path, data, exif)


def located(images: Sequence[Any], exif: bool) -> Stored:
    """Plain images, of any mix of forms. Raises RowError if they differ in type or channels."""
    if all(isinstance(image, str) for image in images):
        return in_files(images)
    if all(isinstance(image, bytes | memoryview) for image in images):
        return InBytes(images)
    arrays = [_pixels(row, image, exif) for row, image in enumerate(images)]
    for row, array in enumerate(arrays):
        if (array.shape[2], array.dtype.type) != (arrays[0].shape[2], arrays[0].dtype.type):
            own, other = (f"{one.shape[2]} channels of {one.dtype.name}" for one in (array, arrays[0]))
            raise RowError(row, f"it has {own}, but another image of its batch has {other}")
    return InArrays(arrays)
