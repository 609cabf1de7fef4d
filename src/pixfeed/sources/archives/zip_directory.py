"""What a zip file holds, as a tree of folders; and which zip file a path such as `set.zip/train/a.jpg` leads into."""

import hashlib
import os
import re
import stat
import zipfile
import zlib
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.sources.archives.zip_members import (
    READ_ERRORS,
    content_start,
    member_table,
    name_of,
    read_member,
    why_unreadable,
)
from pixfeed.sources.watching import ListedFile
from pixfeed.system.timestamps import is_settled, stamp_of

_ZIP_NAME = re.compile(r"\.zip(?=/|$)", re.IGNORECASE)
_DIRECTORIES_KEPT = 4
_END_BYTES = 1 << 16


class ZipDirectory:
    """A zip file's members, hidden or not. Making it raises ValueError if the file cannot be read."""

    def __init__(self, file: Path) -> None:
        self.file = ListedFile(file)
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
        except READ_ERRORS as error:
            raise ValueError(printable(f"{file} cannot be read as a zip file: {error}")) from error
        self.digest = digest_of(members)
        self.rows = {name_of(member): row for row, member in enumerate(members)}  # a folder's name ends with a slash
        self._table = member_table(members)
        self._problems = {name_of(member): problem for member in members if (problem := why_unreadable(member))}

    @cached_property
    def folders(self) -> dict[str, tuple[list[str], list[str]]]:
        """The sorted names of the folders and of the files in each folder. The top one's name is empty."""
        folders: dict[str, tuple[list[str], list[str]]] = {"": ([], [])}
        for name in self.rows:
            folder, _, own_name = name.rpartition("/")
            missing = []
            ancestor = folder
            while ancestor not in folders:  # a zip file need not list its folders
                folders[ancestor] = ([], [])
                missing.append(ancestor)
                ancestor = ancestor.rpartition("/")[0]
            for path in missing:
                parent, _, folder_name = path.rpartition("/")
                folders[parent][0].append(folder_name)
            if own_name:
                folders[folder][1].append(own_name)
        return {folder: (sorted(inner), sorted(files)) for folder, (inner, files) in folders.items()}

    def members(self, names: list[str]) -> NDArray[np.void]:
        """A `MEMBER` for each. Raises ValueError for one that cannot be read in place."""
        for name in filter(self._problems.__contains__, names):
            problem = f"in {self.file.path}, {name} {self._problems[name]}"
            raise ValueError(printable(f"{problem}. Unzip it, and open the folder"))
        return self._table[[self.rows[name] for name in names]]

    def read(self, name: str) -> bytes:
        """A member's content. Raises ValueError or OSError."""
        [(header, _, *sizes_checksum_and_method)] = self.members([name]).tolist()
        with self.file.path.open("rb", buffering=0) as stream:
            start = content_start(stream.fileno(), header)
            return read_member(stream.fileno(), (header, start, *sizes_checksum_and_method))


def digest_of(members: list[zipfile.ZipInfo]) -> bytes:
    """A few bytes by which to tell later whether a file still has the same members in the same places."""
    places = [(member.header_offset, member.compress_size, member.CRC) for member in members]
    return hashlib.sha256(np.array(places, np.int64).tobytes()).digest()


def inside_zip(path: str) -> tuple[ZipDirectory, str] | None:
    """The zip file that a path is, or leads into, and the rest of the path. Raises ValueError if it is damaged."""
    for match in _ZIP_NAME.finditer(path):
        file = path[: match.end()]
        try:
            status = os.stat(file)
        except OSError:
            return None
        if stat.S_ISREG(status.st_mode):
            name = os.path.normpath(path[match.end() :].strip("/"))
            return directory_of(os.path.abspath(file), status), "" if name == "." else name
    return None


def directory_of(file: str, status: os.stat_result) -> ZipDirectory:
    """The directory of a file with this status. The last few are kept, since a data set asks for many members."""
    if is_settled(status):
        return _kept_directory(file, stamp_of(status))
    with open(file, "rb") as stream:  # its end, where the directory is, stands in for the timestamps
        stream.seek(max(status.st_size - _END_BYTES, 0))
        return _kept_directory(file, (*stamp_of(status), zlib.crc32(stream.read())))


@lru_cache(_DIRECTORIES_KEPT)
def _kept_directory(file: str, stamp: tuple[int, ...]) -> ZipDirectory:
    return ZipDirectory(Path(file))
