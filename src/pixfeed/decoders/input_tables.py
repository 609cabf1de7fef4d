"""Make a table of `Input` records from each kind of location.

The records hold bare addresses, so whoever keeps a table must keep its location alive too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, InMemory, InStack, OnDevice, Pending, is_dense
from pixfeed.decoders.records import WHOLE_FILE, Input
from pixfeed.support.addresses import address_of
from pixfeed.support.tensors import picture_of_tensor
from pixfeed.system.pool import TABLES

Table = NDArray[np.void]


def dense(image: NDArray[Any]) -> NDArray[Any]:
    """The image itself if kernels can read it in place, or else a copy."""
    return image if is_dense(image) else np.array(image, image.dtype.name, order="C")


def picture_of(array: NDArray[Any], transposed: bool = False) -> tuple[int, ...]:
    """The fields of a Picture, for a (..., H, W, C) array that passes `is_dense`."""
    row, pixel, channel = array.strides[-3:]
    size = array.itemsize
    return address_of(array), array.shape[-1], row // size, pixel // size, channel // size, transposed


def lay_out_interleaved(pictures: NDArray[np.void], widths: NDArray[np.int64], channels: int) -> None:
    """Make Pictures describe C-contiguous (H, W, C) arrays, all but their addresses."""
    pictures["channels"] = channels
    pictures["row_pitch"] = widths * channels
    pictures["pixel_pitch"] = channels
    pictures["plane_pitch"] = 1


def _address_of_bytes(data: bytes | memoryview) -> int:
    return address_of(np.frombuffer(data, np.uint8))


def _with_sizes(count: int, heights: Any, widths: Any) -> Table:
    """A table of plain pixels. The sizes are one for all, or one for each."""
    table = TABLES.zeros(count, Input.dtype)
    headers = table["header"]
    headers["height"] = heights
    headers["width"] = widths
    return table


def of_files(stored: InFiles) -> Table:
    """Files, or parts of files, whose headers have yet to be read."""
    table = TABLES.zeros(len(stored.starts), Input.dtype)
    locations = table["location"]
    locations["path"] = stored.starts + _address_of_bytes(stored.paths)
    locations["size"] = WHOLE_FILE if stored.sizes is None else stored.sizes
    if stored.offsets is not None:
        locations["offset"] = stored.offsets
    if stored.modified is not None:
        locations["modified"] = stored.modified
    return table


def of_bytes(stored: InBytes) -> Table:
    """Files in memory, whose headers have yet to be read."""
    table = TABLES.zeros(len(stored.files), Input.dtype)
    locations = table["location"]
    locations["data"] = [_address_of_bytes(file) for file in stored.files]
    locations["size"] = [len(file) for file in stored.files]
    return table


def of_pack(stored: InMemory) -> Table:
    """A pack's files, whose headers have yet to be read; or its plain pixels, which all have the first's channels."""
    places = stored.places
    table = TABLES.zeros(len(places), Input.dtype)
    locations = table["location"]
    locations["data"] = places["data"]
    locations["size"] = places["size"]
    locations["index_size"] = places["index_size"]
    locations["checksum"] = places["checksum"]
    table["index"]["known"] = np.where(places["index_size"] > 0, places["index"], 0)
    table["index"]["size"] = places["index_size"]
    if stored.shapes is not None:
        heights, widths, channels = stored.shapes.T
        table["header"]["height"] = heights
        table["header"]["width"] = widths
        table["picture"]["data"] = places["data"]
        lay_out_interleaved(table["picture"], widths, channels[0])
    return table


def of_stack(stored: InStack) -> Table:
    """Some rows of one array."""
    stack = stored.stack
    table = _with_sizes(len(stored.rows), stack.shape[1], stack.shape[2])
    table["picture"] = picture_of(stack)
    table["picture"]["data"] += stored.rows * stack.strides[0]
    return table


def of_arrays(images: Sequence[NDArray[Any]]) -> Table:
    """Separate arrays, each of which passes `is_dense`."""
    table = _with_sizes(len(images), [image.shape[0] for image in images], [image.shape[1] for image in images])
    table["picture"] = [picture_of(image) for image in images]
    return table


def of_tensors(stored: OnDevice) -> Table:
    """Images that are on the GPU already."""
    images = stored.images
    if isinstance(images, list):
        table = _with_sizes(len(images), [image.shape[0] for image in images], [image.shape[1] for image in images])
        table["picture"] = [picture_of_tensor(image) for image in images]
    else:
        table = _with_sizes(len(images), images.shape[1], images.shape[2])
        table["picture"] = picture_of_tensor(images)
        table["picture"]["data"] += np.arange(len(images)) * (images.stride(0) * images.element_size())
    table["cache"]["is_resident"] = True
    return table


def of_pending(stored: Pending) -> Table:
    """Images that have only their sizes so far."""
    return _with_sizes(len(stored.heights), stored.heights, stored.widths)
