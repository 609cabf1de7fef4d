"""Seek indexes and checksums to store beside files."""

import numpy as np

from pixfeed.backends.cpu.backend import CAUSES, reader_address
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.jpeg.decoder import find_index
from pixfeed.decoders.jpeg.index import write_thinned
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.reader import JPEG, Input, Reader, fetch, stored_checksum
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes
from pixfeed.native.picture import DONE, FOREIGN


@routine
def _index(reader: Reader, given: Input, out: Bytes, budget: int) -> int:
    """The record's length, or 0 for none, or minus the status of a file that is damaged."""
    status, decoder = fetch(reader, given), reader.decoder
    if status == DONE:
        status = find_index(decoder, reader.header[0], reader.data, reader.size, given.index, False)
    if status != DONE:
        return 0 if status == FOREIGN else -status
    return write_thinned(
        out, budget, decoder.window.blocks.record, reader.header[0], reader.data, reader.size, decoder.spare
    )


@routine
def _checksum(reader: Reader, given: Input) -> int:
    return stored_checksum(reader, given)


def seek_index(file: bytes, budget: int) -> bytes:
    """A file's index, with its entries as far apart as it takes to fit `budget` bytes; empty if it has none."""
    table, out = Inputs(InBytes([file]), True).table, np.empty(max(budget, 0), np.uint8)
    length = _index(reader_address(), table, out, budget) if table["kind"][0] == JPEG else 0
    if length < 0:
        raise ValueError(CAUSES[-length])
    return out[:length].tobytes()


def checksum_of(image: bytes, index: bytes) -> int:
    given, parts = np.zeros((), Input.dtype), [np.frombuffer(part, np.uint8) for part in (image, index)]
    given["data"], given["size"] = parts[0].ctypes.data, len(image)
    given["index"]["known"], given["index"]["size"] = parts[1].ctypes.data * bool(index), len(index)
    return _checksum(reader_address(), given)
