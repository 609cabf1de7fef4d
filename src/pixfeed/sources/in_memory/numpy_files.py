"""Arrays in .npy and .npz files, which are memory-mapped where they are not compressed.

A .npy file is a short header, with the array's shape and type, and then its raw values. An .npz file is a zip archive
of .npy files, one for each named array. NumPy maps only the first kind, but a member that is stored uncompressed lies
in its archive in one piece, so it can be mapped too.
"""

import math
import os
import struct
import zipfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.array_files import NPY_ERRORS
from pixfeed.errors import NoSuchSplit, printable, with_urls
from pixfeed.sources.archives.zip_members import READ_ERRORS
from pixfeed.sources.file_access import open_file
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import expanded
from pixfeed.storage.errors import StorageError
from pixfeed.system.machine import free_memory

_USUAL_IMAGE_NAMES = ("image", "images", "x", "data", "imgs", "arr_0")
_USUAL_LABEL_NAMES = ("label", "labels", "y", "target", "targets", "arr_1")

# What comes before each member of a zip archive. It ends with the lengths of the name and the extras that follow it.
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")


def open_arrays(path: Path, split: str | None = None, image: str | None = None, label: Any = None) -> Arrays:
    """The source for a .npy or .npz file.

    For an .npz file, `image` and `label` name its arrays. Without them, arrays with usual names are looked for, such
    as "x_train" and "y_train" for the `split` "train". For a .npy file, `label` is the labels or their own file.
    """
    try:
        if path.suffix.lower() == ".npz":
            images, labels = _read_npz(path, split, image, label)
        elif split:
            raise NoSuchSplit("a .npy file has no splits")
        else:
            images = _load(path, "r")
            labels = _load(Path(expanded(label)), None) if isinstance(label, str | os.PathLike) else label
        if np.shape(labels)[1:] == (1,):  # Keras, for one, keeps labels as (N, 1)
            labels = labels[:, 0]
        source = Arrays(images, labels)
    except StorageError:
        raise
    except (*NPY_ERRORS, *READ_ERRORS, KeyError, RuntimeError) as error:  # the last is for an encrypted member
        error_type = type(error) if isinstance(error, FileNotFoundError) else ValueError
        raise error_type(printable(f"{path} cannot be read as images: {error}")) from error
    source.origin = f"{with_urls(str(path))}, "
    return source


def _load(path: Path, mmap_mode: Literal["r"] | None) -> Any:
    """The array in a .npy file. A remote one cannot be mapped, so it is read into memory."""
    if not is_remote(path):
        return np.load(path, mmap_mode)
    with open_file(path) as file:
        return np.load(file)


def _read_npz(file: Path, split: str | None, image: str | None, label: Any) -> tuple[NDArray[Any], Any]:
    """The images and the labels, if any. A `label` that is not text is the labels themselves."""
    with open_file(file) as stream, zipfile.ZipFile(stream) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        image, label = _choose_arrays(names, split, image, label)
        label_is_name = isinstance(label, str)
        if image is None or image not in names or (label_is_name and label not in names):
            raise NoSuchSplit(f"it has the arrays {', '.join(names)}; name two with image= and label=, or give split=")
        images = _read_member(file, archive, image)
        labels = _read_member(file, archive, label) if label_is_name else label
    return images, labels


def _choose_arrays(names: list[str], split: str | None, image: str | None, label: Any) -> tuple[str | None, Any]:
    """`image` and `label`, with the name of an array in place of each that the user left out, if one fits."""
    split_was_given = bool(split)
    if not split_was_given and not image and not _find_name(names, _USUAL_IMAGE_NAMES, None):
        split = "train"
    if not image:
        image = _find_name(names, _USUAL_IMAGE_NAMES, split)
    if not image and len(names) == 1 and not split_was_given:
        image = names[0]
    if label is None:
        label = _find_name(names, _USUAL_LABEL_NAMES, split)
    return image, label


def _find_name(names: list[str], usual_names: tuple[str, ...], split: str | None) -> str | None:
    """The array that has the first of the usual names, in any case. With a split, that is joined to either end."""
    wanted_names = list(usual_names)
    if split:
        wanted_names = [f"{usual}_{split}" for usual in usual_names] + [f"{split}_{usual}" for usual in usual_names]
    for wanted in wanted_names:
        for name in names:
            if name.lower() == wanted:
                return name
    return None


def _read_member(file: Path, archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """One array of an .npz file: mapped if it is stored as it is on a disk, and otherwise read into memory."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(stream)
        header_size = stream.tell()
        declared_size = header_size + dtype.itemsize * math.prod(shape)
        if dtype.hasobject or declared_size > member.file_size:
            raise ValueError(f"{name} holds Python objects, or less than it declares")
        if member.compress_type != zipfile.ZIP_STORED or is_remote(file):
            free_bytes = free_memory()
            if member.file_size > free_bytes:
                raise ValueError(f"{name} unpacks to {member.file_size:,} bytes, and {free_bytes:,} are free")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)
    offset = _content_offset(file, member) + header_size
    return np.memmap(file, dtype, mode="r", offset=offset, shape=shape, order="F" if is_fortran else "C")


def _content_offset(file: Path, member: zipfile.ZipInfo) -> int:
    """Where a member's own bytes start in its zip archive, which the zipfile module does not tell."""
    with file.open("rb") as stream:
        stream.seek(member.header_offset)
        name_length, extras_length = _ZIP_LOCAL_HEADER.unpack(stream.read(_ZIP_LOCAL_HEADER.size))
    return int(member.header_offset + _ZIP_LOCAL_HEADER.size + name_length + extras_length)
