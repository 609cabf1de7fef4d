"""Read many files at once, where each read waits for a slow or distant disk. The threads are native, and brief."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.reader import Input, length_of
from pixfeed.native.bits import fetch_and_add
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, address, cast
from pixfeed.system.libc import PAGE, close_file, join_thread, modification_time, open_file, read_file, start_thread
from pixfeed.system.pool import Pool

_THREADS = 128
_WHOLE_BYTES = 128 << 20  # of one job's files; beyond that, only their heads are read
_HEAD_BYTES = 32 << 10
_PIECE_BYTES = 1 << 19
_pool = Pool(2)


class Reading(Struct):
    inputs: Pointer[Input]
    count: int
    memory: Bytes
    holds: int  # or else every thread reads into the same piece of memory, which nobody looks at
    counters: Annotated[Ints, 3]  # inputs taken, bytes asked for, and bytes given out
    threads: Annotated[Ints, _THREADS]
    touched: int


@helper
def _read_one(reading: Reading, given: Input, file: int) -> None:
    whole, given.modified = max(length_of(given, file), 0), modification_time(file)
    fits = whole <= _WHOLE_BYTES and fetch_and_add(reading.counters + 1, whole) + whole <= _WHOLE_BYTES
    size = whole if fits else min(whole, _HEAD_BYTES)
    if reading.holds:
        start = reading.memory + fetch_and_add(reading.counters + 2, size)
        if read_file(file, start, size, given.offset) == size:
            given.ahead, given.ahead_size, given.length = start, size, whole
    else:
        for at in range(0, size, _PIECE_BYTES):
            read_file(file, reading.memory, min(size - at, _PIECE_BYTES), given.offset + at)


@routine
def _read_some(reading: Reading) -> int:
    number = fetch_and_add(reading.counters, 1)
    while number < reading.count:
        given = reading.inputs[number]
        file = open_file(given.path) if address(given.path) else -1
        for at in range(0, 0 if address(given.path) else given.size, PAGE):  # a mapped file
            reading.touched += given.data[at]
        if file >= 0:
            _read_one(reading, given, file)
            close_file(file)
        number = fetch_and_add(reading.counters, 1)
    return 0


@routine
def _read_all(reading: Reading, start: int) -> int:
    started = 0
    for _ in range(min(reading.count, _THREADS)):
        started += start_thread(reading.threads + started, start, cast(reading, np.uint8))
    _read_some(reading)
    for number in range(started):
        join_thread(reading.threads[number])
    return 0


def _read(table: NDArray[np.void], memory: NDArray[np.uint8], holds: bool) -> None:
    reading = np.zeros((), Reading.dtype)
    reading["inputs"], reading["count"] = table.ctypes.data, len(table)
    reading["memory"], reading["holds"] = memory.ctypes.data, holds
    _read_all(reading, _read_some.address())


def warm(table: NDArray[np.void]) -> None:
    """Bring these Inputs' files into the system's cache."""
    _read(table, np.empty(_PIECE_BYTES, np.uint8), holds=False)


def hold(table: NDArray[np.void]) -> NDArray[Any]:
    """Give these Inputs their files' bytes. Returns the memory, which must be kept while they are used."""
    memory = _pool.empty((_WHOLE_BYTES + len(table) * _HEAD_BYTES,), np.dtype(np.uint8))
    _read(table, memory, holds=True)
    return memory


def rest() -> None:
    """Files need not be held any more, so the memory can go."""
    _pool.clear()
