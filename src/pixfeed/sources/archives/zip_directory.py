"""What a zip file holds, as a tree of folders; and which zip file a path such as `set.zip/train/a.jpg` leads into."""

import hashlib
import os
import re
import zipfile
import zlib
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.sources.archives.zip_members import (
    LONGEST_HEADER,
    READ_ERRORS,
    content_start,
    member_table,
    name_of,
    read_member,
    why_unreadable,
)
from pixfeed.sources.remote.files import RemoteFile
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import remote_tree
from pixfeed.sources.watching import listed_file
from pixfeed.support.fork_safety import cached_property
from pixfeed.system.timestamps import is_settled, stamp_of

_ZIP_NAME = re.compile(r"\.zip(?=/|$)", re.IGNORECASE)
_DIRECTORIES_KEPT = 4
_END_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 18


class ZipDirectory:
    """A zip file's members, hidden or not. Making it raises ValueError if the file cannot be read."""

    def __init__(self, file: Path) -> None:
        self.file = listed_file(file)
        try:
            with self.file.open() as stream, zipfile.ZipFile(stream) as archive:
                members = archive.infolist()
                self._end_of_members = archive.start_dir
        except READ_ERRORS as error:
            raise ValueError(printable(f"{file} cannot be read as a zip file: {error}")) from error
        self.digest = digest_of(members)
        self.rows = {name_of(member): row for row, member in enumerate(members)}  # a folder's name ends with a slash
        self._table = member_table(members)
        self._problems = {name_of(member): problem for member in members if (problem := why_unreadable(member))}
        self._last_block = (0, b"")  # of a remote file: where it starts, and its bytes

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

    def ends_of(self, members: NDArray[np.void]) -> NDArray[np.int64]:
        """Offsets that their contents do not pass. With those, one request fetches a header and what follows it."""
        headers = np.sort(np.append(self._table["header"], self._end_of_members))
        following = headers.take(headers.searchsorted(members["header"], "right"), mode="clip")
        ends: NDArray[np.int64] = np.minimum(following, members["header"] + LONGEST_HEADER + members["stored_size"])
        return ends

    def read(self, name: str) -> bytes:
        """A member's content. Raises ValueError or OSError."""
        [(header, _, *sizes_checksum_and_method)] = self.members([name]).tolist()
        with self.file.open(is_buffered=False) as stream:
            is_local = not isinstance(self.file, RemoteFile)
            read_at = partial(os.pread, stream.fileno()) if is_local else partial(self._read_in_blocks, stream)
            try:
                return read_member(read_at, (header, content_start(read_at, header), *sizes_checksum_and_method))
            except ValueError as error:
                raise ValueError(printable(f"{self.file.path}/{name} cannot be read: {error}")) from error

    def _read_in_blocks(self, stream: BinaryIO, size: int, offset: int) -> bytes:
        """Annotations lie side by side, so a request for one brings many."""
        start, block = self._last_block
        if not start <= offset <= offset + size <= start + len(block):
            start = stream.seek(offset)
            block = stream.read(max(size, _BLOCK_BYTES))
            self._last_block = (start, block)
        return block[offset - start : offset - start + size]


def digest_of(members: list[zipfile.ZipInfo]) -> bytes:
    """A few bytes by which to tell later whether a file still has the same members in the same places."""
    places = [(member.header_offset, member.compress_size, member.CRC) for member in members]
    return hashlib.sha256(np.array(places, np.int64).tobytes()).digest()


def inside_zip(path: str) -> tuple[ZipDirectory, str] | None:
    """The zip file that a path is, or leads into, and the rest of the path. Raises ValueError if it is damaged."""
    for match in _ZIP_NAME.finditer(path):
        file = path[: match.end()]
        if _is_plain_file(file):
            name = os.path.normpath(path[match.end() :].strip("/"))
            return directory_of(os.path.abspath(file)), "" if name == "." else name
    return None


def _is_plain_file(path: str) -> bool:
    return remote_tree().is_file(path) if is_remote(path) else os.path.isfile(path)


def directory_of(file: str) -> ZipDirectory:
    """A zip file's directory. The last few are kept, since a data set asks for many members."""
    if is_remote(file):
        item = remote_tree().described(file)
        return _kept_directory(file, (item.size, item.version))
    status = os.stat(file)
    if is_settled(status):
        return _kept_directory(file, stamp_of(status))
    with open(file, "rb") as stream:  # its end, where the directory is, stands in for the timestamps
        stream.seek(max(status.st_size - _END_BYTES, 0))
        return _kept_directory(file, (*stamp_of(status), zlib.crc32(stream.read())))


@lru_cache(_DIRECTORIES_KEPT)
def _kept_directory(file: str, stamp: tuple[object, ...]) -> ZipDirectory:
    return ZipDirectory(Path(file))
