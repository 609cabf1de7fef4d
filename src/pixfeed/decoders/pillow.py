"""Open files with Pillow, turn them upright, and put its errors into plain words.

These functions work on one file, and raise whatever Pillow raises. Their callers know which sample that is.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pixfeed.decoders.modes import to_bytes
from pixfeed.decoders.protocol import FIRST_SIDEWAYS, Header

OWN_MODES = ("1", "L", "LA", "RGBA", "I", "I;16", "I;16B", "F")  # those that `own_pixels` does not make RGB
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_STRIP_PIXELS = 1 << 16
_PNG_ORIENTATION_CHUNKS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_TELLING_BYTES = 64  # at the start of a file
_WHAT_ELSE_IT_IS = {  # by what stands among those bytes, in lower case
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


def _refuse_reads_at_the_end(file: BinaryIO) -> None:
    """Make a file raise when it is asked for more at its end, where Pillow may have been told to carry on."""
    position = file.tell()
    length = file.seek(0, io.SEEK_END)
    file.seek(position)
    read = file.read

    def read_or_refuse(size: int = -1) -> bytes:
        # Even a read of no bytes counts, since newer Pillows ask for no more than the file has left.
        if size >= 0 and file.tell() >= length:
            raise ValueError("image file is truncated")
        return read(size)

    file.read = read_or_refuse  # type: ignore[method-assign]


def _why_unreadable(start: bytes) -> str:
    """Say what a file that Pillow does not recognise seems to be, from its first bytes."""
    if not start:
        return "the file is empty"
    for marker, description in _WHAT_ELSE_IT_IS.items():
        if marker in start.lower():
            return f"not an image that can be read ({description})"
    return f"not an image that can be read (it starts with {start[:16]!r})"


@contextmanager
def opened(file: BinaryIO) -> Iterator[Image.Image]:
    """The file as a Pillow image whose pixels are not yet decoded. Pillow's vaguer errors are put into plain words."""
    start = file.read(_TELLING_BYTES)
    try:
        try:
            image = Image.open(file)
        except UnidentifiedImageError:
            raise ValueError(_why_unreadable(start)) from None
        if image.format == "EPS":  # Pillow would run it in Ghostscript
            raise ValueError("not an image that can be read (a PostScript program)")
        if ImageFile.LOAD_TRUNCATED_IMAGES:  # any library may have set it, and Pillow would paint the rest grey
            _refuse_reads_at_the_end(file)
        yield image
    except Image.DecompressionBombError as error:
        too_large = str(error).split(",")[0]
        raise ValueError(f"{too_large}; raise PIL.Image.MAX_IMAGE_PIXELS to allow it") from error


def _orientation(image: Image.Image) -> int:
    """The EXIF tag by which the pixels that Pillow gives have still to be turned; 1 for none."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    file = getattr(image, "fp", None)
    if image.format == "PNG" and file:
        # Tags may follow the pixels, so Pillow decodes a whole PNG to look for them. Searching is far quicker.
        file.seek(0)
        content = file.read()
        if not any(chunk in content for chunk in _PNG_ORIENTATION_CHUNKS):
            return 1
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError:  # Pillow's word for tags that are not TIFF at all; the picture is still good
        return 1
    return int(tag) if tag in TURNS else 1


def header_of(image: Image.Image, exif: bool = True) -> Header:
    """The upright size and the orientation of an opened image. With `exif=False` it is taken as it is stored."""
    if image.format == "TIFF":  # Pillow has turned its size already
        tag = image.getexif().get(ExifTags.Base.Orientation)
        return Header(image.height, image.width, int(tag) if tag in TURNS else 1)
    orientation = _orientation(image) if exif else 1
    if orientation >= FIRST_SIDEWAYS:
        return Header(image.width, image.height, orientation)
    return Header(image.height, image.width, orientation)


def upright(image: Image.Image) -> Image.Image:
    """The image, turned as its orientation tag says."""
    orientation = _orientation(image)
    return image.transpose(TURNS[orientation]) if orientation > 1 else image


def rgb_array(image: Image.Image) -> NDArray[np.uint8]:
    """An RGB image's pixels. A large one goes in strips, since Pillow would make two whole copies in fresh memory."""
    image.load()
    if image.width * image.height <= 4 * _STRIP_PIXELS:
        return np.asarray(image)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    strip_height = _STRIP_PIXELS // image.width + 1
    for top in range(0, image.height, strip_height):
        bottom = min(top + strip_height, image.height)
        pixels[top:bottom] = np.asarray(image.crop((0, top, image.width, bottom)))
    return pixels


def to_rgb(image: Image.Image) -> NDArray[np.uint8]:
    """An image as (H, W, 3) uint8. Alpha is dropped, and deep grey is scaled where Pillow would clip it."""
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(to_bytes(np.asarray(image)))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # the direct way warns
    return rgb_array(image if image.mode == "RGB" else image.convert("RGB"))


def own_pixels(image: Image.Image) -> NDArray[Any]:
    """An image as (H, W) or (H, W, C), with the channels and depth that torchvision would give. Palettes become RGB."""
    if image.mode not in OWN_MODES:
        return to_rgb(image)
    pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
    return pixels.astype(np.float32) if image.mode == "I" else pixels


def format_and_mode(data: bytes) -> str:
    """How a file is encoded, such as "progressive JPEG RGB"."""
    with opened(io.BytesIO(data)) as image:
        description = f"{image.format} {image.mode}"
        return f"progressive {description}" if image.info.get("progressive") else description
