"""The cores and memory that this process may use, within the limits of its container or its Slurm job."""

import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.exists() else []


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's own, and all those above it, in version 2 or 1."""
    for line in _words(ROOT / "proc/self/cgroup"):
        _, names, place = [*line.split(":", 2), "", ""][:3]
        if not names or controller in names.split(","):
            own = Path(place.lstrip("/"))
            yield from (ROOT / "sys/fs/cgroup" / (names and controller) / part for part in (own, *own.parents))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if quota and quota[0].isdigit():
            cores = min(cores, -(-int(quota[0]) // int(quota[1])))
    return cores


def _counter(path: Path, *names: str) -> int | None:
    words = _words(path)
    return next((int(words[words.index(name) + 1]) for name in names if name in words), None)


def free_memory() -> int:
    """In bytes."""
    kilobytes = _counter(ROOT / "proc/meminfo", "MemAvailable:")  # macOS has no /proc
    free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 if kilobytes is None else 1024 * kilobytes
    for group in _control_groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            # Not the group's total usage: that counts the page cache, which the kernel gives back.
            free = min(free, int(limit[0]) - (_counter(group / "memory.stat", "anon", "total_rss") or 0))
    return max(free, 0)
