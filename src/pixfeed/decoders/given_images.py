"""Take images in the forms in which users' code hands them over: arrays, tensors, PIL images, paths and bytes."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders import pillow
from pixfeed.decoders.decoding import DEFAULT, Decoding
from pixfeed.decoders.files import open_regular_file, sample_error
from pixfeed.decoders.in_python import decode_whole
from pixfeed.decoders.locations import (
    InArrays,
    InBytes,
    Stored,
    checked_pixels,
    encoded_path,
    has_channels_first,
    in_files,
)
from pixfeed.decoders.pillow_decoder import pixels_of
from pixfeed.errors import BadSample
from pixfeed.support.tensors import as_array, is_tensor

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
PlainImage: TypeAlias = NDArray[Any] | str | bytes

_IMAGE_KEYS = ("image", "img", "pixel_values", "jpg", "png")  # under which data sets have their images


def _tensor_pixels(tensor: Any, channels: int | None) -> NDArray[Any]:
    """A (C, H, W) tensor as an (H, W, C) array. One that looks as if it were (H, W, C) already is refused."""
    shape = tuple(tensor.shape)
    if has_channels_first(shape[::-1]) and shape[0] != channels:
        raise ValueError(f"the image has shape {shape}, but a tensor must be (C, H, W); x.permute(2, 0, 1) gives that")
    return checked_pixels("the image", np.moveaxis(as_array(tensor), 0, -1), "HWC", shape[0])


def plain_image(
    image: Any, keeps_mode: bool = False, channels: int | None = None, decoding: Decoding | None = None
) -> PlainImage:
    """Reduce an image to one of three forms: (H, W, C) pixels, a path, or a file's bytes.

    A tensor is taken to be (C, H, W), and a dict to be Hugging Face's form. A PIL image becomes RGB, unless it
    `keeps_mode`, or there is a `decoding` to treat it as its file would be. `channels` is a count that is known to be
    right, whatever the shape looks like.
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
        if decoding and (decoding.mode or not keeps_mode):
            return pixels_of(image, decoding)
        image = pillow.own_pixels(image) if keeps_mode else pillow.to_rgb(image)
    elif is_tensor(image) and image.ndim == 3:
        return _tensor_pixels(image, channels)
    return checked_pixels("the image", as_array(image), "HWC", channels)


def sample_of(item: Any) -> dict[str, Any]:
    """A data set's item as a dict with an "image". The item is an image, an (image, target) pair, or a dict."""
    if isinstance(item, tuple | list):
        if len(item) not in (1, 2):
            raise TypeError(f"an item has {len(item)} parts; give (image, label), or a dict with an 'image'")
        if len(item) == 1:
            return sample_of(item[0])
        image, target = item
        if not isinstance(target, Mapping):
            return {"image": image, "label": target}
        if "image" in target:
            raise TypeError("an item has an image, and its target has an 'image' too; give that one another name")
        return {"image": image, **target}
    if not isinstance(item, Mapping):
        return {"image": item}
    sample = dict(item)
    key = next((key for key in _IMAGE_KEYS if key in sample), None)
    if key is None:
        raise TypeError(f"an item needs an 'image', and this one has {list(sample)}")
    return {"image": sample.pop(key)} | sample


def _pixels(sample: int, image: PlainImage, decoding: Decoding) -> NDArray[Any]:
    """A plain image as an array. Pillow decodes a file at once, since that needs no kernel."""
    if isinstance(image, np.ndarray):
        return image
    path = encoded_path(image) if isinstance(image, str) else None
    try:
        with open_regular_file(path) if path is not None else io.BytesIO(image) as file:  # type: ignore[arg-type]
            return decode_whole(file, decoding)
    except Exception as error:
        raise sample_error(sample, error) from error


def _type_in_words(pixels: NDArray[Any]) -> str:
    return f"{pixels.shape[2]} channels of {pixels.dtype.name}"


def located(images: Sequence[Any], decoding: Decoding = DEFAULT, samples: Sequence[int] | None = None) -> Stored:
    """The location of some plain images. If they are a mix of forms, those that are files are decoded here.

    Raises BadSample, with one of `samples`, if their types or channels differ.
    """
    if all(isinstance(image, str) for image in images):
        return in_files(images)
    if all(isinstance(image, bytes | memoryview) for image in images):
        return InBytes(images)
    if samples is None:
        samples = range(len(images))
    arrays = [_pixels(sample, image, decoding) for sample, image in zip(samples, images, strict=True)]
    first = arrays[0]
    for sample, array in zip(samples, arrays, strict=True):
        if array.shape[2] != first.shape[2] or array.dtype.type != first.dtype.type:
            cause = f"it has {_type_in_words(array)}, but another image of its batch has {_type_in_words(first)}"
            raise BadSample(sample, cause)
    return InArrays(arrays)
