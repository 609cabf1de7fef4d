"""Notice when a file changes under a source that has listed or mapped it.

A source that reads a file's layout once would deliver the wrong images, or the wrong labels, if the file were replaced
later. One that maps a file would crash if the file were cut short. So such sources check their files whenever they are
asked for samples, at the cost of one `stat` for each file.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pixfeed.errors import BadSample, FileChanged
from pixfeed.sources.remote.files import RemoteFile
from pixfeed.sources.remote.mounts import is_remote


class _Status(NamedTuple):
    """What the system says of a file. While these stay the same, so do its contents."""

    modified: int  # in nanoseconds
    size: int
    inode: int


class ListedFile:
    """A file whose offsets or labels a source has read once, and goes on using.

    Make it before reading the file, so that a change during the reading is noticed too.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._accepted_status = self._read_status()
        self._refused_status: _Status | None = None  # so that a changed file is compared only once

    @property
    def modified(self) -> int:
        """The file's time of modification, in nanoseconds, when it was last found to match what was read of it."""
        return self._accepted_status.modified

    def open(self, is_buffered: bool = True) -> BinaryIO:
        return self.path.open("rb", buffering=-1 if is_buffered else 0)

    def _read_status(self) -> _Status:
        status = self.path.stat()
        return _Status(status.st_mtime_ns, status.st_size, status.st_ino)

    def check(self, still_matches: Callable[[], bool]) -> None:
        """Raise FileChanged unless what the source read of the file still holds.

        `still_matches` reads the file again and compares. It is called only if the file's status has changed, and lets
        a file pass that was only touched, or replaced by a copy.
        """
        try:
            status = self._read_status()
        except OSError as error:
            raise FileChanged(error.strerror or str(error)) from error
        if status == self._accepted_status:
            return
        if status == self._refused_status or not still_matches():
            self._refused_status = status
            raise FileChanged(f"{self.path.name} has changed since the source was opened; open it again")
        self._accepted_status = status


def listed_file(path: Path) -> ListedFile | RemoteFile:
    return RemoteFile(path) if is_remote(path) else ListedFile(path)


class MappedFile:
    """A file that is mapped into memory. Reading past its end, once it is cut short, would kill the process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        status = self.path.stat()
        self._inode = status.st_ino
        self._mapped_size = status.st_size

    def current_size(self) -> int | None:
        """The file's size in bytes; or None if it was deleted or replaced, which leaves the mapping as it was."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_size if status.st_ino == self._inode else None

    def problem(self) -> str | None:
        """Why the mapping must not be read any more, or None if it is safe."""
        size = self.current_size()
        if size is None or size == self._mapped_size:
            return None
        sizes = f"it had {self._mapped_size:,} bytes, and now has {size:,}"
        return f"{self.path} was rewritten while it was open: {sizes}. Open it again"

    def check(self, row: int) -> None:
        """Raise BadSample if the mapping is unsafe. `row` is the first of the requested samples that needs it."""
        if problem := self.problem():
            raise BadSample(row, problem)
