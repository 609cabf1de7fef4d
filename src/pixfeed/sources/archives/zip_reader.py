"""Locate a source's images in zip files."""

import os
import zipfile
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, Stored, in_files, join_locations
from pixfeed.errors import BadSample, FileChanged
from pixfeed.sources.archives.zip_directory import ZipDirectory, digest_of, inside_zip
from pixfeed.sources.archives.zip_members import READ_ERRORS, content_start, read_member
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

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        try:
            with self._file.path.open("rb", buffering=0) as stream:
                self._file.check(self._still_matches)  # after opening, so that no replacement slips by
                members = self._members_with_starts(stream.fileno(), indices)
                if members["method"].any():
                    return InBytes(_read_members(stream.fileno(), members))
        except (FileChanged, OSError) as error:
            raise BadSample(0, str(error)) from error
        modified = np.full(len(indices), self._file.modified)
        path_starts = np.zeros(len(indices), np.int64)
        return InFiles(self._path.paths, path_starts, members["start"].copy(), members["size"].copy(), modified)

    def _members_with_starts(self, descriptor: int, indices: NDArray[np.int64]) -> NDArray[np.void]:
        """A member's header is read when it is first needed, so that opening need not seek through the whole file."""
        members = self._members[indices]
        rows = np.flatnonzero(members["start"] == 0)
        starts = []
        for row, header in zip(rows.tolist(), members["header"][rows].tolist(), strict=True):
            try:
                starts.append(content_start(descriptor, header))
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

    def __init__(self, files: InFiles, members: dict[ZipDirectory, dict[int, str]]) -> None:
        self._files = files
        self._readers = [ZipReader(directory, list(names.values())) for directory, names in members.items()]
        self._reader_numbers = np.full(len(files.starts), -1)  # it stays so for a file that is in no zip file
        self._places = np.zeros(len(files.starts), np.int64)  # among its reader's members
        for number, names in enumerate(members.values()):
            self._reader_numbers[list(names)] = number
            self._places[list(names)] = np.arange(len(names))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        numbers = self._reader_numbers[indices]
        parts = []
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            try:
                parts.append((rows, self._locate_part(number, indices[rows])))
            except BadSample as error:
                error.sample = int(rows[error.sample])
                raise
        return parts[0][1] if len(parts) == 1 else join_locations(parts)

    def _locate_part(self, reader_number: int, indices: NDArray[np.int64]) -> Stored:
        if reader_number < 0:
            return InFiles(self._files.paths, self._files.starts[indices])
        return self._readers[reader_number].locate(self._places[indices])


def zipped_among(files: InFiles) -> ZippedFiles | None:
    """What locates these files, if they are in zip files. The first and the last tell, since there may be millions."""
    if not any(inside_zip(os.fsdecode(files.path(row))) for row in (0, -1)):
        return None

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
    return ZippedFiles(files, members)


def _read_members(descriptor: int, members: NDArray[np.void]) -> list[bytes]:
    """The members' contents. Several threads inflate many. Raises BadSample."""
    rows = list(enumerate(members.tolist()))
    tasks = [rows[first : first + _MEMBERS_PER_TASK] for first in range(0, len(rows), _MEMBERS_PER_TASK)]
    if len(tasks) == 1:
        return _read_rows(descriptor, rows)
    parts = map_tasks("threads", _INFLATING_THREADS, _read_rows, descriptor, tasks)
    return [content for contents in parts for content in contents]


def _read_rows(descriptor: int, rows: list[tuple[int, tuple[int, ...]]]) -> list[bytes]:
    contents = []
    for row, member in rows:
        try:
            contents.append(read_member(descriptor, member))
        except ValueError as error:
            raise BadSample(row, str(error)) from None
    return contents
