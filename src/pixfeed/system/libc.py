"""Every call from kernels into the operating system, for 64-bit Linux and macOS."""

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
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # a named pipe must not hang a worker
_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)
_HUGE_FROM = 4 << 20
_IS_LINUX, _EMPTY_PATH, _MTIME = sys.platform == "linux", 0x1000, 0x40
_THIS_THREAD = 1 if _IS_LINUX else 0  # macOS counts only for the whole process
_SEEK_END, _MONOTONIC = os.SEEK_END, time.CLOCK_MONOTONIC


def external(name: str, result: Any) -> Callable[..., Any]:
    def rule(*_: Any) -> Any:
        return types.int64, lambda b, *values: b.sext(call(b, name, result, *values), I64)

    return instruction(rule)


_open, close_file = (external(name, I32) for name in ("open", "close"))
_mprotect, _madvise, _munmap = (external(name, I32) for name in ("mprotect", "madvise", "munmap"))
_create, _join, _clock = (external(name, I32) for name in ("pthread_create", "pthread_join", "clock_gettime"))
lock_mutex, unlock_mutex = (external(f"pthread_mutex_{name}", I32) for name in ("lock", "unlock"))
_statx, _fstat, _getrusage = (external(name, I32) for name in ("statx", "fstat", "getrusage"))
_pread, _pwrite, _lseek, _mmap = (external(name, I64) for name in ("pread", "pwrite", "lseek", "mmap"))


@helper
def open_file(path: Bytes) -> int:
    """A descriptor for reading, or -1."""
    return int(_open(path, _OPEN_FLAGS))


@helper
def file_size(file: int) -> int:
    return int(_lseek(file, 0, _SEEK_END))


@helper
def modification_time(file: int) -> int:
    """In nanoseconds, or 0 where the system will not say."""
    status = local_words()
    status[0] = 0  # meanwhile an empty path
    if _IS_LINUX:
        return 0 if _statx(file, status, _EMPTY_PATH, _MTIME, status) else int(status[14] * 10**9 + status[15])
    return 0 if _fstat(file, status) else int(status[6] * 10**9 + status[7])


@helper
def read_file(file: int, target: Bytes, count: int, offset: int) -> int:
    """Read up to `count` bytes of a file, and say how many came."""
    done = 0
    while done < count:
        got = _pread(file, target + done, count - done, offset + done)
        if got <= 0:
            break
        done += got
    return done


@helper
def write_file(file: int, data: Bytes, count: int, offset: int) -> bool:
    """Whether all `count` bytes were written."""
    return bool(_pwrite(file, data, count, offset) == count)


@helper
def start_thread(handle: Ints, function: int, argument: Bytes) -> bool:
    return bool(_create(handle, 0, function, argument) == 0)


@helper
def join_thread(handle: int) -> None:
    _join(handle, 0)


@helper
def nanoseconds() -> int:
    """On a clock that only goes forwards."""
    spare = local_words()
    _clock(_MONOTONIC, spare)
    return int(spare[0] * 1_000_000_000 + spare[1])


@helper
def times_asleep() -> int:
    """How often this thread has had to wait for something other than a core."""
    usage = local_words()
    _getrusage(_THIS_THREAD, usage)
    return int(usage[16])


@helper
def map_guarded(size: int) -> int:
    """The address of `size` bytes (whole pages) between two pages that fault when touched, or 0."""
    base = _mmap(0, size + 2 * PAGE, 0, _PRIVATE, -1, 0)
    if base == -1:
        return 0
    if _mprotect(base + PAGE, size, _READ_WRITE):
        _munmap(base, size + 2 * PAGE)
        return 0
    if size >= _HUGE_FROM:
        _madvise(base + PAGE, size, _HUGE_PAGES)
    return int(base + PAGE)


@helper
def unmap_guarded(start: int, size: int) -> None:
    _munmap(start - PAGE, size + 2 * PAGE)
