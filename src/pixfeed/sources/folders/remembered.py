"""Remember the entries of a large tree's folders from one run to the next.

Each folder is remembered by itself, with the stamp that it had before it was listed, and serves only while it has that
stamp. So a change costs the listing of one folder. These are never remembered:

- a folder that changed a moment ago, since the next change might get the same timestamp;
- one with links in it, since what they lead to may change without it;
- one on a file system that is not known to stamp folders.

A tree has one file in the user's cache folder. It starts with a checksum of the rest. Then comes a line of JSON, which
has each folder's path, stamp and folders, and the length of its files' names; and then those names, between zero bytes.
"""

import hashlib
import json
import os
import sys
import zlib
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from pixfeed.system.cache_files import cache_folder, evict, free_disk_bytes, read_own_file, replace_file
from pixfeed.system.timestamps import is_settled, stamp_of, stamps_folders

Entries: TypeAlias = tuple[list[str], list[str]]  # the sorted names of a folder's folders, and those of its files

FEWEST_FILES = 100_000  # a smaller tree is listed in under a tenth of a second
_FORMAT = 1
_PREFIX = "listing-"
_BUDGET = 1 << 29  # bytes, for all trees together
_SHARE_OF_FREE_DISK = 0.1
_SHARE_WORTH_WRITING = 0.01  # of a tree's files; fewer are listed again sooner than the whole file is written
_CHECKSUM_BYTES = 4
_NAMES_PER_RUN = 1 << 15


class _Folder(NamedTuple):
    stamp: tuple[int, ...]
    folders: list[str]
    files: memoryview  # their names, between zero bytes


class RememberedTree:
    """The folders that were listed when `root` was last opened. No fault in the cache folder is an error."""

    def __init__(self, root: str) -> None:
        identity = ascii((_FORMAT, root, sys.getfilesystemencoding())).encode()
        self._file = cache_folder() / (_PREFIX + hashlib.sha256(identity).hexdigest()[:32])
        self._known: dict[str, _Folder] = {}
        with suppress(OSError, ValueError, TypeError):
            self._known = _parse(read_own_file(self._file))
        self._new: dict[str, tuple[os.stat_result, Entries]] = {}
        self._recalled_count = 0  # of files

    def entries(self, folder: str) -> Entries:
        """What a folder holds now, hidden or not. A link to a folder counts as a folder. Raises OSError."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # opening makes NFS ask its server for the stamp
        try:
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)

        known = self._known.get(folder)
        if known and known.stamp == stamp_of(status):
            files = os.fsdecode(bytes(known.files)).split("\0") if known.files else []
            self._recalled_count += len(files)
            return known.folders, files

        self._known.pop(folder, None)
        was_settled = is_settled(status)
        entries, has_links = list_folder(folder)
        if was_settled and not has_links:
            self._new[folder] = (status, entries)
        return entries

    def save(self) -> None:
        """Keep what was listed for the next run, if the tree is large and enough of it is new."""
        new_count = sum(len(files) for _, (_, files) in self._new.values())
        count = new_count + self._recalled_count
        if count < FEWEST_FILES or new_count < _SHARE_WORTH_WRITING * count:
            return

        folder_on_device = {status.st_dev: folder for folder, (status, _) in self._new.items()}
        trusted_devices = {device for device, folder in folder_on_device.items() if stamps_folders(folder)}
        new = {
            folder: _Folder(stamp_of(status), folders, memoryview(os.fsencode("\0".join(files))))
            for folder, (status, (folders, files)) in self._new.items()
            if status.st_dev in trusted_devices
        }
        if new:
            # Those that were not asked for this time may be another split's.
            kept = {folder: known for folder, known in self._known.items() if os.path.isdir(folder)}
            with suppress(OSError):
                self._write(_serialise(kept | new))

    def _write(self, pieces: list[bytes]) -> None:
        folder = self._file.parent
        folder.mkdir(parents=True, exist_ok=True)
        size = sum(map(len, pieces))
        if size <= min(_BUDGET, _SHARE_OF_FREE_DISK * free_disk_bytes(folder)):
            replace_file(self._file, pieces)
            evict(folder, f"{_PREFIX}*", _BUDGET)


def list_folder(folder: str) -> tuple[Entries, bool]:
    """A folder's entries, from the disk, and whether any is a link."""
    folders: list[str] = []
    files: list[str] = []
    has_links = False
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):  # nearly all are, and one question settles them
                files.append(entry.name)
                continue
            has_links = has_links or entry.is_symlink()
            (folders if entry.is_dir() else files).append(entry.name)
    return (sorted(folders), _sorted_names(files)), has_links


def _sorted_names(names: list[str]) -> list[str]:
    """Very many names are sorted in runs, and copied, since every pass over scattered strings waits on memory."""
    if len(names) <= _NAMES_PER_RUN:
        return sorted(names)
    runs = []
    for first in range(0, len(names), _NAMES_PER_RUN):
        run = sorted(names[first : first + _NAMES_PER_RUN])
        runs += "\0".join(run).split("\0")  # new strings, side by side
    runs.sort()
    return runs


def _serialise(folders: dict[str, _Folder]) -> list[bytes]:
    table = [(path, folder.stamp, folder.folders, len(folder.files)) for path, folder in folders.items()]
    body = b"".join([json.dumps(table).encode(), b"\n", *(folder.files for folder in folders.values())])
    return [zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little"), body]


def _parse(content: bytes) -> dict[str, _Folder]:
    """Raises ValueError if the file is damaged."""
    view = memoryview(content)
    if zlib.crc32(view[_CHECKSUM_BYTES:]) != int.from_bytes(view[:_CHECKSUM_BYTES], "little"):
        raise ValueError("its checksum does not match")
    start = content.index(b"\n", _CHECKSUM_BYTES) + 1
    folders = {}
    for path, stamp, names, length in json.loads(content[_CHECKSUM_BYTES:start]):
        folders[path] = _Folder(tuple(stamp), names, view[start : start + length])
        start += length
    return folders
