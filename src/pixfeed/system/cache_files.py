"""Files in the user's cache folder, which several processes may share."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_BLOCK_BYTES = 512  # the unit of `st_blocks`, whatever the file system's blocks are
_ONLY_FOR_OWNER = 0o600


def cache_folder() -> Path:
    """pixfeed's part of the user's cache folder. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pixfeed")


def free_disk_bytes(folder: Path) -> int:
    """The space that is left on the disk that has this folder."""
    return shutil.disk_usage(folder).free


def evict(folder: Path, pattern: str, budget: int) -> None:
    """Remove the least recently opened files that match, until the rest take at most `budget` bytes of the disk."""
    with suppress(FileNotFoundError):  # another process is doing the same
        statuses = {file: file.stat() for file in folder.glob(pattern)}
        taken = 0
        for file in sorted(statuses, key=lambda file: -statuses[file].st_mtime):
            taken += _BLOCK_BYTES * statuses[file].st_blocks
            if taken > budget:
                file.unlink()


def open_cache_file(path: Path) -> int:
    """Open or make a file that only its owner can read, and mark it as just used. Returns its descriptor."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, _ONLY_FOR_OWNER)
    try:
        os.utime(descriptor)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextmanager
def locked(descriptor: int) -> Iterator[None]:
    """Keep out others who have opened the file, but not threads that share the descriptor.

    The lock ends with its process, however that ends. Raises OSError on a file system that has no locks.
    """
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def read_own_file(path: Path) -> bytes:
    """Read a cache file, and mark it as just used. Raises OSError, also if another user could have written it."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        is_private = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if not is_private or not stat.S_ISREG(status.st_mode):
            raise PermissionError(f"{path} is not a file of this user's alone")
        with suppress(OSError):  # the folder may be read-only
            os.utime(file.fileno())
        return file.read()


def replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    """Write a file that only its owner can read. Others see the old one or the new one, whole. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(prefix=path.name, dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
