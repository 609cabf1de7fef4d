"""Pillow reads every file that no kernel does."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pixfeed.errors import BadSample

OWN_MODES = ("1", "L", "LA", "RGBA", "I", "I;16", "I;16B", "F")
_STRIP_PIXELS = 1 << 16
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PNG_ORIENTATION_CHUNKS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_SIGNATURES = {
    b"ftyphei": "a HEIC image; the pillow-heif package teaches Pillow to read those",
    b"\xff\xd8\xff": "a JPEG with a damaged header",
    b"\x89png": "a PNG with a damaged header",
    b"<!doctype html": "an HTML page",
    b"<html": "an HTML page",
    b"<svg": "an SVG drawing",
    b"%pdf": "a PDF document",
    b"pk\x03\x04": "a ZIP archive",
    b"version https://git-lfs": "a Git LFS pointer",
}


def most_pixels() -> int:
    """Pillow's limit, which `PIL.Image.MAX_IMAGE_PIXELS` sets: it refuses images of more than twice that."""
    return int(2 * Image.MAX_IMAGE_PIXELS) if Image.MAX_IMAGE_PIXELS else 2**62


def _read_or_refuse(read: Callable[[int], bytes], size: int = -1) -> bytes:
    if not (data := read(size)) and size > 0:
        raise ValueError("image file is truncated")
    return data


@contextmanager
def opened(row: int, path: bytes | None, data: bytes) -> Iterator[Image.Image]:
    try:
        if path is not None and not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("it is not a regular file")
        with io.BytesIO(data) if path is None else open(path, "rb") as file:
            start = file.read(64)
            try:
                image = Image.open(file)
            except UnidentifiedImageError:
                known = [kind for signature, kind in _SIGNATURES.items() if signature in start.lower()]
                kind = known[0] if known else f"it starts with {start[:16]!r}"
                raise ValueError(f"not an image that can be read ({kind})" if start else "the file is empty") from None
            if image.format == "EPS":  # Pillow would run it in Ghostscript
                raise ValueError("not an image that can be read (a PostScript program)")
            if ImageFile.LOAD_TRUNCATED_IMAGES:  # any library may have set it, and Pillow would paint the rest grey
                file.read = partial(_read_or_refuse, file.read)  # type: ignore[method-assign]
            yield image
    except Image.DecompressionBombError as error:
        raise BadSample(row, f"{str(error).split(',')[0]}; raise PIL.Image.MAX_IMAGE_PIXELS to allow it") from error
    except Exception as error:  # Pillow's readers raise many kinds
        raise BadSample(row, getattr(error, "strerror", None) or str(error) or type(error).__name__) from error


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    if image.format == "PNG" and (file := image.fp):  # type: ignore[attr-defined]
        # Tags may follow the pixels, so Pillow decodes a whole PNG to look for them. Searching is far quicker.
        file.seek(0)
        content = file.read()
        if not any(chunk in content for chunk in _PNG_ORIENTATION_CHUNKS):
            return 1
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError:  # Pillow's word for tags that are not TIFF at all; the picture is still good
        return 1
    return int(value) if value in TURNS else 1


def _as_array(image: Image.Image) -> NDArray[np.uint8]:
    """A large RGB image goes in strips, since Pillow would make two whole copies of it in fresh memory."""
    image.load()
    if image.width * image.height <= 4 * _STRIP_PIXELS:
        return np.asarray(image)
    pixels, rows = np.empty((image.height, image.width, 3), np.uint8), _STRIP_PIXELS // image.width + 1
    for top in range(0, image.height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, image.width, min(top + rows, image.height))))
    return pixels


def to_rgb(image: Image.Image) -> NDArray[np.uint8]:
    """(H, W, 3) uint8. Alpha is dropped, and deep grey is scaled where Pillow would clip it."""
    if image.mode == "F" or image.mode.startswith("I"):
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            found = f"its values go from {values.min()} to {values.max()}, outside 0 to {white}"
            raise ValueError(f"{found}, so their scale is unknown; load them yourself and use pf.Arrays")
        image = Image.fromarray((np.rint(values * 255) if white == 1 else values >> 8).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # the direct way warns
    return _as_array(image if image.mode == "RGB" else image.convert("RGB"))


def own_pixels(image: Image.Image) -> NDArray[Any]:
    """(H, W) or (H, W, C), with the channels and the depth that torchvision would give. Palettes become RGB."""
    if image.mode not in OWN_MODES:
        return to_rgb(image)
    pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
    return pixels.astype(np.float32) if image.mode == "I" else pixels


def format_and_mode(data: bytes) -> str:
    with opened(0, None, data) as image:
        return f"{'progressive ' * bool(image.info.get('progressive'))}{image.format} {image.mode}"


class Header(NamedTuple):
    height: int  # upright
    width: int
    orientation: int  # the EXIF tag by which it is turned; 1 for none


def header_of(image: Image.Image, exif: bool = True) -> Header:
    if image.format == "TIFF":  # Pillow has turned its size already
        tag = image.getexif().get(ExifTags.Base.Orientation)
        return Header(image.height, image.width, int(tag) if tag in TURNS else 1)
    orientation = _orientation(image) if exif else 1
    height, width = image.size if orientation >= 5 else image.size[::-1]
    return Header(height, width, orientation)


def read_header(row: int, path: bytes | None, data: bytes, exif: bool) -> Header:
    with opened(row, path, data) as image:
        return header_of(image, exif)


def upright(image: Image.Image) -> Image.Image:
    orientation = _orientation(image)
    return image.transpose(TURNS[orientation]) if orientation > 1 else image


def decode(row: int, path: bytes | None, data: bytes, exif: bool) -> NDArray[np.uint8]:
    with opened(row, path, data) as image:
        return to_rgb(upright(image) if exif else image)
