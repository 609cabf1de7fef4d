"""The cores and memory that this process may use, within the limits of its container or its Slurm job."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")
# Past the first, a process is killed; past the second, it is slowed to a crawl. The third is version 1's.
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.exists() else []


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's own, and all those above it, in version 2 or 1."""
    for line in _words(ROOT / "proc/self/cgroup"):
        _, names, place = [*line.split(":", 2), "", ""][:3]
        if not names or controller in names.split(","):
            own = Path(place.lstrip("/"))
            yield from (ROOT / "sys/fs/cgroup" / (names and controller) / part for part in (own, *own.parents))


def bound_cores() -> int:
    """The cores that this process may be scheduled on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def container_cores() -> int:
    """The cores of the container or the job, or else of the machine. A launcher binds its ranks to some of these."""
    for group in _control_groups("cpuset"):
        if listed := _words(group / "cpuset.cpus.effective") or _words(group / "cpuset.cpus"):
            ranges = [[int(end) for end in part.split("-")] for part in listed[0].split(",")]  # as in 0-4,6,8-10
            return sum(ends[-1] - ends[0] + 1 for ends in ranges)
    return os.cpu_count() or 1


def core_quota() -> float:
    """How many cores' worth of time all the processes of the container may take together."""
    cores = math.inf
    for group in _control_groups("cpu"):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if quota and quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def usable_cores() -> int:
    return int(min(bound_cores(), core_quota()))


def _counter(path: Path, *names: str) -> int | None:
    words = _words(path)
    return next((int(words[words.index(name) + 1]) for name in names if name in words), None)


def free_memory() -> int:
    """In bytes."""
    kilobytes = _counter(ROOT / "proc/meminfo", "MemAvailable:")  # macOS has no /proc
    free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 if kilobytes is None else 1024 * kilobytes
    for group in _control_groups("memory"):
        limits = [int(word) for name in _MEMORY_LIMITS for word in _words(group / name) if word.isdigit()]
        if limits:
            # Not the group's total usage: that counts the page cache, which the kernel gives back.
            private = _counter(group / "memory.stat", "anon", "total_rss") or 0
            shared = _counter(group / "memory.stat", "total_shmem", "shmem") or 0  # tmpfs, such as /dev/shm
            free = min(free, min(limits) - private - shared)
    return max(free, 0)
