"""The folder that a pack is written to, on a disk or behind a URL. A file appears there only when it is whole."""

import io
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pixfeed.errors import printable
from pixfeed.sources.archives import pack_format
from pixfeed.sources.remote.mounts import is_remote, mount_of, object_at
from pixfeed.storage.listing import list_folders
from pixfeed.storage.reading import read_ranges
from pixfeed.storage.urls import WEB_SCHEMES, Range
from pixfeed.storage.writing import write

_UNFINISHED_SUFFIX = ".pixfeed-unfinished"


class LocalFolder:
    """A folder on a disk."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        """The names in the folder, without files that were never finished. The folder is made if need be."""
        self.path.mkdir(parents=True, exist_ok=True)
        return [name for name in os.listdir(self.path) if not name.endswith(_UNFINISHED_SUFFIX)]

    def write(self, name: str, write_to: Callable[[Any], object]) -> None:
        """`write_to` gets a stream to a hidden file, which takes the name once all of it is safely on the disk."""
        temporary = self.path / f".{uuid.uuid4().hex}{_UNFINISHED_SUFFIX}"
        try:
            with temporary.open("wb") as stream:
                write_to(stream)
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(self.path / name)
        finally:
            temporary.unlink(missing_ok=True)

    def shard(self, name: str, write_to: Callable[[Any], object]) -> tuple[Any, int]:
        """A shard's record batch, as a reader will have it, and its size. It is written unless an earlier run did."""
        file = self.path / name
        if not file.exists():
            self.write(name, write_to)
        return pack_format.read_shard(file), file.stat().st_size

    def tidy(self) -> None:
        """Delete what runs that were killed have left."""
        for leftover in self.path.glob(f".*{_UNFINISHED_SUFFIX}"):
            leftover.unlink(missing_ok=True)


class RemoteFolder:
    """A folder in a store, with the methods of `LocalFolder`. A store shows an object only when it is whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mount = mount_of(path)  # it goes with this to a cluster, where the path would otherwise mean nothing
        self._folder = object_at(path)
        if self._folder.store.scheme in WEB_SCHEMES:
            raise ValueError(printable(f"{path} is on a web server, which cannot be written to"))

    def names(self) -> list[str]:
        [(folders, files)] = list_folders([self._folder])
        return [entry.name for entry in folders + files]

    def write(self, name: str, write_to: Callable[[Any], object]) -> bytes:
        stream = io.BytesIO()
        write_to(stream)
        content = stream.getvalue()
        write(self._folder / name, content)
        return content

    def shard(self, name: str, write_to: Callable[[Any], object]) -> tuple[Any, int]:
        [content] = read_ranges([Range(self._folder / name)], missing_ok=True)
        if content is None:
            content = self.write(name, write_to)
        return pack_format.batch_in(content), len(content)

    def tidy(self) -> None:
        pass


def folder_at(path: Path) -> LocalFolder | RemoteFolder:
    return RemoteFolder(path) if is_remote(path) else LocalFolder(path)
