"""Tell when a file's timestamps can vouch that it has not changed."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

SECOND = 10**9  # in nanoseconds
_FINE_MARGIN = SECOND // 10  # the kernel's clock for files ticks every 10 ms or less
COARSE_MARGIN = 3 * SECOND  # some file systems keep whole seconds, or every other one

# These stamp a folder whenever an entry comes or goes. Mounted buckets, FAT and images with fixed times do not.
_STAMPING_FILE_SYSTEMS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"),
    *("nfs", "nfs4", "lustre", "gpfs"),
}
_MOUNT = re.compile(rb"(?:\S+ ){4}(?P<folder>\S+) .*? - (?P<type>\S+) ")
_OCTAL_ESCAPE = re.compile(rb"\\([0-7]{3})")


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    """Numbers that change with a file's contents, or with a folder's entries, once it `is_settled`.

    Programs such as rsync set the time of modification back, but none can do that to the time of change.
    """
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(status: os.stat_result) -> bool:
    """Whether its last change is so long ago that another, from now on, would get a later timestamp."""
    margin = _FINE_MARGIN if status.st_ctime_ns % SECOND else COARSE_MARGIN
    return time.time_ns() - status.st_ctime_ns > margin


def stamps_folders(folder: str) -> bool:
    """Whether a folder is on a file system that is known to stamp a folder when its entries change."""
    real_path = Path(os.path.realpath(folder))
    types = {}
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            if mount := _MOUNT.match(line):
                mount_point = _OCTAL_ESCAPE.sub(lambda escape: bytes([int(escape[1], 8)]), mount["folder"])
                types[Path(os.fsdecode(mount_point))] = os.fsdecode(mount["type"])  # a later mount hides an earlier
    nearest = next((path for path in (real_path, *real_path.parents) if path in types), None)
    return nearest is not None and types[nearest] in _STAMPING_FILE_SYSTEMS
