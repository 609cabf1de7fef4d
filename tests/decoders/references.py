"""What files should decode to, by other libraries and plain arithmetic."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps


def laid_on(values, background=(255, 255, 255)):
    """Grey or RGB with alpha, on a colour from 0 to 255."""
    white = np.iinfo(values.dtype).max
    alpha = values[..., -1:] / white
    return np.rint(values[..., :-1] * alpha + np.multiply(background, white / 255) * (1 - alpha)).astype(values.dtype)


def pillow_shows(data, mode="RGB", background="white"):
    """An 8-bit file as Pillow pastes it on a background."""
    with warnings.catch_warnings(action="ignore"):
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        if image.has_transparency_data and mode != "RGBA" and background is not None:
            cut_out = image.convert("RGBA")
            image = Image.new("RGB", image.size, background)
            image.paste(cut_out, mask=cut_out)
        return np.atleast_3d(image.convert(mode))


def libpng_shows(data):
    """A PNG at its full depth, as three channels on white."""
    import imagecodecs

    values = np.atleast_3d(imagecodecs.png_decode(data))
    if values.shape[2] in (2, 4):
        return laid_on(values)
    return np.broadcast_to(values, (*values.shape[:2], 3))
