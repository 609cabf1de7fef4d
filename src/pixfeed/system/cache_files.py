"""Files in the user's cache folder, which several processes may share."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ONLY_FOR_OWNER = 0o600


def cache_folder() -> Path:
    """pixfeed's part of the user's cache folder. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pixfeed")


def free_disk_bytes(folder: Path) -> int:
    """The space that is left on the disk that has this folder."""
    return shutil.disk_usage(folder).free


def _own_files(folder: Path, pattern: str) -> dict[Path, os.stat_result]:
    statuses = {}
    with suppress(OSError):
        for file in folder.glob(pattern):
            with suppress(OSError):  # another process may have removed it
                status = file.lstat()
                if _is_private(status):
                    statuses[file] = status
    return statuses


def bytes_in(folder: Path, pattern: str) -> int:
    """The length of all this user's files that match."""
    return sum(status.st_size for status in _own_files(folder, pattern).values())


def evict(folder: Path, pattern: str, budget: int, ignored: Path | None = None) -> int:
    """Remove this user's least recently opened files that match, until the rest take at most `budget` bytes.

    Those that are in use count but stay, and the `ignored` one does neither. Returns the bytes that are left.
    """
    statuses = {file: status for file, status in _own_files(folder, pattern).items() if file != ignored}
    taken = sum(status.st_size for status in statuses.values())
    for file in sorted(statuses, key=lambda file: statuses[file].st_mtime):
        with suppress(OSError):
            if taken > budget and not _is_in_use(file):
                file.unlink(missing_ok=True)
                taken -= statuses[file].st_size
    return taken


def mark_in_use(descriptor: int) -> None:
    """Keep `evict` from a file for as long as it is open, since removing it would free nothing."""
    with suppress(OSError):  # the file system has no locks
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


def _is_in_use(path: Path) -> bool:
    descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _is_private(status: os.stat_result, others_bits: int = stat.S_IWGRP | stat.S_IWOTH) -> bool:
    """Whether it is a plain file of this user's, to which nobody else has these rights."""
    return status.st_uid == os.geteuid() and stat.S_ISREG(status.st_mode) and not status.st_mode & others_bits


def _is_unshared(status: os.stat_result) -> bool:
    """A second name may be another user's link to some file of ours, which must not be written over."""
    return _is_private(status, stat.S_IRWXG | stat.S_IRWXO) and status.st_nlink <= 1


def open_cache_file(path: Path) -> int:
    """Open or make a file that only its owner can read or write, and mark it as just used. Returns its descriptor.

    Anything else of that name is removed first. Raises OSError if that fails, or the file system has no such rights.
    """
    with suppress(FileNotFoundError):
        if not _is_unshared(path.lstat()):
            path.unlink()
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, _ONLY_FOR_OWNER)
    try:
        if not _is_unshared(os.fstat(descriptor)):
            raise PermissionError("a file there cannot be kept from other users")
        os.utime(descriptor)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep out all others who lock this file, which is made if need be. Raises OSError if it cannot be.

    The lock ends with its process, however that ends. On a file system that has no locks, nobody is kept out.
    """
    descriptor = open_cache_file(path)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # closing is not enough if a child has been forked meanwhile
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def read_own_file(path: Path) -> bytes:
    """Read a cache file, and mark it as just used. Raises OSError, also if another user could have written it."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if not _is_private(os.fstat(file.fileno())):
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
