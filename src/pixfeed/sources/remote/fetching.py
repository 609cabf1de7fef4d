"""Bring samples' bytes into memory: from the loader's `cache_dir` if they are there, and otherwise from their store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import PLACE, InMemory
from pixfeed.sources.remote.opening import noting_failure
from pixfeed.storage.errors import ObjectMissing, StorageError
from pixfeed.storage.urls import Range
from pixfeed.support.addresses import address_of
from pixfeed.system.stores.lent import LENT_STORE

_JOB_BYTES = 64 << 20
_FEWEST_SAMPLES_PER_JOB = 16
_NOTHING = np.zeros(1, np.uint8)[:0]


@dataclass(frozen=True)
class Fetched(InMemory):
    """Images that have been fetched. Its `owner` starts with each one's buffer, or None if there is no such object."""

    owner: Sequence[Any]

    def content(self, row: int) -> Any:
        if self.owner[row] is None:
            raise FileNotFoundError("it does not exist")
        return super().content(row)


def as_fetched(contents: Sequence[Any]) -> Fetched:
    """The location of files that are in these buffers."""
    places = np.zeros(len(contents), PLACE)
    places["data"] = addresses_of(contents)
    places["size"] = [0 if content is None else len(content) for content in contents]
    return Fetched(places, contents, None, None)


def addresses_of(contents: Sequence[Any]) -> list[int]:
    return [address_of(_NOTHING if content is None else np.frombuffer(content, np.uint8)) for content in contents]


def download(ranges: Sequence[Range], missing_ok: bool = False) -> list[Any]:
    """As `read_ranges`. But an object that must be there is a shard, whose absence is no one sample's fault."""
    from pixfeed.storage.reading import read_ranges  # not at the top: it loads asyncio

    with noting_failure():
        try:
            return read_ranges(ranges, missing_ok) if ranges else []
        except ObjectMissing as error:
            message = str(error)
        raise StorageError(message)


def fetch(ranges: Sequence[Range], missing_ok: bool = False) -> list[Any]:
    """As `download`, by way of the cache. The objects must have their sizes and versions for that."""
    return cached(
        lambda: [record_name(wanted) for wanted in ranges],
        lambda rows: download([ranges[row] for row in rows], missing_ok),
        len(ranges),
    )


def record_name(wanted: Range) -> bytes:
    """What the cache knows some bytes by. It changes when their object does."""
    item = wanted.item
    name = f"{item.url} {item.store.selection} {item.size} {item.version} {wanted.start} {wanted.end}"
    return name.encode(errors="surrogateescape")


def has_cache() -> bool:
    return LENT_STORE.get() is not None


def cached(names: Callable[[], list[bytes]], make: Callable[[Sequence[int]], list[Any]], count: int) -> list[Any]:
    """So many records. `make` gets the rows of those that the cache lacks, and its results are kept, unless None."""
    store = LENT_STORE.get()
    if store is None or not count:
        return make(range(count))
    all_names = names()
    contents: list[Any] = list(store.get(all_names))
    lacking = [row for row, content in enumerate(contents) if content is None]
    if lacking:
        for row, content in zip(lacking, make(lacking), strict=True):
            contents[row] = content
        if kept := [row for row in lacking if contents[row] is not None and len(contents[row])]:
            store.put([all_names[row] for row in kept], [contents[row] for row in kept])
    return contents


def samples_per_job(usual: int, sizes: NDArray[np.int64] | Sequence[float]) -> int:
    """How many samples of such sizes to fetch together. All their bytes are held until the last is decoded."""
    mean_size = max(float(np.mean(sizes)), 1) if len(sizes) else 1
    return int(np.clip(_JOB_BYTES / mean_size, _FEWEST_SAMPLES_PER_JOB, usual))
