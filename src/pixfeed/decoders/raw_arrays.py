"""Read a window of an array that lies in a file as it would in memory, and no more of the file than that needs."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.protocol import KEEPING_TRUNCATED

_GAP_WORTH_A_READ = 16 << 10  # bytes between the wanted parts of two rows


class EndsEarly(ValueError):
    """A file has fewer bytes than its header says."""

    def __init__(self) -> None:
        super().__init__(f"the file is truncated; {KEEPING_TRUNCATED}")


def read_rows(
    file: BinaryIO,
    offset: int,
    row_shape: tuple[int, int],
    dtype: np.dtype[Any],
    window: tuple[slice, slice],
    keeps_truncated: bool,
) -> NDArray[Any]:
    """A window of the (H, W, C) array that starts at `offset`, whose rows are (W, C). What is missing is zero."""
    rows, columns = window
    width, channels = row_shape
    pixel_bytes = channels * dtype.itemsize
    start = offset + rows.start * width * pixel_bytes
    height = rows.stop - rows.start
    window_width = columns.stop - columns.start
    if (width - window_width) * pixel_bytes < _GAP_WORTH_A_READ:
        whole_rows = np.empty((height, width, channels), dtype)
        _fill(whole_rows, file, start, keeps_truncated)
        return whole_rows[:, columns]
    values = np.empty((height, window_width, channels), dtype)
    for number, row in enumerate(values):
        _fill(row, file, start + (number * width + columns.start) * pixel_bytes, keeps_truncated)
    return values


def _fill(values: NDArray[Any], file: Any, offset: int, keeps_truncated: bool) -> None:
    memory = values.reshape(-1).view(np.uint8)
    file.seek(offset)
    size = file.readinto(memory)
    if size < len(memory):
        if not keeps_truncated:
            raise EndsEarly
        memory[size - size % values.itemsize :] = 0
