"""The files of a stream, on a disk or in a store. A subclass reads one format."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.streams.records import Record
from pixfeed.storage.errors import StorageError
from pixfeed.storage.urls import is_url, resolve, shown
from pixfeed.support.threads import stop_if_cancelled

# A set is quick to count within these. They are part of the seeded order.
_MOST_COUNTED_SHARDS = 1024
_MOST_COUNTED_BYTES = 1 << 32


@dataclass(frozen=True)
class Shards(ABC):
    """A stream's files, by their numbers. None is touched until it is read, so there may be very many."""

    paths: list[str] = field(repr=False)  # these and the options may hold credentials
    storage_options: StorageOptions = field(repr=False)
    read_bytes: int  # how many are read at once
    image: str | None  # the user's choice, if any

    @abstractmethod
    def records(self, shard: int, first_row: int = 0, offset: int = 0) -> Iterator[Record]:
        """A shard's samples from one on. `offset` is the `end` of the one before it.

        Damage gives records that have a problem. What the disk or the store raises is passed on.
        """

    @abstractmethod
    def has_targets(self, record: Record) -> bool:
        """Whether a sample has further pictures, or objects."""

    def index_of(self, record: Record) -> int:
        """A sample's index, which is the same in every pass. Shards of equal length leave no gaps between those."""
        return record.row * len(self) + record.shard

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, shard: int) -> str:
        """A shard's path or URL, without credentials."""
        return shown(self.paths[shard])

    def count(self, shard: int) -> int:
        """How many records a shard gives."""
        count = 0
        for record in self.records(shard):
            stop_if_cancelled()
            count = record.row + 1
        return count

    def is_quick_to_count(self, first_size: int) -> bool:
        """Whether it would not take long to count every shard, going by the first one's size in bytes."""
        return len(self) <= _MOST_COUNTED_SHARDS and first_size * len(self) <= _MOST_COUNTED_BYTES

    def size(self, shard: int) -> int:
        """A shard's size in bytes, or 0 if its server does not say."""
        path = self.paths[shard]
        if not is_url(path):
            return os.path.getsize(path)
        from pixfeed.storage.listing import describe  # not at the top, here and below: these load asyncio

        return describe(resolve(path, self.storage_options)).size or 0

    def open(self, shard: int, offset: int) -> io.BufferedReader:
        """Open a shard that will be read from `offset` to its end."""
        path = self.paths[shard]
        if not is_url(path):
            raw = io.FileIO(path)
            raw.seek(offset)
            return io.BufferedReader(raw, self.read_bytes)
        from pixfeed.storage.reading import ObjectStream

        stream = ObjectStream(resolve(path, self.storage_options), offset, self.read_bytes)
        return io.BufferedReader(stream, self.read_bytes)

    def open_seekable(self, shard: int) -> io.BufferedReader:
        """Open a shard that will be read here and there."""
        path = self.paths[shard]
        if not is_url(path):
            return open(path, "rb")
        from pixfeed.storage.listing import describe
        from pixfeed.storage.reading import ObjectFile

        file = ObjectFile(describe(resolve(path, self.storage_options)))
        return io.BufferedReader(file, self.read_bytes // 4)  # so that small columns share a request


def is_storage_error(error: Exception) -> bool:
    """Whether the store or the system has failed. Libraries raise OSError for damaged bytes too, but with no number."""
    return isinstance(error, StorageError) or (isinstance(error, OSError) and error.errno is not None)
