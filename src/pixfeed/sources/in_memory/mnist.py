"""MNIST, Fashion-MNIST and others in the IDX format."""

import gzip
import math
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.support.arguments import one_of

_IMAGES = re.compile(r"(.*)(train|t10k|test)-images[-.]idx3-ubyte(\.gz)?", re.IGNORECASE)
_LARGEST = 1 << 30


def find_mnist(path: Path) -> dict[str, list[Path]]:
    """The image files of each split at `path`, which may also be the root that torchvision downloads to."""
    files = (
        [path]
        if path.is_file()
        else [f for depth in ("", "raw/", "*MNIST/raw/") for f in path.glob(f"{depth}*[iI][dD][xX]3*")]
    )
    found: dict[str, dict[str, Path]] = {}
    for file in sorted(files, reverse=True):
        if (name := _IMAGES.fullmatch(file.name)) and file.is_file():
            found.setdefault("train" if name[2].lower() == "train" else "test", {})[f"{file.parent}/{name[1]}"] = file
    return {split: list(own.values()) for split, own in found.items()}


def _read(file: Path, rank: int) -> NDArray[np.uint8]:
    try:
        with file.open("rb") as raw:
            stream = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115  # closed with `raw`
            magic, *shape = struct.unpack(f">{rank + 1}I", stream.read(4 * rank + 4))
            if magic != 0x800 + rank:
                raise ValueError(f"it starts with {magic:#010x}, not {0x800 + rank:#010x}")
            if not 0 < (size := math.prod(shape)) <= _LARGEST:
                raise ValueError(f"it declares {' x '.join(map(str, shape))} bytes, and the limit is 1 to {_LARGEST:,}")
            if len(data := stream.read(size + 1)) != size:
                raise ValueError(
                    f"it declares {size:,} bytes, and has {'more' if len(data) > size else f'{len(data):,}'}"
                )
    except (ValueError, struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(printable(f"{file} cannot be read as an IDX file: {error}")) from error
    return np.frombuffer(data, np.uint8).reshape(shape)


class Mnist(Arrays):
    """The (28, 28, 1) images and labels of the "train" or "test" files in a folder, gzipped or not.

    `path` may also be an images file, whose labels are beside it.
    """

    def __init__(self, path: str | os.PathLike[str], split: str = "train") -> None:
        place, split = Path(path).expanduser(), one_of("split", split, ("train", "test"))
        found = find_mnist(place)
        files = next(iter(found.values())) if found and place.is_file() else found.get(split, [])
        if len(files) != 1:
            seen = ", ".join(str(file) for own in found.values() for file in own) or "none"
            expected = f"{'train' if split == 'train' else 't10k'}-images-idx3-ubyte"
            raise FileNotFoundError(printable(f"{place}: expected one file such as {expected}, and found {seen}"))
        stem = re.sub(r"images([-.]idx)3", r"labels\g<1>1", files[0].name.lower()).removesuffix(".gz")
        beside = sorted(file for file in files[0].parent.iterdir() if file.name.lower() in (stem, f"{stem}.gz"))
        images, labels = _read(files[0], 3), _read(beside[0] if beside else files[0].with_name(stem), 1)
        if len(images) != len(labels):
            raise ValueError(f"{printable(files[0])} has {len(images):,} images, but there are {len(labels):,} labels")
        super().__init__(images, labels.astype(np.int64))
        self.classes, self._file = [str(label) for label in range(max(int(labels.max()) + 1, 10))], files[0]

    def name(self, index: int) -> str:
        return f"{self._file}, image {index}"
