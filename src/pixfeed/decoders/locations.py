"""Where some samples' images are. This is all that a source tells the rest of pixfeed about them.

There is a class for each kind of location. Its `content(row)` gives one image as it is stored: a file's bytes, or
(H, W, C) pixels.
"""

import ctypes
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.limits import MOST_USUAL_BANDS
from pixfeed.errors import FileChanged

PIXEL_TYPES = ("uint8", "uint16", "float32")
# The address and size of an image in memory, the same of its seek index, and the checksum of the two.
PLACE = np.dtype([(name, np.int64) for name in ("data", "size", "index", "index_size", "checksum")])
_EXCERPT = 1 << 16  # bytes or values
_ROWS_WORTH_A_PART = 16
_SHORTEST_USUAL_SIDE = 8


@dataclass(frozen=True)
class InFiles:
    """Image files on a disk, or parts of larger files, such as the members of a tar."""

    paths: bytes  # each ends with a zero byte
    starts: NDArray[np.int64]  # of each row's path
    offsets: NDArray[np.int64] | None = None  # with `sizes`, where each image is only a part of its file
    sizes: NDArray[np.int64] | None = None
    modified: NDArray[np.int64] | None = None  # in nanoseconds: those parts hold only for the file as it was then

    def path(self, row: int) -> bytes:
        start = int(self.starts[row])
        return self.paths[start : self.paths.index(0, start)]

    def content(self, row: int) -> bytes:
        path = self.path(row)
        if not os.path.isfile(path):
            raise FileNotFoundError("it does not exist, or is not a regular file")
        with open(path, "rb") as file:
            if self.modified is not None and os.fstat(file.fileno()).st_mtime_ns != self.modified[row]:
                raise FileChanged("the file changed while it was being read")
            file.seek(0 if self.offsets is None else self.offsets[row])
            return file.read(-1 if self.sizes is None else self.sizes[row])


@dataclass(frozen=True)
class InBytes:
    """Image files that are in memory."""

    files: Sequence[bytes | memoryview]

    def content(self, row: int) -> bytes:
        return bytes(self.files[row])


@dataclass(frozen=True)
class InStack:
    """Some rows of one array of images."""

    stack: NDArray[Any]  # (N, H, W, C), passing `is_dense`
    rows: NDArray[np.int64]

    def content(self, row: int) -> NDArray[Any]:
        return np.asarray(self.stack[self.rows[row]])


@dataclass(frozen=True)
class InArrays:
    """An array for each image."""

    images: Sequence[NDArray[Any]]  # (H, W, C) each, with one type and channel count

    def content(self, row: int) -> NDArray[Any]:
        return self.images[row]


@dataclass(frozen=True)
class InMemory:
    """Files or plain pixels at bare addresses. A pack's have seek indexes and checksums."""

    places: NDArray[np.void]  # a PLACE for each
    owner: object  # keeps the addresses valid
    shapes: NDArray[np.int64] | None  # for plain pixels: each one's height, width and channels
    dtype: str | None  # and their type

    def content(self, row: int) -> Any:
        data = ctypes.string_at(int(self.places["data"][row]), int(self.places["size"][row]))
        return data if self.shapes is None else np.frombuffer(data, self.dtype).reshape(self.shapes[row])


@dataclass(frozen=True)
class InParts:
    """Rows that are in several locations, as when data sets are joined."""

    parts: Sequence[tuple[NDArray[np.int64], "Stored"]]  # each with its rows

    def content(self, row: int) -> Any:
        rows, part = next(part for part in self.parts if row in part[0])
        return part.content(int((rows == row).argmax()))


def excerpt(content: bytes | NDArray[Any]) -> bytes:
    """A little of an image, to recognise it by."""
    if isinstance(content, bytes):
        return content[:_EXCERPT]
    step = content.size // _EXCERPT + 1
    return content.flat[::step].tobytes()


@dataclass(frozen=True)
class Pending:
    """Images of known sizes, whose pixels will be given to `Inputs` just before they are used."""

    heights: NDArray[np.int64]
    widths: NDArray[np.int64]
    channels: int
    dtype: str


@dataclass(frozen=True)
class OnDevice:
    """An (N, H, W, C) tensor, or a list of (H, W, C), that an earlier stage left on the GPU."""

    images: Any


Stored: TypeAlias = InFiles | InBytes | InStack | InArrays | InMemory | InParts


def join_locations(parts: Sequence[tuple[NDArray[np.int64], Stored]]) -> Stored:
    """One location for several, each given with its rows. Many small parts are merged, since each costs a set-up."""
    stored = [part for _, part in parts]
    order = np.concatenate([rows for rows, _ in parts]).argsort()  # for each row, its position among the parts' rows
    if len(order) >= _ROWS_WORTH_A_PART * len(parts):
        return InParts(parts)
    if all(isinstance(part, InFiles) and part.offsets is None for part in stored):
        paths = [part.path(row) + b"\0" for rows, part in parts for row in range(len(rows))]  # type: ignore[union-attr]
        lengths = np.fromiter(map(len, paths), np.int64, len(paths))
        return InFiles(b"".join(paths), (lengths.cumsum() - lengths)[order])
    if all(isinstance(part, InStack | InArrays) for part in stored):
        arrays: list[Any] = [part.content(row) for rows, part in parts for row in range(len(rows))]
        if len({(array.shape[2], array.dtype) for array in arrays}) == 1:
            return InArrays([arrays[number] for number in order.tolist()])
    return InParts(parts)


def encoded_path(path: str | os.PathLike[str]) -> bytes:
    """A path as the system takes it."""
    encoded = os.fsencode(path)
    if 0 in encoded:
        raise ValueError(f"the path {path!r} has a zero byte in it")
    return encoded


def in_files(paths: Iterable[str | os.PathLike[str]]) -> InFiles:
    """Locate whole files. Their paths go in one block: strings take twice the memory, and kernels cannot read them."""
    here = os.getcwd()  # so that a later chdir changes nothing
    texts = [path if isinstance(path, str) else os.fsdecode(path) for path in paths]
    block = os.fsencode("\0".join([*(text if text[:1] == "/" else os.path.join(here, text) for text in texts), ""]))
    files = _in_block(block)
    if len(files.starts) > len(texts):
        encoded_path(next(text for text in texts if "\0" in text))  # raises
    return files


def in_folders(folders: Iterable[tuple[str, list[str]]]) -> InFiles:
    """Locate the files of folders, each given as its absolute path and their names."""
    pieces = []
    for folder, names in folders:
        if names:
            prefix = os.path.join(folder, "")
            pieces.append(os.fsencode(prefix + f"\0{prefix}".join(names)))
    return _in_block(b"\0".join([*pieces, b""]))


def _in_block(paths: bytes) -> InFiles:
    ends = np.flatnonzero(np.frombuffer(paths, np.uint8) == 0)
    return InFiles(paths, np.concatenate(([0], ends + 1))[:-1])


def is_dense(images: NDArray[Any]) -> bool:
    """Whether kernels can read (..., H, W, C) pixels in place: each row is packed, as planes or interleaved."""
    pixel, channel = images.strides[-2:]
    is_planar = pixel == images.itemsize
    is_interleaved = channel == images.itemsize and pixel == images.shape[-1] * images.itemsize
    return bool(images.flags.aligned and images.dtype.isnative and (is_planar or is_interleaved))


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether three axes look like (C, H, W), and not like (H, W, C)."""
    first, middle, last = shape
    is_narrow = first <= MOST_USUAL_BANDS and first < min(middle, last)
    is_square = middle == last != first  # as the patches of hyperspectral images are
    return min(middle, last) >= _SHORTEST_USUAL_SIDE and (is_narrow or is_square)


def checked_pixels(name: str, images: Any, axes: str, channels: int | None = None) -> NDArray[Any]:
    """Check that images have a pixel type and these axes, such as "HWC". The channel axis is added if it is missing.

    `name` is what errors call them. `channels` is a count that is known to be right, whatever the shape looks like.
    """
    array = np.asarray(images)
    if array.dtype.type.__name__ not in PIXEL_TYPES:
        raise TypeError(f"{name} is {array.dtype}, but images are {', '.join(PIXEL_TYPES)}; convert it with astype")
    if array.ndim == len(axes) - 1:
        array = array[..., None]
    if array.ndim != len(axes) or 0 in array.shape:
        raise ValueError(f"{name} has shape {np.shape(images)}, but must be ({', '.join(axes)}) with no empty axis")
    if array.shape[-1] != channels and has_channels_first(array.shape[-3:]) and not _is_moved_planes(array):
        remedy = f"np.moveaxis(x, -3, -1) gives ({', '.join(axes)})"
        raise ValueError(f"{name} has shape {array.shape}, which looks channels-first; {remedy}")
    return array


def _is_moved_planes(array: NDArray[Any]) -> bool:
    """Whether its last axis was the first in memory: someone has put the channels last on purpose."""
    row, pixel, channel = array.strides[-3:]
    return pixel < row < channel
