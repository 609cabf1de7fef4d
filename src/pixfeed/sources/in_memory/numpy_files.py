"""Arrays in .npy and .npz files, memory-mapped where they are not compressed."""

import math
import os
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.system.machine import free_memory

_IMAGE_KEYS, _LABEL_KEYS = (
    ("image", "images", "x", "data", "imgs", "arr_0"),
    ("label", "labels", "y", "target", "targets", "arr_1"),
)


def _member(file: Path, archive: zipfile.ZipFile, key: str) -> NDArray[Any]:
    entry, formats = archive.getinfo(f"{key}.npy"), np.lib.format
    with archive.open(entry) as stream:
        version = formats.read_magic(stream)
        read_header = formats.read_array_header_1_0 if version == (1, 0) else formats.read_array_header_2_0
        (shape, is_fortran, dtype), skipped = read_header(stream), stream.tell()
        if dtype.hasobject or skipped + dtype.itemsize * math.prod(shape) > entry.file_size:
            raise ValueError(f"{key} holds Python objects, or less than it declares")
        if entry.compress_type != zipfile.ZIP_STORED:
            if entry.file_size > (free := free_memory()):
                raise ValueError(f"{key} unpacks to {entry.file_size:,} bytes, and {free:,} are free")
            stream.seek(0)
            return formats.read_array(stream, allow_pickle=False)
    with file.open("rb") as raw:
        raw.seek(entry.header_offset + 26)  # a local header ends with the lengths of its name and its extras
        start = entry.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4))) + skipped
    return np.memmap(file, dtype, "r", start, shape, "F" if is_fortran else "C")


def _key(keys: list[str], wanted: tuple[str, ...], split: str | None) -> str | None:
    names = [f"{name}_{split}" for name in wanted] + [f"{split}_{name}" for name in wanted] if split else wanted
    return next((key for name in names for key in keys if key.lower() == name), None)


def _from_archive(file: Path, split: str | None, image: str | None, label: Any) -> tuple[Any, Any]:
    with zipfile.ZipFile(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        asked, split = split, split or (None if image or _key(keys, _IMAGE_KEYS, None) else "train")
        image = image or _key(keys, _IMAGE_KEYS, split) or (keys[0] if len(keys) == 1 and not asked else None)
        label = _key(keys, _LABEL_KEYS, split) if label is None else label
        if image not in keys or (isinstance(label, str) and label not in keys):
            raise NoSuchSplit(f"it has the arrays {', '.join(keys)}; name two with image= and label=, or give split=")
        return _member(file, archive, str(image)), _member(file, archive, label) if isinstance(label, str) else label


def open_arrays(path: Path, split: str | None = None, image: str | None = None, label: Any = None) -> Arrays:
    """`image` and `label` name an .npz file's arrays. For a .npy file, `label` is the labels or their own file."""
    try:
        if path.suffix.lower() == ".npz":
            images, label = _from_archive(path, split, image, label)
        elif split:
            raise NoSuchSplit("a .npy file has no splits")
        else:
            images, label = np.load(path, "r"), np.load(label) if isinstance(label, str | os.PathLike) else label
        source = Arrays(images, label[:, 0] if np.shape(label)[1:] == (1,) else label)
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        kind = NoSuchSplit if isinstance(error, NoSuchSplit) else ValueError
        raise kind(printable(f"{path} cannot be read as images: {error}")) from error
    source.origin = f"{path}, "
    return source
