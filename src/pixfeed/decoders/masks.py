"""Read a mask file, turned so that it lies on its photo.

A mask with an EXIF tag of its own is turned by that. One with none, whose photo has a tag, was drawn either on the
upright photo or on its stored pixels, since labelling tools differ. Something has to tell which.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.pillow import TURNS, Header, header_of, opened, upright
from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images

DRAWN = ("upright", "stored")


def _class_numbers(image: Image.Image) -> NDArray[Any]:
    values = np.asarray(image)
    if image.mode == "1":
        return (values.view(np.uint8) > 0).view(np.uint8)
    if values.ndim == 3:
        colours = values[..., : 1 if image.mode in ("LA", "PA") else 3]
        if (colours != colours[..., :1]).any():
            raise ValueError(
                "it is coloured, and which colour is which class is unknown; save it as a palette or grey PNG"
            )
        values = values[..., 0]
    return values


def photo_headers(images: Images) -> list[Header | None]:
    """What `read_mask` needs to know of each photo. With exif=False it is nothing, since nothing is turned."""
    if images.exif is False or images.orientation is None:
        return [None] * len(images.height)
    columns = images.height.tolist(), images.width.tolist(), np.maximum(images.orientation, 1).tolist()
    return [Header(*row) for row in zip(*columns, strict=True)]


def drawn_by_sizes(photo: Header, mask: Header) -> str | None:
    """How an untagged mask was drawn, if its size shows it: the photo must be stored sideways, and not be square."""
    if photo.orientation < 5 or photo.height == photo.width or mask.orientation != 1:
        return None
    return {(photo.height, photo.width): "upright", (photo.width, photo.height): "stored"}.get(mask[:2])


def _laid_on(photo: Header, image: Image.Image, drawn: Callable[[], str | None]) -> Image.Image:
    mask = header_of(image)
    if mask.orientation != 1:
        return upright(image)
    if photo.orientation == 1 or sorted(mask[:2]) != sorted(photo[:2]):  # a wrong size is reported later
        return image
    way = drawn_by_sizes(photo, mask) or drawn()
    if way is None:
        raise ValueError(
            f"the photo is turned by its EXIF tag ({photo.orientation}), the mask has no tag, and their sizes do not "
            "show which way the mask was drawn. Give exif=True if that was on the upright photo, or exif=False if on "
            'its stored pixels; or give the source masks_drawn="upright" or "stored"'
        )
    return image if way == "upright" else image.transpose(TURNS[photo.orientation])


def read_mask(
    path: bytes, dtype: str | None = None, photo: Header | None = None, drawn: Callable[[], str | None] = lambda: None
) -> NDArray[Any]:
    """(H, W) class numbers: a palette image's indices, or a grey one's values.

    With no `photo` it is as stored. `drawn` is asked for one of DRAWN only where the two files leave that open.
    """
    try:
        with opened(0, path, b"") as image:
            values = _class_numbers(_laid_on(photo, image, drawn) if photo else image)
            if dtype and not np.can_cast(values.dtype, dtype) and (values.astype(dtype) != values).any():
                raise ValueError(f"its values do not fit {dtype}, which is the type of the first mask")
            return values
    except BadSample as error:
        raise BadSample(0, f"its mask {os.fsdecode(path)}: {error}") from error.__cause__
