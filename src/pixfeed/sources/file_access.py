"""Look at a data set's files, wherever they are. A zip file counts as a folder too, as in `set.zip/train/a.jpg`.

Sources that read folders ask here, and never the system itself, so that every layout opens from a zip file as it is.
`folders.scanning` lists folders in the same way.
"""

import errno
import io
import os
from typing import BinaryIO, TextIO, TypeAlias

from pixfeed.decoders.files import open_regular_file
from pixfeed.sources.archives.zip_directory import ZipDirectory, inside_zip

AnyPath: TypeAlias = str | bytes | os.PathLike[str]


def _place_in_zip(path: AnyPath) -> tuple[ZipDirectory, str] | None:
    try:
        return inside_zip(os.fsdecode(path))
    except (ValueError, OSError):  # a damaged zip file holds nothing; listing it says what is wrong
        return None


def is_file(path: AnyPath) -> bool:
    if os.path.isfile(path):
        return True
    place = _place_in_zip(path)
    return place is not None and place[1] in place[0].rows


def is_folder(path: AnyPath) -> bool:
    if os.path.isdir(path):
        return True
    place = _place_in_zip(path)
    return place is not None and place[1] in place[0].folders


def exists(path: AnyPath) -> bool:
    return os.path.exists(path) or is_file(path) or is_folder(path)


def open_file(path: AnyPath) -> BinaryIO:
    """A regular file, opened for reading. A zip file's member is held in memory. Raises OSError or ValueError."""
    try:
        return open_regular_file(os.fsencode(path))
    except NotADirectoryError:
        place = inside_zip(os.fsdecode(path))
        if place is None:
            raise
    except OSError as error:
        error.filename = os.fsdecode(path)
        raise

    directory, name = place
    if name not in directory.rows:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fsdecode(path))
    return io.BytesIO(directory.read(name))


def open_text(path: AnyPath, errors: str = "strict") -> TextIO:
    """A UTF-8 file, with or without a byte order mark."""
    return io.TextIOWrapper(open_file(path), "utf-8-sig", errors)


def read_bytes(path: AnyPath) -> bytes:
    with open_file(path) as file:
        return file.read()


def read_text(path: AnyPath) -> str:
    with open_text(path) as file:
        return file.read()


def size_of(file: BinaryIO) -> int:
    """An open file's length in bytes. It is left at its start."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size
