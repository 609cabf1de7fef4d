"""MNIST, Fashion-MNIST and other data sets in the IDX format.

Each split has two files, which may be gzipped. The test split's names start with "t10k" or "test".

    train-images-idx3-ubyte     an (N, H, W) array
    train-labels-idx1-ubyte     an (N,) array

An IDX file starts with big-endian 32-bit numbers. The first is 0x800, which says that the values are unsigned bytes,
plus the number of axes. Then comes each axis's length, and then the values, row by row.
"""

import gzip
import math
import os
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable, with_urls
from pixfeed.sources.file_access import is_file, open_file
from pixfeed.sources.folders.scanning import glob, names_in
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.arguments import one_of

_IMAGES_FILE = re.compile(r"(?P<prefix>.*)(?P<split>train|t10k|test)-images[-.]idx3-ubyte(\.gz)?", re.IGNORECASE)
_FOLDERS_SEARCHED = ("", "raw/", "*MNIST/raw/")  # the last two are where torchvision puts its downloads
_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES_MAGIC = 0x800
_MOST_BYTES = 1 << 30
_FEWEST_CLASSES = 10


class Mnist(Arrays):
    """MNIST, Fashion-MNIST or another data set of IDX files, gzipped or not, as (28, 28, 1) images in memory.

    Args:
        path: the files' folder, the root that torchvision downloads to, or an images file whose labels are beside it.
        split: "train" or "test". It is not used when `path` is a file.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> pf.Mnist("data/MNIST/raw", split="test")  # doctest: +SKIP
    Mnist(10,000 samples, 10 classes, fields: image label)
    """

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = "train",
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        one_of("split", split, ("train", "test"))
        images_file = _choose_images_file(Path(expanded(path)), split)
        images = _read_idx(images_file, axis_count=3)
        labels = _read_idx(_labels_file_beside(images_file), axis_count=1)
        if len(images) != len(labels):
            raise ValueError(
                f"{printable(images_file)} has {len(images):,} images, but there are {len(labels):,} labels"
            )
        super().__init__(images, labels.astype(np.int64))
        class_count = max(int(labels.max()) + 1, _FEWEST_CLASSES)
        self.classes = [str(label) for label in range(class_count)]
        self._images_file = images_file

    def name(self, index: int) -> str:
        return f"{with_urls(str(self._images_file))}, image {index}"


def find_mnist(path: Path) -> dict[str, list[Path]]:
    """The images files of each split at `path`. A split has several only if several data sets are there."""
    if is_file(path):
        candidates = [path]
    else:
        candidates = [file for folder in _FOLDERS_SEARCHED for file in glob(path, f"{folder}*idx3*")]
    files_by_split: dict[str, dict[tuple[Path, str], Path]] = {}
    for file in sorted(candidates, reverse=True):  # so that a plain file comes after its gzipped copy, and replaces it
        match = _IMAGES_FILE.fullmatch(file.name)
        if match and is_file(file):
            split = "train" if match["split"].lower() == "train" else "test"
            data_set = (file.parent, match["prefix"])
            files_by_split.setdefault(split, {})[data_set] = file
    return {split: list(files.values()) for split, files in files_by_split.items()}


def _choose_images_file(path: Path, split: str) -> Path:
    """The one images file that the user means."""
    files_by_split = find_mnist(path)
    all_files = [file for files in files_by_split.values() for file in files]
    files = all_files if is_file(path) else files_by_split.get(split, [])
    if len(files) != 1:
        expected = "train-images-idx3-ubyte" if split == "train" else "t10k-images-idx3-ubyte"
        found = ", ".join(map(str, all_files)) or "none"
        raise FileNotFoundError(printable(f"{path}: expected one file such as {expected}, and found {found}"))
    return files[0]


def _labels_file_beside(images_file: Path) -> Path:
    """The labels file, in any case and gzipped or not. If there is none, it is the name that one would have."""
    name = re.sub(r"images([-.]idx)3", r"labels\g<1>1", images_file.name.lower()).removesuffix(".gz")
    matches = [other for other in names_in(images_file.parent) if other.lower() in (name, f"{name}.gz")]
    return images_file.with_name(min(matches, default=name + ".gz" * images_file.name.endswith(".gz")))


def _read_idx(file: Path, axis_count: int) -> NDArray[np.uint8]:
    """The array in an IDX file. Whether that is gzipped is told by its content."""
    try:
        with open_file(file) as stream:
            is_gzipped = stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
            stream.seek(0)
            if is_gzipped:
                with gzip.open(stream) as decompressed:
                    return _parse_idx(decompressed, axis_count)
            return _parse_idx(stream, axis_count)
    except (ValueError, struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(printable(f"{file} cannot be read as an IDX file: {error}")) from error


def _parse_idx(stream: BinaryIO | gzip.GzipFile, axis_count: int) -> NDArray[np.uint8]:
    header = struct.Struct(f">{1 + axis_count}I")
    magic, *shape = header.unpack(stream.read(header.size))
    expected_magic = _UNSIGNED_BYTES_MAGIC + axis_count
    if magic != expected_magic:
        raise ValueError(f"it starts with {magic:#010x}, not {expected_magic:#010x}")
    size = math.prod(shape)
    if not 0 < size <= _MOST_BYTES:
        raise ValueError(f"it declares {' x '.join(map(str, shape))} bytes, and the limit is 1 to {_MOST_BYTES:,}")
    data = stream.read(size + 1)  # one more, to notice a file that is too long
    if len(data) != size:
        actual = "more" if len(data) > size else f"{len(data):,}"
        raise ValueError(f"it declares {size:,} bytes, and has {actual}")
    return np.frombuffer(data, np.uint8).reshape(shape)
