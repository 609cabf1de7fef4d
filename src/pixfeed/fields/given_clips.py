"""Take clips where users' code hands over images. This module imports no Numba, since steps use it."""

from typing import Any

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.given_images import PlainImage, plain_image
from pixfeed.decoders.locations import checked_pixels
from pixfeed.fields.names import CLIP_AXES
from pixfeed.support.tensors import as_array, is_tensor


def plain_image_or_clip(
    image: Any, keeps_mode: bool = False, channels: int | None = None, decoding: Decoding | None = None
) -> PlainImage:
    """As `plain_image`; but a (T, H, W, C) array, or a (T, C, H, W) tensor, becomes (T, H, W, C) pixels."""
    if getattr(image, "ndim", 0) != CLIP_AXES:
        return plain_image(image, keeps_mode, channels, decoding)
    if not is_tensor(image):
        return checked_pixels("the clip", image, "THWC", channels)
    if len(image):
        plain_image(image[0], channels=channels)  # which refuses a frame that is not (C, H, W)
    return checked_pixels("the clip", np.moveaxis(as_array(image), 1, -1), "THWC", image.shape[1])
