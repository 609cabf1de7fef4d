"""OpenCV's `imread` by pixfeed's decoders, for the files of which both give the very same pixels."""

import functools
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

# OpenCV's constants.
_READ_UNCHANGED = -1
_READ_GREY = 0
_READ_BGR = 1
_READ_RGB = 256
SWAP_RED_AND_BLUE = 4

# For OpenCV's flags and a file's mode, the channels that it gives. It has its own weights to make grey of colour.
_CHANNELS = {
    (_READ_BGR, "RGB"): "BGR",
    (_READ_BGR, "L"): "BGR",
    (_READ_RGB, "RGB"): "RGB",
    (_READ_RGB, "L"): "RGB",
    (_READ_GREY, "L"): "L",
    (_READ_UNCHANGED, "RGB"): "BGR",
    (_READ_UNCHANGED, "L"): "L",
}
_LEAST_BYTES = 1 << 14  # of a file whose decoding gains more than it costs to look at its header


def _decode(content: bytes, mode: str) -> NDArray[np.uint8]:
    from pixfeed.pipeline.decode import decode  # not at the top: it loads Numba

    return decode(content, exif=False, mode=mode, background=None)


class PlainFile(NamedTuple):
    """A file's bytes, with the size and the channels that OpenCV would give: "RGB", "BGR" or "L"."""

    content: bytes
    height: int
    width: int
    channels: str

    def pixels(self) -> NDArray[np.uint8]:
        """Return a new array, as OpenCV would. Raises SampleError."""
        mode = "L" if self.channels == "L" else "RGB"
        pixels = _decode(self.content, mode)
        if self.channels == "BGR":
            sys.modules["cv2"].cvtColor(pixels, SWAP_RED_AND_BLUE, dst=pixels)
        return pixels[..., 0] if mode == "L" else pixels


def plain_file(filename: Any, flags: int = _READ_BGR) -> PlainFile | None:
    """Take `imread`'s arguments. Returns None where only OpenCV knows the answer, as for what cannot be read."""
    with suppress(Exception), open(os.fspath(filename), "rb") as file:
        image = Image.open(file, formats=("JPEG", "PNG"))
        if _is_plain(image) and (channels := _CHANNELS.get((flags, image.mode))):
            file.seek(0)
            content = file.read()
            if image.format != "PNG" or b"eXIf" not in content:  # a chunk that may also follow the pixels
                return PlainFile(content, image.height, image.width, channels)
    return None


def _is_plain(image: Any) -> bool:
    """OpenCV turns photos upright, and has its own ways with palettes, inks, transparency and deep values."""
    if image.format == "PNG":
        has_extras = image.is_animated or "transparency" in image.info
        return image.tile[0].args in ("RGB", "L") and not has_extras
    return image.mode in ("RGB", "L") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1


def quick_imread(real: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Return what the `real` imread would. That one has its own answers for damaged files, so it is given those."""
    with suppress(Exception):
        if os.path.getsize(arguments[0]) >= _LEAST_BYTES and (file := plain_file(*arguments, **keywords)):
            return file.pixels()
    return real(*arguments, **keywords)


@functools.cache
def load_decoders() -> None:
    """Decode a file of each format, so that forked workers find the kernels loaded."""
    for file_format in ("JPEG", "PNG"):
        file = io.BytesIO()
        Image.new("RGB", (64, 64)).save(file, file_format)
        _decode(file.getvalue(), "RGB")
