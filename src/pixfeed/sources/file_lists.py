"""Hold a list of files, and locate them wherever they are: on a disk, in zip files, or behind URLs."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InFiles, Stored, in_files
from pixfeed.sources.archives.zip_reader import ZippedFiles, members_among
from pixfeed.sources.remote.fetching import samples_per_job
from pixfeed.sources.remote.files import RemoteFiles
from pixfeed.sources.remote.mounts import mounts_in
from pixfeed.sources.remote.opening import expanded
from pixfeed.storage.urls import is_url


def files_at(paths: Iterable[str | os.PathLike[str]]) -> InFiles:
    """As `in_files`, for paths of which some may be URLs."""
    given = list(paths)
    files = in_files(given)
    if b"://" not in files.paths:
        return files
    return in_files(expanded(path) if is_url(path) else path for path in given)


class FileLocator:
    """Locates the files of a list, by their positions in it."""

    def __init__(self, files: InFiles) -> None:
        self._files = files
        self._mounts = mounts_in(files.paths)  # they are pickled with the paths, which need them
        self.is_remote = bool(self._mounts)
        members = members_among(files)
        is_all_zipped = sum(map(len, members.values())) == len(files.starts)
        self._remote = RemoteFiles(files) if self.is_remote and not is_all_zipped else None
        self._zipped = ZippedFiles(len(files.starts), members) if members else None

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self._zipped.locate(indices, self._locate_whole) if self._zipped else self._locate_whole(indices)

    def _locate_whole(self, indices: NDArray[np.int64]) -> Stored:
        return self._remote.locate(indices) if self._remote else InFiles(self._files.paths, self._files.starts[indices])

    def samples_per_job(self, usual: int) -> int:
        """How many of them are worth locating at once."""
        if self._zipped:
            return self._zipped.samples_per_job(usual)
        return samples_per_job(usual, self._remote.known_sizes) if self._remote else usual
