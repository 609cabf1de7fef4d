"""Look at a data set's files, wherever they are. A zip file counts as a folder too, as in `set.zip/train/a.jpg`.

Sources that read folders ask here, and never the system itself, so that every layout opens from a zip file or a URL
as it is. `folders.scanning` lists folders in the same way.
"""

import errno
import io
import os
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from pixfeed.decoders.files import open_regular_file
from pixfeed.errors import printable, with_urls
from pixfeed.sources.archives.zip_directory import ZipDirectory, inside_zip
from pixfeed.sources.remote.files import RemoteFile
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import remote_tree

AnyPath: TypeAlias = str | bytes | os.PathLike[str]


def _place_in_zip(path: AnyPath) -> tuple[ZipDirectory, str] | None:
    try:
        return inside_zip(os.fsdecode(path))
    except (ValueError, OSError):  # a damaged zip file holds nothing; listing it says what is wrong
        return None


def is_file(path: AnyPath) -> bool:
    text = os.fsdecode(path)
    if os.path.isfile(text):
        return True
    if place := _place_in_zip(text):
        return place[1] in place[0].rows or (is_remote(text) and not place[1])
    return is_remote(text) and remote_tree().is_file(text)


def is_folder(path: AnyPath) -> bool:
    text = os.fsdecode(path)
    if os.path.isdir(text):
        return True
    if place := _place_in_zip(text):
        return place[1] in place[0].folders
    return is_remote(text) and remote_tree().is_folder(text)


def exists(path: AnyPath) -> bool:
    return os.path.exists(path) or is_file(path) or is_folder(path)


def open_file(path: AnyPath) -> BinaryIO:
    """A regular file, opened for reading. A zip file's member is held in memory. Raises OSError or ValueError."""
    text = os.fsdecode(path)
    if is_remote(text):
        place = inside_zip(text)
        if place is None or not place[1]:
            return remote_tree().open(text, lambda large: RemoteFile(Path(large)).open())
        return _open_member(text, *place)

    try:
        return open_regular_file(os.fsencode(path))
    except NotADirectoryError:
        place = inside_zip(text)
        if place is None:
            raise
    except OSError as error:
        error.filename = text
        raise
    return _open_member(text, *place)


def _open_member(path: str, directory: ZipDirectory, name: str) -> BinaryIO:
    if name not in directory.rows:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), with_urls(path))
    return io.BytesIO(directory.read(name))


def open_text(path: AnyPath, errors: str = "strict") -> TextIO:
    """A UTF-8 file, with or without a byte order mark."""
    return io.TextIOWrapper(open_file(path), "utf-8-sig", errors)


def read_bytes(path: AnyPath) -> bytes:
    with open_file(path) as file:
        return file.read()


def read_text(path: AnyPath) -> str:
    try:
        with open_text(path) as file:
            return file.read()
    except UnicodeError as error:
        raise ValueError(f"{printable(os.fsdecode(path))} is not UTF-8 text; save it as that") from error


def size_of(file: BinaryIO) -> int:
    """An open file's length in bytes. It is left at its start."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size
