"""Read many files at once, where each read waits for a slow or distant disk. It uses short-lived native threads."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.reader import stored_length
from pixfeed.decoders.records import Input, Location
from pixfeed.native.bits import fetch_and_add
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, address, cast
from pixfeed.system.libc import PAGE, close_file, join_thread, modification_time, open_file, read_file, start_thread
from pixfeed.system.pool import Pool

_THREADS = 128
_WHOLE_BYTES = 128 << 20  # of one job's files; beyond that, only their starts are read
_START_BYTES = 32 << 10
_PIECE_BYTES = 1 << 19
_pool = Pool(2)


class Reading(Struct):
    """What the threads share. They change the three counters atomically."""

    inputs: Pointer[Input]
    count: int
    memory: Bytes
    holds: int  # whether the bytes are kept; if not, every thread reads into the same piece, which nobody looks at
    inputs_taken: Annotated[Ints, 1]
    bytes_asked_for: Annotated[Ints, 1]
    bytes_held: Annotated[Ints, 1]
    threads: Annotated[Ints, _THREADS]
    touched: int  # a sum that nobody reads, so that the compiler keeps the loads that touch mapped pages


@helper
def _read_file_ahead(reading: Reading, image: Input, descriptor: int) -> None:
    """Read the whole image while the job's allowance lasts, and after that only its start."""
    offset = image.location.offset
    length = max(stored_length(image.location, descriptor), 0)
    modified = modification_time(descriptor)
    fits = length <= _WHOLE_BYTES and fetch_and_add(reading.bytes_asked_for, length) + length <= _WHOLE_BYTES
    size = length if fits else min(length, _START_BYTES)
    if reading.holds:
        data = reading.memory + fetch_and_add(reading.bytes_held, size)
        if read_file(descriptor, data, size, offset) == size:
            image.ahead.data = data
            image.ahead.size = size
            image.ahead.length = length
            image.ahead.modified = modified
    else:
        for at in range(0, size, _PIECE_BYTES):
            read_file(descriptor, reading.memory, min(size - at, _PIECE_BYTES), offset + at)


@helper
def _touch_pages(reading: Reading, location: Location) -> None:
    """Make the system fetch bytes that may be mapped from a file."""
    for at in range(0, location.size, PAGE):
        reading.touched += location.data[at]


@routine
def _read_until_none_are_left(reading: Reading) -> int:
    """What each thread runs."""
    number = fetch_and_add(reading.inputs_taken, 1)
    while number < reading.count:
        image = reading.inputs[number]
        if address(image.location.path):
            descriptor = -1 if image.cache.is_recalled else open_file(image.location.path)
            if descriptor >= 0:
                _read_file_ahead(reading, image, descriptor)
                close_file(descriptor)
        else:
            _touch_pages(reading, image.location)
        number = fetch_and_add(reading.inputs_taken, 1)
    return 0


@routine
def _read_on_threads(reading: Reading, thread_function: int) -> int:
    """The calling thread reads too, so the work gets done even if no other can be started."""
    started = 0
    for _ in range(min(reading.count, _THREADS)):
        if start_thread(reading.threads + started, thread_function, cast(reading, np.uint8)):
            started += 1
    _read_until_none_are_left(reading)
    for number in range(started):
        join_thread(reading.threads[number])
    return 0


def _read(table: NDArray[np.void], memory: NDArray[np.uint8], holds: bool) -> None:
    reading = np.zeros((), Reading.dtype)
    reading["inputs"] = table.ctypes.data
    reading["count"] = len(table)
    reading["memory"] = memory.ctypes.data
    reading["holds"] = holds
    _read_on_threads(reading, _read_until_none_are_left.address())


def warm(table: NDArray[np.void]) -> None:
    """Bring the files of a table of Inputs into the system's cache."""
    _read(table, np.empty(_PIECE_BYTES, np.uint8), holds=False)


def hold(table: NDArray[np.void]) -> NDArray[np.uint8]:
    """Give a table of Inputs their files' bytes. Returns the memory, which must be kept while they are used."""
    memory = _pool.empty((_WHOLE_BYTES + len(table) * _START_BYTES,), np.dtype(np.uint8))
    _read(table, memory, holds=True)
    return memory


def release_memory() -> None:
    """Give back the memory that `hold` reuses, once files need not be held any more."""
    _pool.clear()
