"""Answer a source's questions about remote files and folders, with few waits.

Sources ask about one file after another, and a request takes a thousand times as long as a system call. So answers are
kept, a folder is listed once it has been asked about a few times, and a run of questions about neighbours is answered
ahead, in batches that grow.
"""

import errno
import io
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import BinaryIO, NamedTuple

from pixfeed.errors import with_urls
from pixfeed.sources.remote.mounts import is_mount_point, object_at, path_beside
from pixfeed.storage import listing, reading
from pixfeed.storage.errors import AccessRefused, ObjectMissing, StorageError
from pixfeed.storage.urls import Range, StoredObject

_QUESTIONS_BEFORE_LISTING = 8
_GROWTH = 4  # of each batch over the one before
_LARGEST_BATCH = 1024
_SMALL_FILE_BYTES = 1 << 20  # a larger file is read piece by piece
_MOST_KEPT_BYTES = 1 << 28
_ANNOTATION_SUFFIXES = (".txt", ".xml", ".json")  # of the files that sources read one after another


class _Listing(NamedTuple):
    """The sorted names in a folder. There are none if it is missing, or if a web server has no page for it."""

    folders: list[str]
    files: list[str]


class RemoteTree:
    """What has been learnt of remote paths while one data set is opened. It raises what the system would for files.

    Attributes:
        failure: the first StorageError that is final. Sources put up with files that they cannot read, but must not
            take a store's failure for one, so it is raised again once they are made.
        refusal: the first refusal to list or describe. Stores also refuse what does not exist, so that is no failure.
        has_found: whether any request has found something.
    """

    def __init__(self) -> None:
        self.failure: StorageError | None = None
        self.refusal: AccessRefused | None = None
        self.has_found = False
        self._listings: dict[str, _Listing | AccessRefused] = {}
        self._files: dict[str, StoredObject | None] = {}
        self._starts: dict[str, bytes | None] = {}  # the first bytes of files; all of them, if they are small
        self._kept_bytes = 0
        self._questions: Counter[str] = Counter()  # by folder
        self._batches: Counter[tuple[str, str]] = Counter()  # by folder, and by the suffix of what was wanted

    @contextmanager
    def noting_failure(self, unless: tuple[type[StorageError], ...] = ()) -> Iterator[None]:
        if self.failure:
            raise self.failure
        try:
            yield
        except StorageError as error:
            if not isinstance(error, unless):
                self.failure = error
            elif isinstance(error, AccessRefused):
                self.refusal = self.refusal or error
            raise

    # Folders.

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """The sorted names of a folder's folders, and those of its files."""
        folder = os.path.normpath(folder)
        listed = self._listing(folder)
        if isinstance(listed, AccessRefused):
            raise PermissionError(str(listed))
        if not any(listed) and not self.is_folder(folder):
            raise _not_found(folder)
        return listed

    def is_folder(self, path: str) -> bool:
        path = os.path.normpath(path)
        if is_mount_point(path):
            return True
        parent, name = os.path.split(path)
        if around := self._known_listing(parent):
            return _holds(around.folders, name)
        self._listing(path)
        return self._known_listing(path) is not None

    def _known_listing(self, folder: str) -> _Listing | None:
        """A folder's listing, if it has been made and has anything in it."""
        listed = self._listings.get(folder)
        return listed if isinstance(listed, _Listing) and any(listed) else None

    def _listing(self, folder: str) -> _Listing | AccessRefused:
        if folder not in self._listings:
            parent, name = os.path.split(folder)
            around = self._known_listing(parent)
            if is_mount_point(folder) or (around and not _holds(around.folders, name)):
                return _Listing([], [])
            with suppress(AccessRefused):  # it may be a neighbour's
                self._list(self._batch(folder, around.folders if around else [], "", self._listings))
        if folder not in self._listings:
            try:
                self._list([folder])
            except AccessRefused as error:
                self._listings[folder] = error
        return self._listings[folder]

    def _list(self, folders: list[str]) -> None:
        with self.noting_failure(unless=(AccessRefused,)):
            found = listing.list_folders([object_at(folder) for folder in folders])
        for folder, (inner, files) in zip(folders, found, strict=True):
            names = [file.name for file in files]
            self._listings[folder] = _Listing([one.name for one in inner], names)
            self._files.update(zip([f"{folder}/{name}" for name in names], files, strict=True))
            self.has_found |= bool(inner or files)

    def _batch(self, path: str, names: list[str], suffix: str, known: Iterable[str]) -> list[str]:
        """A path, and those after it in its folder's `names` that are worth asking for with it."""
        folder, name = os.path.split(path)
        size = min(_GROWTH ** self._batches[folder, suffix], _LARGEST_BATCH)
        self._batches[folder, suffix] += size < _LARGEST_BATCH
        first = bisect_left(names, name) + 1
        following = (f"{folder}/{other}" for other in names[first : first + 2 * size] if other.endswith(suffix))
        return [path, *islice((other for other in following if other not in known), size - 1)]

    def _listing_around(self, path: str) -> _Listing | None:
        """The listing of a file's folder, if it is known. It is made once enough files there have been asked for."""
        folder = os.path.dirname(path)
        self._questions[folder] += 1
        if self._questions[folder] > _QUESTIONS_BEFORE_LISTING:
            self._listing(folder)
        return self._known_listing(folder)

    def files_matching(self, pattern: str) -> list[str]:
        """The files that a glob matches, or that lie at any depth under a folder."""
        find = listing.files_under if self.is_folder(pattern) else listing.glob
        if find is listing.glob and not listing.has_wildcards(object_at(pattern)):
            return []
        with self.noting_failure():
            found = {path_beside(pattern, file): file for file in find(object_at(pattern))}
        self._files |= found
        self.has_found |= bool(found)
        return list(found)

    # Files.

    def is_file(self, path: str) -> bool:
        path = os.path.normpath(path)
        if path not in self._files and not self._listing_around(path):
            self.describe_all([path])
        return self._files.get(path) is not None

    def as_listed(self, path: str) -> StoredObject | None:
        """What is known of a file without asking."""
        return self._files.get(path)

    def describe_all(self, paths: Sequence[str]) -> None:
        """Learn the sizes and versions of many files at once."""
        unknown = [path for path in paths if not is_mount_point(path) and self._lacks_size(path)]
        with suppress(AccessRefused), self.noting_failure(unless=(AccessRefused,)):
            found = listing.describe_all([object_at(path) for path in unknown], missing_ok=True) if unknown else []
            self._files.update(zip(unknown, found, strict=True))
            self.has_found |= any(found)

    def _lacks_size(self, path: str) -> bool:
        known = self._files.get(path)
        return known.size is None if known else path not in self._files

    def described(self, path: str) -> StoredObject:
        """A file, with its size and version."""
        path = os.path.normpath(path)
        if self._lacks_size(path):
            with suppress(ObjectMissing), self.noting_failure(unless=(ObjectMissing,)):
                self._files[path] = listing.describe(object_at(path))
                self.has_found = True
        if (item := self._files.get(path)) is None:
            raise _not_found(path)
        return item

    def open(self, path: str, open_large: Callable[[str], BinaryIO]) -> BinaryIO:
        """A small file in memory, or else what `open_large` gives."""
        path = os.path.normpath(path)
        if path not in self._starts:
            around = self._listing_around(path)
            suffix = os.path.splitext(path)[1]
            if around and path not in self._files:
                raise _not_found(path)
            names = around.files if around and suffix.lower() in _ANNOTATION_SUFFIXES else []
            self._read_starts(self._batch(path, names, suffix, self._starts))
        content = self._starts[path]
        if content is None:
            raise _not_found(path)
        return io.BytesIO(content) if len(content) < _SMALL_FILE_BYTES else open_large(path)

    def _read_starts(self, paths: list[str]) -> None:
        if self._kept_bytes > _MOST_KEPT_BYTES:
            self._starts.clear()
            self._kept_bytes = 0
        ranges = [Range(self._files.get(path) or object_at(path), 0, _SMALL_FILE_BYTES) for path in paths]
        with self.noting_failure():
            contents = reading.read_ranges(ranges, missing_ok=True)
        for path, content in zip(paths, contents, strict=True):
            self._starts[path] = None if content is None else bytes(content)
            self._kept_bytes += len(content or b"")
            self.has_found |= content is not None


def _holds(names: list[str], name: str) -> bool:
    place = bisect_left(names, name)
    return names[place : place + 1] == [name]


def _not_found(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), with_urls(path))
