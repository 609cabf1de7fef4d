"""Images as users' code hands them over."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders import pillow
from pixfeed.decoders.locations import (
    InArrays,
    InBytes,
    Stored,
    checked_pixels,
    encoded_path,
    has_channels_first,
    in_files,
)
from pixfeed.errors import BadSample
from pixfeed.support.tensors import as_array, is_tensor

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Plain: TypeAlias = NDArray[Any] | str | bytes

_IMAGE_KEYS = ("image", "img", "pixel_values", "jpg", "png")


def plain_image(image: Any, keeps_mode: bool = False, channels: int | None = None) -> Plain:
    """(H, W, C) pixels, a path, or a file's bytes. A tensor is (C, H, W), and a dict is Hugging Face's form.

    A PIL image becomes RGB, unless it `keeps_mode`. `channels` is a count that is known to be right.
    """
    if type(image) is np.ndarray:
        return checked_pixels("the image", image, "HWC", channels)
    if isinstance(image, Mapping) and (image.get("bytes") or image.get("path")):
        image = image.get("bytes") or image["path"]
    if isinstance(image, str | os.PathLike):
        return os.fspath(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Image.Image):
        image = pillow.own_pixels(image) if keeps_mode else pillow.to_rgb(image)
    elif is_tensor(image) and image.ndim == 3:
        if has_channels_first(image.shape[::-1]) and image.shape[0] != channels:
            shape = tuple(image.shape)
            raise ValueError(
                f"the image has shape {shape}, but a tensor must be (C, H, W); x.permute(2, 0, 1) gives that"
            )
        channels = image.shape[0]
        image = np.moveaxis(as_array(image), 0, -1)
    return checked_pixels("the image", as_array(image), "HWC", channels)


def sample_of(item: Any) -> dict[str, Any]:
    """A data set's item as a dict with an "image". The item is an image, an (image, target) pair, or a dict."""
    if isinstance(item, tuple | list):
        if len(item) not in (1, 2):
            raise TypeError(f"an item has {len(item)} parts; give (image, label), or a dict with an 'image'")
        if len(item) == 1:
            return sample_of(item[0])
        image, target = item
        if isinstance(target, Mapping) and "image" in target:
            raise TypeError("an item has an image, and its target has an 'image' too; give that one another name")
        return {"image": image, **(target if isinstance(target, Mapping) else {"label": target})}
    if not isinstance(item, Mapping):
        return {"image": item}
    sample = dict(item)
    key = next((key for key in _IMAGE_KEYS if key in sample), None)
    if key is None:
        raise TypeError(f"an item needs an 'image', and this one has {list(sample)}")
    return {"image": sample.pop(key)} | sample


def _pixels(row: int, image: Plain, exif: bool | None) -> NDArray[Any]:
    if isinstance(image, np.ndarray):
        return image
    path, data = (encoded_path(image), b"") if isinstance(image, str) else (None, bytes(image))
    return pillow.decode(row, path, data, exif is not False)


def located(images: Sequence[Any], exif: bool | None, samples: Sequence[int] | None = None) -> Stored:
    """Plain images, of any mix of forms. Raises BadSample, with one of `samples`, if their types or channels differ."""
    samples = range(len(images)) if samples is None else samples
    if all(isinstance(image, str) for image in images):
        return in_files(images)
    if all(isinstance(image, bytes | memoryview) for image in images):
        return InBytes(images)
    arrays = [_pixels(sample, image, exif) for sample, image in zip(samples, images, strict=True)]
    for sample, array in zip(samples, arrays, strict=True):
        if (array.shape[2], array.dtype.type) != (arrays[0].shape[2], arrays[0].dtype.type):
            own, other = (f"{one.shape[2]} channels of {one.dtype.name}" for one in (array, arrays[0]))
            raise BadSample(sample, f"it has {own}, but another image of its batch has {other}")
    return InArrays(arrays)
