"""Keep the headers of the files whose pixels are kept. Reading one may mean reading all its file, or asking Pillow."""

import time

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.protocol import NativeDecoder
from pixfeed.decoders.records import ImageHeader, Input
from pixfeed.decoders.registry import DECODERS
from pixfeed.loader.caches.keys import is_only_on_disk, key_of_options, mix, place_of, stamp_of
from pixfeed.native.compiler import brief_routine, routine
from pixfeed.native.memory import Pointer, Struct, assign, cast
from pixfeed.native.picture import DONE, FOREIGN
from pixfeed.system.file_stamps import settled_by
from pixfeed.system.libc import nanoseconds, times_asleep
from pixfeed.system.stores.store import Record, Records, Store

_IS_NATIVE = np.array([False, *(isinstance(decoder, NativeDecoder) for decoder in DECODERS)])
_NANOSECONDS_PER_HIT = 20_000
_SLOW_STAMP = 200_000  # nanoseconds
_SLOW_STAMPS_BORNE = 4  # in one table


class KnownFile(Struct):
    """What reading a file's header found."""

    stamp: int
    decoder: int
    candidates: int
    header: ImageHeader
    nanoseconds: int  # that fetching its kept pixels takes


_KNOWN_BYTES = KnownFile.dtype.itemsize


@brief_routine
def _ask(records: Pointer[Record], inputs: Pointer[Input], count: int, options: int) -> int:
    for row in range(count):
        if is_only_on_disk(inputs[row]):
            records[row].key = mix(place_of(inputs[row], 0), options)
            records[row].end = _KNOWN_BYTES
    return 0


@routine
def _recall(
    records: Pointer[Record], inputs: Pointer[Input], count: int, settled: int, like: Pointer[KnownFile]
) -> int:
    """Give the inputs the headers that were found, if their files are the same. Those of the others get the size -1.

    It gives up where the disk is slow, since headers are then read many at a time.
    """
    slow_stamps = 0
    sleeps = times_asleep()
    for row in range(count):
        record = records[row]
        image = inputs[row]
        if not record.address or record.size != _KNOWN_BYTES:
            continue
        known = cast(record.address, like)[0]
        start = nanoseconds()
        if stamp_of(image, settled) == known.stamp:
            assign(image.header, known.header)
            image.recognition.decoder = known.decoder
            image.recognition.candidates = known.candidates
            image.result.is_native = _IS_NATIVE[known.decoder] != 0
            image.result.status = DONE if image.result.is_native else FOREIGN  # in case its pixels are not found
            image.cache.is_recalled = True
            image.cache.nanoseconds = known.nanoseconds
        else:
            record.size = -1
        taken = nanoseconds() - start
        if taken > _NANOSECONDS_PER_HIT and times_asleep() > sleeps:  # a busy core does not put it to sleep
            sleeps = times_asleep()
            image.cache.nanoseconds += taken  # since it is stamped again when it runs
            slow_stamps += taken > _SLOW_STAMP
            if slow_stamps > _SLOW_STAMPS_BORNE:
                break
    return 0


def _records_for(table: NDArray[np.void], decoding: Decoding) -> Records:
    records = np.zeros(len(table), Record.dtype)
    _ask(records, table, len(table), key_of_options(decoding))
    return records


def lack_headers(store: Store, table: NDArray[np.void], decoding: Decoding) -> NDArray[np.bool_]:
    """Which of these Inputs would have their headers in the store if their pixels were kept, and do not."""
    records = _records_for(table, decoding)
    store.find(records[:, None])
    return np.asarray((records["key"] != 0) & (records["address"] == 0))


def recall_headers(store: Store, table: NDArray[np.void], decoding: Decoding) -> None:
    """Fill in the headers that the store has, in a table of Inputs."""
    records = _records_for(table, decoding)
    memory = store.find(records[:, None])
    if records["address"].any():
        _recall(records, table, len(table), settled_by(time.time_ns()), 0)
        if (is_stale := records["size"] < 0).any():
            store.forget(records["key"][is_stale])
    del memory


def keep_headers(
    store: Store, table: NDArray[np.void], decoding: Decoding, stamps: NDArray[np.int64], pixels: Records
) -> None:
    """Keep the headers of some Inputs, for as long as the records of their `pixels` are likely to be kept."""
    known = np.zeros(len(table), KnownFile.dtype)
    known["stamp"] = stamps
    known["decoder"] = table["recognition"]["decoder"]
    known["candidates"] = table["recognition"]["candidates"]
    known["header"] = table["header"]
    known["nanoseconds"] = _NANOSECONDS_PER_HIT + store.nanoseconds_per_byte * pixels["size"]
    records = _records_for(table, decoding)
    records["address"] = known.ctypes.data + _KNOWN_BYTES * np.arange(len(table))
    records["size"] = _KNOWN_BYTES
    records["grade"] = pixels["grade"]
    store.keep(records[records["key"] != 0])
