"""Where some samples' images are. This is all that a source tells the rest of pixfeed about them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

PIXEL_TYPES = ("uint8", "uint16", "float32")
_EXCERPT = 1 << 16


@dataclass(frozen=True)
class InFiles:
    paths: bytes  # each ends with a zero byte
    starts: NDArray[np.int64]

    def path(self, row: int) -> bytes:
        start = int(self.starts[row])
        return self.paths[start : self.paths.index(0, start)]

    def excerpts(self) -> Iterator[bytes]:
        """A little of each image, to recognise it by."""
        for path in map(self.path, range(len(self.starts))):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    yield file.read(_EXCERPT)
            else:
                yield b""


@dataclass(frozen=True)
class InBytes:
    files: Sequence[bytes | memoryview]

    def excerpts(self) -> Iterator[bytes]:
        return (bytes(file[:_EXCERPT]) for file in self.files)


@dataclass(frozen=True)
class InStack:
    stack: NDArray[Any]  # (N, H, W, C), passing `is_dense`
    rows: NDArray[np.int64]

    def excerpts(self) -> Iterator[bytes]:
        return InArrays([self.stack[row] for row in self.rows]).excerpts()


@dataclass(frozen=True)
class InArrays:
    images: Sequence[NDArray[Any]]  # (H, W, C) each, with one type and channel count

    def excerpts(self) -> Iterator[bytes]:
        return (image.flat[:: image.size // _EXCERPT + 1].tobytes() for image in self.images)


@dataclass(frozen=True)
class Pending:
    """Pixels that will be given just before they are used."""

    heights: NDArray[np.int64]
    widths: NDArray[np.int64]
    channels: int
    dtype: str


@dataclass(frozen=True)
class OnDevice:
    """An (N, H, W, C) tensor, or a list of (H, W, C), that an earlier stage left on the GPU."""

    images: Any


Stored: TypeAlias = InFiles | InBytes | InStack | InArrays


def encoded_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if 0 in encoded:
        raise ValueError(f"the path {path!r} has a zero byte in it")
    return encoded


def in_files(paths: Iterable[str | os.PathLike[str]]) -> InFiles:
    """One block of bytes: Python strings would take twice the memory, and kernels could not read them."""
    here = os.path.join(os.getcwdb(), b"")  # so that a later chdir changes nothing
    encoded = [path if os.path.isabs(path) else here + path for path in map(encoded_path, paths)]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1
    return InFiles(b"\0".join([*encoded, b""]), np.cumsum(lengths) - lengths)


def is_dense(images: NDArray[Any]) -> bool:
    """Whether kernels can read (..., H, W, C) pixels in place: each row is packed, as planes or interleaved."""
    pixel, channel = images.strides[-2:]
    interleaved = channel == images.itemsize and pixel == images.shape[-1] * images.itemsize
    return bool(images.flags.aligned and images.dtype.isnative and (interleaved or pixel == images.itemsize))


def checked_pixels(name: str, images: Any, axes: str) -> NDArray[Any]:
    """An array with these axes, such as "HWC". The channel axis is added if it is missing."""
    array = np.asarray(images)
    if array.dtype.name not in PIXEL_TYPES:
        raise TypeError(f"{name} is {array.dtype}, but images are {', '.join(PIXEL_TYPES)}; convert it with astype")
    if array.ndim == len(axes) - 1:
        array = array[..., None]
    if array.ndim != len(axes) or 0 in array.shape:
        raise ValueError(f"{name} has shape {np.shape(images)}, but must be ({', '.join(axes)}) with no empty axis")
    height, width, channels = array.shape[-3:]
    if height in (1, 3) and min(width, channels) >= 16:
        remedy = f"np.moveaxis(x, -3, -1) gives ({', '.join(axes)})"
        raise ValueError(f"{name} has shape {array.shape}, which looks channels-first; {remedy}")
    return array
