"""Tell from a kernel whether a file has changed, without reading it. `timestamps` does the like in Python."""

import sys
import time

from pixfeed.native.bits import scramble
from pixfeed.native.compiler import routine
from pixfeed.native.instruction import I32
from pixfeed.native.memory import Bytes, local_words
from pixfeed.system.libc import external
from pixfeed.system.timestamps import COARSE_MARGIN, SECOND

_IS_LINUX = sys.platform == "linux"
_CLOCK_REALTIME_COARSE = 5  # Linux's clock for files
_TICK = round(SECOND * time.clock_getres(_CLOCK_REALTIME_COARSE)) if _IS_LINUX else SECOND // 100

_AT_FDCWD = -100
_AT_STATX_FORCE_SYNC = 0x2000  # a network's file system asks its server, as it does when a file is opened
_STATX_TIMES_INODE_SIZE = 0x3C0

# Where fields are in the system's struct, in int64. A time is its seconds and then its nanoseconds.
_INODE, _SIZE, _CHANGED, _MODIFIED = (4, 5, 12, 14) if _IS_LINUX else (1, 12, 8, 6)

_statx = external("statx", I32)
_stat = external("stat", I32)


def settled_by(moment: int) -> int:
    """The last time of change that no change after this moment can have too, since the clock for files lags."""
    return moment - 2 * _TICK


@routine
def file_stamp(path: Bytes, settled: int) -> int:
    """A hash that changes with a file's contents. Programs can set the time of modification back, but not of change.

    It is 0 if there is no such file, or if it has changed after the time `settled`, and so may again unseen.
    """
    status = local_words()
    if _IS_LINUX:
        if _statx(_AT_FDCWD, path, _AT_STATX_FORCE_SYNC, _STATX_TIMES_INODE_SIZE, status):
            return 0
    elif _stat(path, status):
        return 0
    margin = 0 if status[_CHANGED + 1] else COARSE_MARGIN
    if status[_CHANGED] * SECOND + status[_CHANGED + 1] > settled - margin:
        return 0
    stamp = scramble(scramble(status[_INODE]) ^ status[_SIZE])
    for part in range(2):
        stamp = scramble(scramble(stamp ^ status[_CHANGED + part]) ^ status[_MODIFIED + part])
    return int(stamp)
