"""Stand-ins for the usual ways to read a file into an array: OpenCV's `imread`, and NumPy's `array` of a PIL image."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from pixfeed.errors import SampleError
from pixfeed.sources.datasets.imread import SWAP_RED_AND_BLUE, PlainFile, plain_file, quick_imread
from pixfeed.sources.datasets.stand_ins import Touched, Undecoded, UndecodedImage, is_unread, puts_work_off

_ALL = slice(None)
_BACKWARDS = slice(None, None, -1)
_SWAPPING_INDICES = ((_ALL, _ALL, _BACKWARDS), (..., _BACKWARDS))


class UndecodedArray(Undecoded):
    """Passes for an (H, W, 3) array."""

    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, content: bytes, shape: tuple[int, ...], is_rgb: bool, by_opencv: bool = False) -> None:
        super().__init__(content)
        self.shape = shape
        self.is_rgb = is_rgb
        self._by_opencv = by_opencv

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __getitem__(self, index: Any) -> "UndecodedArray":
        is_of_slices = type(index) is tuple and all(type(part) in (slice, type(...)) for part in index)
        return self.swapped() if is_of_slices and index in _SWAPPING_INDICES else self._refuse()

    def copy(self) -> "UndecodedArray":
        return self

    def swapped(self) -> "UndecodedArray":
        return UndecodedArray(self.content, self.shape, not self.is_rgb, self._by_opencv)

    def decoded(self) -> Any:
        if not self._by_opencv:
            pixels = np.array(super().decoded())
            return pixels if self.is_rgb else np.ascontiguousarray(pixels[..., ::-1])
        height, width, _ = self.shape
        try:
            return PlainFile(self.content, height, width, "RGB" if self.is_rgb else "BGR").pixels()
        except SampleError:
            raise Touched("OpenCV has its own answer for a damaged file") from None


def _array(real: Callable[..., Any], /, value: Any, *arguments: Any, **keywords: Any) -> Any:
    if puts_work_off() and not arguments and keywords in ({}, {"dtype": np.uint8}):
        if is_unread(value) and value.mode == "RGB":
            value = value.convert("RGB")
        if type(value) is UndecodedImage:
            return UndecodedArray(value.content, (value.height, value.width, 3), is_rgb=True)
        if type(value) is UndecodedArray:
            return value
    return real(value, *arguments, **keywords)


def _imread(real: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    with suppress(TypeError):  # for the form of call that fills a given array
        file = plain_file(*arguments, **keywords) if puts_work_off() else None
        if file and file.channels != "L":
            return UndecodedArray(file.content, (file.height, file.width, 3), file.channels == "RGB", by_opencv=True)
    return quick_imread(real, *arguments, **keywords)


def _convert_colour(real: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    if arguments and type(arguments[0]) is UndecodedArray:
        is_swap = arguments[1:] == (SWAP_RED_AND_BLUE,) and not keywords
        return arguments[0].swapped() if is_swap else arguments[0]._refuse()
    return real(*arguments, **keywords)


# By library, what stands for each of its functions. Each is given the real one first.
StandIns: TypeAlias = dict[str, dict[str, Callable[..., Any]]]
PUTTING_OFF: StandIns = {
    "numpy": {"array": _array, "asarray": _array, "ascontiguousarray": _array},
    "cv2": {"imread": _imread, "cvtColor": _convert_colour},
}
DECODING_AT_ONCE: StandIns = {"cv2": {"imread": quick_imread}}


class _Library:
    """Stands for one of those modules. A function that other code has patched into it is left to do as it does."""

    def __init__(self, module: ModuleType, functions: dict[str, Callable[..., Any]]) -> None:
        self._module = module
        for name, stand_in in functions.items():
            if isinstance(real := getattr(module, name), BuiltinFunctionType):
                setattr(self, name, partial(stand_in, real))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def reader_stand_in(value: Any, stand_ins: StandIns) -> Any:
    """Return what stands for one of those modules, or None for any other value."""
    is_library = type(value) is ModuleType and any(value is sys.modules.get(name) for name in stand_ins)
    return _Library(value, stand_ins[value.__name__]) if is_library else None
