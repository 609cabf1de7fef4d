"""Open one file for a decoder in Python, and put into words what went wrong with it."""

import os
import stat
from typing import BinaryIO

from pixfeed.errors import BadSample, ChangedError, FileChanged
from pixfeed.storage.errors import StorageError


def open_regular_file(path: bytes) -> BinaryIO:
    """Open a file for reading, but refuse anything else: a named pipe would hang the thread."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ValueError("it is not a regular file")
    return open(path, "rb")


def cause_of(error: Exception) -> str:
    """What an exception says, without the number and the path that the system's errors add.

    A store's failure is never a sample's cause, so it is raised again.
    """
    if isinstance(error, StorageError):
        raise error
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def sample_error(sample: int, error: Exception) -> BadSample:
    """The error to report for a sample whose file raised this one. Libraries raise many kinds."""
    if isinstance(error, FileChanged):
        return ChangedError(sample)
    return BadSample(sample, cause_of(error))
