"""The cores and memory that this process may use, within the limits of its container or its Slurm job.

Linux sets those limits through control groups, which are folders of small text files. There are two versions of them,
with different file names, and both are read. Where the files are missing, as on macOS, there are no limits.
"""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")  # tests put a folder of their own here

_MEMORY_LIMIT_FILES = (
    "memory.max",  # past this, a process is killed
    "memory.high",  # past this, it is slowed to a crawl
    "memory.limit_in_bytes",  # version 1's only limit
)
_PROCESS_LIMITS = {resource.RLIMIT_AS: "VmSize:", resource.RLIMIT_DATA: "VmData:"}  # ulimit's, and what each counts


def _read_words(path: Path) -> list[str]:
    """Return the words in a file, or none if there is no such file."""
    return path.read_text().split() if path.exists() else []


def _read_counter(path: Path, *names: str) -> int | None:
    """From a file of names and numbers, return the number after the first of these names that it has."""
    words = _read_words(path)
    for name in names:
        if name in words:
            return int(words[words.index(name) + 1])
    return None


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group for a controller, such as "cpu", and of all those above it."""
    for line in _read_words(ROOT / "proc/self/cgroup"):  # each is "number:controllers:path"
        _, _, after_number = line.partition(":")
        controllers, _, path = after_number.partition(":")
        if not controllers:  # version 2 has one tree for them all
            tree = ROOT / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            tree = ROOT / "sys/fs/cgroup" / controller
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield tree / folder


def bound_cores() -> int:
    """Return the number of cores that this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _count_listed_cores(listing: str) -> int:
    """Count the cores in a list such as "0-4,6,8-10"."""
    count = 0
    for span in listing.split(","):
        ends = span.split("-")
        count += int(ends[-1]) - int(ends[0]) + 1
    return count


def container_cores() -> int:
    """Return the number of cores of the container or the job, or else of the machine.

    A launcher binds each of its ranks to some of these.
    """
    for group in _control_groups("cpuset"):
        words = _read_words(group / "cpuset.cpus.effective") or _read_words(group / "cpuset.cpus")
        if words:
            return _count_listed_cores(words[0])
    return os.cpu_count() or 1


def core_quota() -> float:
    """Return how many cores' worth of time all the processes of the container may take together. It may be infinite."""
    cores = math.inf
    for group in _control_groups("cpu"):
        # The processor time that is allowed in each period, and then that period's length.
        words = _read_words(group / "cpu.max")
        if not words:
            words = _read_words(group / "cpu.cfs_quota_us") + _read_words(group / "cpu.cfs_period_us")
        if words and words[0].isdigit():  # "max" and -1 mean no limit
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


def usable_cores() -> int:
    """Return the number of cores that this process can keep busy."""
    return int(min(bound_cores(), core_quota()))


def _free_memory_of_machine() -> int:
    kilobytes = _read_counter(ROOT / "proc/meminfo", "MemAvailable:")
    if kilobytes is None:  # macOS has no /proc, so half of all memory is taken to be free
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    return 1024 * kilobytes


def free_memory() -> int:
    """Return the bytes of memory that this process could still take, by the tightest of its limits."""
    free = _free_memory_of_machine()
    for group in _control_groups("memory"):
        limits = []
        for file in _MEMORY_LIMIT_FILES:
            limits += [int(word) for word in _read_words(group / file) if word.isdigit()]
        if limits:
            # Not the group's total usage: that counts the page cache, which the kernel gives back.
            private = _read_counter(group / "memory.stat", "anon", "total_rss") or 0
            shared = _read_counter(group / "memory.stat", "total_shmem", "shmem") or 0  # tmpfs, such as /dev/shm
            free = min(free, min(limits) - private - shared)
    for kind, counter in _PROCESS_LIMITS.items():
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            free = min(free, limit - 1024 * (_read_counter(ROOT / "proc/self/status", counter) or 0))
    return max(free, 0)
