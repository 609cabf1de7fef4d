"""Stand-ins for the usual ways to read a file into an array: OpenCV's `imread`, and NumPy's `array` of a PIL image."""

import io
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from pixfeed.sources.datasets.stand_ins import Undecoded, UndecodedImage, is_unread, puts_work_off

# OpenCV's constants.
_READ_BGR = 1
_READ_RGB = 256
_SWAP_RED_AND_BLUE = 4

_ALL = slice(None)
_BACKWARDS = slice(None, None, -1)
_SWAPPING_INDICES = ((_ALL, _ALL, _BACKWARDS), (..., _BACKWARDS))


class UndecodedArray(Undecoded):
    """Passes for an (H, W, 3) array."""

    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, content: bytes, shape: tuple[int, ...], is_rgb: bool) -> None:
        super().__init__(content)
        self.shape = shape
        self.is_rgb = is_rgb

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __getitem__(self, index: Any) -> "UndecodedArray":
        is_of_slices = type(index) is tuple and all(type(part) in (slice, type(...)) for part in index)
        return self.swapped() if is_of_slices and index in _SWAPPING_INDICES else self._refuse()

    def copy(self) -> "UndecodedArray":
        return self

    def swapped(self) -> "UndecodedArray":
        return UndecodedArray(self.content, self.shape, not self.is_rgb)

    def decoded(self) -> Any:
        pixels = np.array(super().decoded())
        return pixels if self.is_rgb else np.ascontiguousarray(pixels[..., ::-1])


def _array(real: Callable[..., Any], /, value: Any, *arguments: Any, **keywords: Any) -> Any:
    if puts_work_off() and not arguments and keywords in ({}, {"dtype": np.uint8}):
        if is_unread(value) and value.mode == "RGB":
            value = value.convert("RGB")
        if type(value) is UndecodedImage:
            return UndecodedArray(value.content, (value.height, value.width, 3), is_rgb=True)
        if type(value) is UndecodedArray:
            return value
    return real(value, *arguments, **keywords)


def _imread(real: Callable[..., Any], filename: Any, flags: int = _READ_BGR) -> Any:
    if puts_work_off() and flags in (_READ_BGR, _READ_RGB):
        with suppress(Exception):  # OpenCV has its own answer for what cannot be read
            content = Path(filename).read_bytes()
            image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
            if _reads_as_in_pillow(image):
                return UndecodedArray(content, (image.height, image.width, 3), is_rgb=flags == _READ_RGB)
    return real(filename, flags)


def _reads_as_in_pillow(image: Any) -> bool:
    """OpenCV turns photos upright, and has its own ways with palettes, inks and deep values."""
    if image.format == "PNG":
        return image.tile[0].args in ("RGB", "L") and "exif" not in image.info
    return image.mode in ("RGB", "L") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1


def _convert_colour(real: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    if arguments and type(arguments[0]) is UndecodedArray:
        is_swap = arguments[1:] == (_SWAP_RED_AND_BLUE,) and not keywords
        return arguments[0].swapped() if is_swap else arguments[0]._refuse()
    return real(*arguments, **keywords)


# By library, what stands for each of its functions. Each is given the real one first.
_STAND_INS: dict[str, dict[str, Callable[..., Any]]] = {
    "numpy": {"array": _array, "asarray": _array, "ascontiguousarray": _array},
    "cv2": {"imread": _imread, "cvtColor": _convert_colour},
}


class _Library:
    """Stands for one of those modules."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        for name, stand_in in _STAND_INS[module.__name__].items():
            setattr(self, name, partial(stand_in, getattr(module, name)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def reader_stand_in(value: Any) -> Any:
    """Return what stands for one of those modules, or None for any other value."""
    is_library = type(value) is ModuleType and any(value is sys.modules.get(name) for name in _STAND_INS)
    return _Library(value) if is_library else None
