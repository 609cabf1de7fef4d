"""What worker processes need of the operating system."""

import ctypes
import fcntl
import mmap
import os
import stat
import sys
import tempfile
import weakref
from contextlib import suppress

import numpy as np

_IS_LINUX = sys.platform == "linux"
_MFD_CLOEXEC = 1
_MAP_FAILED = ctypes.c_void_p(-1).value

# Only a fork can take along what cannot be pickled, such as a lambda. On macOS it is not safe.
START_METHOD = "fork" if _IS_LINUX else "spawn"

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)


def memory_file() -> int:
    """Open a new file with no name, through which to hand memory to another process. It takes no room in /dev/shm."""
    if hasattr(_libc, "memfd_create"):  # conda's Python is built for systems that lack it, so `os` does not have it
        descriptor: int = _libc.memfd_create(b"pixfeed", _MFD_CLOEXEC)
        if descriptor >= 0:
            return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def mapped(file: int) -> memoryview:
    """Map a whole file for as long as anything refers to the result.

    Python's own `mmap` would hold a descriptor for as long, and a script that keeps its batches would run out of them.
    """
    size = os.fstat(file).st_size
    flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
    address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, file, 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), f"cannot map a worker's {size:,} bytes: {os.strerror(ctypes.get_errno())}")
    memory = _Mapping(address, size)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return memoryview(np.asarray(memory))  # type: ignore[arg-type]


class _Mapping:
    """What arrays in mapped memory refer to."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, False)}


def unshare_read_positions() -> None:
    """Give a forked process its own position in each file that it has inherited for reading.

    Otherwise it shares them with its parent and siblings, and one's `seek` moves another's `read`.
    """
    if not _IS_LINUX:
        return
    for name in os.listdir("/proc/self/fd"):
        file = int(name)
        with suppress(OSError):  # such as the listing's own descriptor, which is closed by now
            flags = fcntl.fcntl(file, fcntl.F_GETFL)
            if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(file).st_mode):
                own = os.open(f"/proc/self/fd/{file}", flags & ~os.O_NOFOLLOW)
                os.lseek(own, os.lseek(file, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, file, os.get_inheritable(file))
                os.close(own)
