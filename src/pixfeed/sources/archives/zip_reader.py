"""Locate a source's images in zip files."""

import os
import zipfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, Stored, in_files, join_locations
from pixfeed.errors import BadSample, FileChanged
from pixfeed.sources.archives.zip_directory import ZipDirectory, digest_of, inside_zip
from pixfeed.sources.archives.zip_members import READ_ERRORS, ReadAt, content_start, read_member
from pixfeed.sources.joining import among
from pixfeed.sources.remote.fetching import as_fetched, fetch, samples_per_job
from pixfeed.sources.remote.files import RemoteFile
from pixfeed.storage.urls import Range
from pixfeed.support.parallel import map_tasks

_INFLATING_THREADS = 4
_MEMBERS_PER_TASK = 32


class ZipReader:
    """Some members of one zip file, which are numbered in the order of their `names`."""

    def __init__(self, directory: ZipDirectory, names: list[str]) -> None:
        self._file = directory.file
        self._path = in_files([directory.file.path])
        self._directory_digest = directory.digest
        self._members = directory.members(names)
        self.is_remote = isinstance(self._file, RemoteFile)
        self._ends = directory.ends_of(self._members) if self.is_remote else np.zeros(0, np.int64)

    def samples_per_job(self, usual: int) -> int:
        return samples_per_job(usual, self._members["size"]) if self.is_remote else usual

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        if isinstance(self._file, RemoteFile):
            return self._fetch(self._file, indices)
        try:
            with self._file.open(is_buffered=False) as stream:
                self._file.check(self._still_matches)  # after opening, so that no replacement slips by
                read_at = partial(os.pread, stream.fileno())
                members = self._members_with_starts(read_at, indices)
                if members["method"].any():
                    return InBytes(_read_members(read_at, members))
        except (FileChanged, OSError) as error:
            raise BadSample(0, str(error)) from error
        modified = np.full(len(indices), self._file.modified)
        path_starts = np.zeros(len(indices), np.int64)
        return InFiles(self._path.paths, path_starts, members["start"].copy(), members["size"].copy(), modified)

    def _fetch(self, file: RemoteFile, indices: NDArray[np.int64]) -> Stored:
        """One request brings each member with its header."""
        spans = sorted(set(zip(self._members["header"][indices].tolist(), self._ends[indices].tolist(), strict=True)))
        pieces = fetch([Range(file.item, *span) for span in spans])
        headers = [header for header, _ in spans]

        def read_at(size: int, offset: int) -> memoryview:
            number = bisect_right(headers, offset) - 1
            return memoryview(pieces[number])[offset - headers[number] :][:size]

        members = self._members_with_starts(read_at, indices)
        if members["method"].any():
            return InBytes(_read_members(read_at, members))
        return as_fetched(list(map(read_at, members["size"].tolist(), members["start"].tolist())))

    def _members_with_starts(self, read_at: ReadAt, indices: NDArray[np.int64]) -> NDArray[np.void]:
        """A member's header is read when it is first needed, so that opening need not seek through the whole file."""
        members = self._members[indices]
        rows = np.flatnonzero(members["start"] == 0)
        starts = []
        for row, header in zip(rows.tolist(), members["header"][rows].tolist(), strict=True):
            try:
                starts.append(content_start(read_at, header))
            except ValueError as error:
                raise BadSample(row, str(error)) from None
        members["start"][rows] = starts
        self._members["start"][indices[rows]] = starts
        return members

    def _still_matches(self) -> bool:
        try:
            with zipfile.ZipFile(self._file.path) as archive:
                return digest_of(archive.infolist()) == self._directory_digest
        except READ_ERRORS:
            return False


class ZippedFiles:
    """Files of which some have paths that lead into zip files, such as `set.zip/train/a.jpg`."""

    def __init__(self, count: int, members: dict[ZipDirectory, dict[int, str]]) -> None:
        self._readers = [ZipReader(directory, list(names.values())) for directory, names in members.items()]
        self._reader_numbers = np.full(count, -1)  # it stays so for a file that is in no zip file
        self._places = np.zeros(count, np.int64)  # among its reader's members
        for number, names in enumerate(members.values()):
            self._reader_numbers[list(names)] = number
            self._places[list(names)] = np.arange(len(names))

    def samples_per_job(self, usual: int) -> int:
        return min(reader.samples_per_job(usual) for reader in self._readers)

    def locate(self, indices: NDArray[np.int64], locate_others: Callable[[NDArray[np.int64]], Stored]) -> Stored:
        numbers = self._reader_numbers[indices]
        parts = []
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            with among(rows):
                if number < 0:
                    parts.append((rows, locate_others(indices[rows])))
                else:
                    parts.append((rows, self._readers[number].locate(self._places[indices[rows]])))
        return parts[0][1] if len(parts) == 1 else join_locations(parts)


def members_among(files: InFiles) -> dict[ZipDirectory, dict[int, str]]:
    """The names of the files that are in zip files, by position. The first and the last tell if there are any."""
    if not any(inside_zip(os.fsdecode(files.path(row))) for row in (0, -1)):
        return {}

    directories: dict[str, ZipDirectory] = {}
    places: dict[str, tuple[ZipDirectory, str] | None] = {}  # of the files' folders
    members: dict[ZipDirectory, dict[int, str]] = defaultdict(dict)
    for index, path in enumerate(os.fsdecode(files.paths[:-1]).split("\0")):
        folder, _, own_name = path.rpartition("/")
        if folder not in places:
            place = inside_zip(folder)
            places[folder] = place and (directories.setdefault(str(place[0].file.path), place[0]), place[1])
        if place := places[folder]:
            directory, inner_folder = place
            name = f"{inner_folder}/{own_name}" if inner_folder else own_name
            if name in directory.rows:  # a missing one is reported when its turn comes
                members[directory][index] = name
    return members


def _read_members(read_at: ReadAt, members: NDArray[np.void]) -> list[bytes]:
    """The members' contents. Several threads inflate many. Raises BadSample."""
    rows = list(enumerate(members.tolist()))
    tasks = [rows[first : first + _MEMBERS_PER_TASK] for first in range(0, len(rows), _MEMBERS_PER_TASK)]
    if len(tasks) == 1:
        return _read_rows(read_at, rows)
    parts = map_tasks("threads", _INFLATING_THREADS, _read_rows, read_at, tasks)
    return [content for contents in parts for content in contents]


def _read_rows(read_at: ReadAt, rows: list[tuple[int, tuple[int, ...]]]) -> list[bytes]:
    contents = []
    for row, member in rows:
        try:
            contents.append(read_member(read_at, member))
        except ValueError as error:
            raise BadSample(row, str(error)) from None
    return contents
