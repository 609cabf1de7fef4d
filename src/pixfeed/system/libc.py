"""Every call from kernels into the operating system, for 64-bit Linux and macOS.

The C library's functions are called by name, with integers and pointers. Its structs are read as arrays of int64.
"""

import mmap
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from numba import types

from pixfeed.native.compiler import helper
from pixfeed.native.instruction import I32, I64, call, instruction
from pixfeed.native.memory import Bytes, Ints, local_words

PAGE = mmap.PAGESIZE
_IS_LINUX = sys.platform == "linux"
_NANOSECONDS_PER_SECOND = 10**9
_HUGE_FROM = 4 << 20  # a mapping of this many bytes asks for huge pages

# The system's own constants.
_OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # a named pipe must not hang a worker
_SEEK_END = os.SEEK_END
_AT_EMPTY_PATH = 0x1000
_STATX_MTIME = 0x40
_CLOCK_MONOTONIC = time.CLOCK_MONOTONIC
_RUSAGE_THREAD = 1 if _IS_LINUX else 0  # macOS counts only for the whole process
_MAP_PRIVATE_MEMORY = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_PROT_NONE = 0
_PROT_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_MADV_HUGEPAGE = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)

# Where fields are in its structs, in int64. A time is its seconds and then its nanoseconds.
_MTIME_IN_STATX = 14
_MTIME_IN_MACOS_STAT = 6
_VOLUNTARY_SWITCHES_IN_RUSAGE = 16


def external(name: str, result: Any) -> Callable[..., Any]:
    """Make an instruction that calls the C function with this name, whose result has the LLVM type I32 or I64."""

    def emit(builder: Any, *values: Any) -> Any:
        return builder.sext(call(builder, name, result, *values), I64)

    return instruction(lambda *_: (types.int64, emit))


_open = external("open", I32)
close_file = external("close", I32)
_pread = external("pread", I64)
_pwrite = external("pwrite", I64)
_lseek = external("lseek", I64)
_statx = external("statx", I32)
_fstat = external("fstat", I32)

_pthread_create = external("pthread_create", I32)
_pthread_join = external("pthread_join", I32)
lock_mutex = external("pthread_mutex_lock", I32)
unlock_mutex = external("pthread_mutex_unlock", I32)
_clock_gettime = external("clock_gettime", I32)
_getrusage = external("getrusage", I32)

_mmap = external("mmap", I64)
_mprotect = external("mprotect", I32)
_madvise = external("madvise", I32)
_munmap = external("munmap", I32)


@helper
def open_file(path: Bytes) -> int:
    """Open the file at a path that ends in a zero byte, for reading. Returns its descriptor, or -1."""
    return int(_open(path, _OPEN_FLAGS))


@helper
def file_size(file: int) -> int:
    """The bytes in an open file, or -1 if it has no size, as a pipe has none."""
    return int(_lseek(file, 0, _SEEK_END))


@helper
def _in_nanoseconds(timespec: Ints) -> int:
    return int(timespec[0] * _NANOSECONDS_PER_SECOND + timespec[1])


@helper
def modification_time(file: int) -> int:
    """When an open file was last written, in nanoseconds; or 0 where the system will not say."""
    status = local_words()
    status[0] = 0  # until the call overwrites it, this is also the empty path that `statx` wants
    if _IS_LINUX:
        if _statx(file, status, _AT_EMPTY_PATH, _STATX_MTIME, status):
            return 0
        return _in_nanoseconds(status + _MTIME_IN_STATX)
    if _fstat(file, status):
        return 0
    return _in_nanoseconds(status + _MTIME_IN_MACOS_STAT)


@helper
def read_file(file: int, target: Bytes, count: int, offset: int) -> int:
    """Read up to `count` bytes of a file from `offset` on. Returns how many came before its end, or an error."""
    total = 0
    while total < count:
        received = _pread(file, target + total, count - total, offset + total)
        if received <= 0:
            break
        total += received
    return total


@helper
def write_file(file: int, data: Bytes, count: int, offset: int) -> bool:
    """Write `count` bytes to a file at `offset`. Returns whether all of them were written."""
    return bool(_pwrite(file, data, count, offset) == count)


@helper
def start_thread(handle: Ints, function: int, argument: Bytes) -> bool:
    """Call the routine at the address `function` on a new thread, which `handle[0]` then names. False if it cannot."""
    return bool(_pthread_create(handle, 0, function, argument) == 0)


@helper
def join_thread(handle: int) -> None:
    """Wait for a thread to end."""
    _pthread_join(handle, 0)


@helper
def nanoseconds() -> int:
    """The time, on a clock that only goes forwards."""
    now = local_words()
    _clock_gettime(_CLOCK_MONOTONIC, now)
    return _in_nanoseconds(now)


@helper
def times_asleep() -> int:
    """How often this thread has had to wait for something other than a core, such as a disk."""
    usage = local_words()
    _getrusage(_RUSAGE_THREAD, usage)
    return int(usage[_VOLUNTARY_SWITCHES_IN_RUSAGE])


@helper
def map_guarded(size: int) -> int:
    """The address of `size` new bytes (whole pages) between two *guard pages*, which fault when touched; or 0."""
    base = _mmap(0, size + 2 * PAGE, _PROT_NONE, _MAP_PRIVATE_MEMORY, -1, 0)
    if base == -1:
        return 0
    if _mprotect(base + PAGE, size, _PROT_READ_WRITE):
        _munmap(base, size + 2 * PAGE)
        return 0
    if size >= _HUGE_FROM:
        _madvise(base + PAGE, size, _MADV_HUGEPAGE)
    return int(base + PAGE)


@helper
def unmap_guarded(start: int, size: int) -> None:
    """Give back what `map_guarded` gave."""
    _munmap(start - PAGE, size + 2 * PAGE)
