"""Every call into the operating system, for 64-bit Linux and macOS."""

import mmap
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import types

from pixfeed.native.compiler import helper
from pixfeed.native.instruction import I32, I64, call, instruction
from pixfeed.native.memory import Bytes, Ints

PAGE = mmap.PAGESIZE
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # a named pipe must not hang a worker
_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)
_HUGE_FROM = 4 << 20
_SEEK_END, _MONOTONIC = os.SEEK_END, time.CLOCK_MONOTONIC


def _libc(name: str, result: Any) -> Callable[..., Any]:
    def rule(*_: Any) -> Any:
        return types.int64, lambda b, *values: b.sext(call(b, name, result, *values), I64)

    return instruction(rule)


_open, close_file = (_libc(name, I32) for name in ("open", "close"))
_mprotect, _madvise, _munmap = (_libc(name, I32) for name in ("mprotect", "madvise", "munmap"))
_create, _join, _clock = (_libc(name, I32) for name in ("pthread_create", "pthread_join", "clock_gettime"))
_pread, _lseek, _mmap = (_libc(name, I64) for name in ("pread", "lseek", "mmap"))


@helper
def open_file(path: Bytes) -> int:
    """A descriptor for reading, or -1."""
    return int(_open(path, _OPEN_FLAGS))


@helper
def file_size(file: int) -> int:
    return int(_lseek(file, 0, _SEEK_END))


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
def start_thread(handle: Ints, function: int, argument: Bytes) -> bool:
    return bool(_create(handle, 0, function, argument) == 0)


@helper
def join_thread(handle: int) -> None:
    _join(handle, 0)


@helper
def nanoseconds(spare: Ints) -> int:
    """On a clock that only goes forwards. `spare` is two words of scratch."""
    _clock(_MONOTONIC, spare)
    return int(spare[0] * 1_000_000_000 + spare[1])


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


def _control_group(*names: str) -> list[str]:
    """The words of the first of these cgroup files (version 2, then version 1) that exists."""
    files = [path for name in names if (path := Path("/sys/fs/cgroup", name)).exists()]
    return files[0].read_text().split() if files else []


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _control_group("cpu.max", "cpu/cpu.cfs_quota_us") + _control_group("cpu/cpu.cfs_period_us")
    if quota and quota[0].isdigit():
        cores = min(cores, -(-int(quota[0]) // int(quota[1])))
    return cores


def _kernel_counters(path: Path) -> dict[str, int]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: int(value) for name, value, *_ in map(str.split, lines)}


def free_memory() -> int:
    """The bytes that this process could still take, within its container's limit."""
    half_of_all = os.sysconf("SC_PHYS_PAGES") * PAGE // 2  # macOS has no /proc
    free = 1024 * _kernel_counters(Path("/proc/meminfo")).get("MemAvailable:", half_of_all // 1024)
    limit = _control_group("memory.max", "memory/memory.limit_in_bytes")
    if limit and limit[0].isdigit():
        # Not the group's total usage: that counts the page cache, which the kernel gives back.
        words = _control_group("memory.stat", "memory/memory.stat")
        usage = dict(zip(words[::2], words[1::2], strict=True))
        free = min(free, int(limit[0]) - int(usage.get("anon") or usage.get("total_rss") or 0))
    return max(free, 0)
