"""Read many files at once, where each read waits for a slow or distant disk. The threads are native, and brief."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.bits import fetch_and_add
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, address, cast
from pixfeed.native.pool import Pool
from pixfeed.native.system import PAGE, close_file, join_thread, modification_time, open_file, read_file, start_thread
from pixfeed.reading.files import Input, length_of

_THREADS = 128
_WHOLE_BYTES = 128 << 20  # of one job's files; beyond that, only their heads are read
_HEAD_BYTES = 32 << 10
_pool = Pool(2)


class Reading(Struct):
    inputs: Pointer[Input]
    count: int
    memory: Bytes
    counters: Annotated[Ints, 3]  # inputs taken, bytes asked for, and bytes given out
    threads: Annotated[Ints, _THREADS]
    touched: int


@routine
def _read_some(reading: Reading) -> int:
    number = fetch_and_add(reading.counters, 1)
    while number < reading.count:
        given = reading.inputs[number]
        file = open_file(given.path) if address(given.path) else -1
        for at in range(0, 0 if address(given.path) else given.size, PAGE):  # a mapped file
            reading.touched += given.data[at]
        if file >= 0:
            whole, given.modified = max(length_of(given, file), 0), modification_time(file)
            fits = whole <= _WHOLE_BYTES and fetch_and_add(reading.counters + 1, whole) + whole <= _WHOLE_BYTES
            size = whole if fits else min(whole, _HEAD_BYTES)
            start = reading.memory + fetch_and_add(reading.counters + 2, size)
            if read_file(file, start, size, given.offset) == size:
                given.ahead, given.ahead_size, given.length = start, size, whole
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


def rest() -> None:
    """Reads are quick again, so the memory can go."""
    _pool.clear()


def read_ahead(table: NDArray[np.void]) -> NDArray[Any]:
    """Give these Inputs their files' bytes. Returns the memory, which must be kept while they are used."""
    memory, reading = (
        _pool.empty((_WHOLE_BYTES + len(table) * _HEAD_BYTES,), np.dtype(np.uint8)),
        np.zeros((), Reading.dtype),
    )
    reading["inputs"], reading["count"], reading["memory"] = table.ctypes.data, len(table), memory.ctypes.data
    _read_all(reading, _read_some.address())
    return memory
