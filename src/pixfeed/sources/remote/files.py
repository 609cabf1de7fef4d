"""Remote files: many that are each an image, and single ones that hold many, such as a zip file or a shard."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InFiles, Stored, join_locations
from pixfeed.sources.remote.fetching import as_fetched, fetch, has_cache
from pixfeed.sources.remote.mounts import is_remote, mount_of, object_at
from pixfeed.sources.remote.opening import remote_tree
from pixfeed.storage.urls import Range, StoredObject

_UNKNOWN = -1  # as a size
_BUFFER_BYTES = 4 << 20


class RemoteFile:
    """What a `ListedFile` is for a local one. It has nothing to check, since every read checks the object's version."""

    modified = 0

    def __init__(self, path: Path) -> None:
        self.path = path
        self.item = remote_tree().described(str(path))
        self._mount = mount_of(path)  # it is pickled with the path, which needs it

    def check(self, still_matches: Callable[[], bool]) -> None:
        pass

    def open(self, is_buffered: bool = True) -> BinaryIO:
        """Open it for reading. Without a buffer, each read is a request for just those bytes."""
        from pixfeed.storage.reading import ObjectFile  # not at the top: it loads asyncio

        file: Any = ObjectFile(self.item, fetch)
        return io.BufferedReader(file, _BUFFER_BYTES) if is_buffered else file


class RemoteFiles:
    """Locates whole files, some or all of them remote. Those must keep the version that they were listed with."""

    def __init__(self, files: InFiles) -> None:
        self._files = files
        paths = os.fsdecode(files.paths[:-1]).split("\0")
        self._is_remote = np.fromiter(map(is_remote, paths), bool, len(paths))
        tree = remote_tree()
        tree.describe_all([paths[self._is_remote.argmax()]])  # so that something is known of their sizes
        self._sizes = np.full(len(paths), _UNKNOWN)
        self._versions = np.zeros(len(paths), np.dtypes.StringDType())
        self._note(np.arange(len(paths)), list(map(tree.as_listed, paths)))

    @property
    def known_sizes(self) -> NDArray[np.int64]:
        return np.extract(self._sizes != _UNKNOWN, self._sizes)

    def _note(self, indices: NDArray[np.int64], items: list[StoredObject | None]) -> None:
        self._versions[indices] = [(item and item.version) or "" for item in items]
        self._sizes[indices] = [_UNKNOWN if item is None or item.size is None else item.size for item in items]

    def _objects(self, indices: NDArray[np.int64]) -> list[StoredObject]:
        known = zip(indices.tolist(), self._sizes[indices].tolist(), self._versions[indices].tolist(), strict=True)
        return [
            object_at(os.fsdecode(self._files.path(index)), None if size == _UNKNOWN else size, version or None)
            for index, size, version in known
        ]

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        is_remote = self._is_remote[indices]
        if is_remote.all():
            return self._fetch(indices)
        local = InFiles(self._files.paths, self._files.starts[indices[~is_remote]])
        if not is_remote.any():
            return local
        remote = self._fetch(indices[is_remote])
        return join_locations([(np.flatnonzero(~is_remote), local), (np.flatnonzero(is_remote), remote)])

    def _fetch(self, indices: NDArray[np.int64]) -> Stored:
        from pixfeed.storage.listing import describe_all  # not at the top: it loads asyncio

        distinct, places = np.unique(indices, return_inverse=True)  # tiles and clips ask for a file many times
        unknown = distinct[self._sizes[distinct] == _UNKNOWN]
        if len(unknown) and has_cache():  # without a version, an earlier run's record might be of another file
            self._note(unknown, describe_all(self._objects(unknown), missing_ok=True))
        contents = fetch([Range(item) for item in self._objects(distinct)], missing_ok=True)
        return as_fetched([contents[place] for place in places.tolist()])
