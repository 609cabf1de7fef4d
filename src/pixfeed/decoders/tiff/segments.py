"""Read a window of a TIFF's pages from only the segments that it touches."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.limits import check_decoded_size
from pixfeed.decoders.protocol import Slices
from pixfeed.decoders.raw_arrays import EndsEarly, read_rows


def read_window(file: BinaryIO, pages: Sequence[Any], window: Slices, keeps_truncated: bool) -> NDArray[Any]:
    """The (H, W, C) values of a window, as they are stored, with the bands of all these pages."""
    rows, columns = window
    planes, _, _, _, interleaved = pages[0].shaped
    shape = (len(pages) * planes, rows.stop - rows.start, columns.stop - columns.start, interleaved)
    values = np.empty(shape, pages[0].dtype)
    file_size = file.seek(0, io.SEEK_END)
    for number, out in enumerate(values):
        page = pages[number // planes]
        if _is_one_array(page):
            offset = page.dataoffsets[0] + number % planes * page.nbytes // planes
            out[:] = read_rows(file, offset, page.shaped[-2:], _stored_dtype(page), window, keeps_truncated)
            continue
        for index, in_segment, in_window in _segments_under(page, number % planes, window):
            out[in_window] = _read_segment(file, file_size, page, index, in_segment, keeps_truncated)
    # This copies only if there are both several planes and several bands in each.
    return values.transpose(1, 2, 0, 3).reshape(*shape[1:3], -1)


def _segment_size(page: Any) -> tuple[int, int]:
    height, width = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    if height < 1:
        raise ValueError("the TIFF is damaged: its tiles or strips have no rows")
    return height, width


def _cut(wanted: slice, step: int) -> Iterator[tuple[int, slice, slice]]:
    """Along one axis, each segment that a range touches, and where their overlap is in the segment and in the range."""
    for number in range(wanted.start // step, (wanted.stop - 1) // step + 1):
        origin = number * step
        first = max(wanted.start, origin)
        end = min(wanted.stop, origin + step)
        yield number, slice(first - origin, end - origin), slice(first - wanted.start, end - wanted.start)


def _segments_under(page: Any, plane: int, window: Slices) -> Iterator[tuple[int, Slices, Slices]]:
    """The index of each segment that a window touches, and their overlap in the segment and in the window."""
    height, width = _segment_size(page)
    down = -(-page.imagelength // height)
    across = -(-page.imagewidth // width)
    if min(len(page.dataoffsets), len(page.databytecounts)) < page.shaped[0] * down * across:
        raise ValueError("the TIFF is damaged: it lists too few tiles or strips for its size")
    for row, segment_rows, window_rows in _cut(window[0], height):
        for column, segment_columns, window_columns in _cut(window[1], width):
            index = (plane * down + row) * across + column
            yield index, (segment_rows, segment_columns), (window_rows, window_columns)


def _is_raw(page: Any) -> bool:
    """Whether its values lie in the file as they would in memory, but for their byte order."""
    is_unpacked = page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1
    return bool(is_unpacked and page.compression == 1 and page.predictor == 1)


def _is_one_array(page: Any) -> bool:
    """Whether its strips, which may be single rows, can be read as one."""
    if not (_is_raw(page) and page.is_contiguous and page.dataoffsets[0]):
        return False
    return bool(len(page.databytecounts) > 1 or page.databytecounts[0] >= page.nbytes)


def _stored_dtype(page: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = page.dtype.newbyteorder(page.parent.byteorder)
    return dtype


def _read_segment(file: BinaryIO, file_size: int, page: Any, index: int, part: Slices, keeps_truncated: bool) -> Any:
    """A part of a segment, or the one value that fills it."""
    offset = page.dataoffsets[index]
    size = page.databytecounts[index]
    if offset == 0 or size == 0:  # sparse files leave out the segments that have no data
        return page.nodata
    height, width = _segment_size(page)
    interleaved = page.shaped[-1]
    if _is_raw(page):
        dtype = _stored_dtype(page)
        if size < ((part[0].stop - 1) * width + part[1].stop) * interleaved * dtype.itemsize:
            raise ValueError("the TIFF is damaged: a tile or strip has too few bytes for its size")
        return read_rows(file, offset, (width, interleaved), dtype, part, keeps_truncated)

    if offset + size > file_size:
        if keeps_truncated:
            return 0
        raise EndsEarly
    check_decoded_size(height, width, interleaved)
    file.seek(offset)
    segment, _, _ = page.decode(file.read(size), index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
    values = segment[0][part]
    if values.shape != (part[0].stop - part[0].start, part[1].stop - part[1].start, interleaved):
        raise ValueError("the TIFF is damaged: a tile or strip has too few pixels")
    return values
