"""Make the seek indexes and the checksums that a pack stores beside its files."""

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.dispatch import ENTRIES_ADDRESS, DecoderEntry, number_of
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.jpeg.decoder import JPEG, find_index
from pixfeed.decoders.jpeg.index import write_thinned
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.reader import Reader, pack_checksum, read_whole_file, thread_reader
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Pointer
from pixfeed.native.picture import DONE, FOREIGN


@routine
def _write_jpeg_index(reader: Reader, decoders: Pointer[DecoderEntry], image: Input, out: Bytes, budget: int) -> int:
    """Scan a JPEG and note its status. Returns the length of the index that was written, or 0 for none."""
    state = reader.states.jpeg
    file = reader.file
    status = read_whole_file(reader, decoders, image)
    if status == DONE:
        status = find_index(state, file, image.index, False)
    image.result.status = status
    if status != DONE:
        return 0
    record = state.window.blocks.record
    return write_thinned(out, budget, record, state.headers[0], file.data, file.size, state.checksum_scratch)


def seek_index(file: bytes, budget: int, decoding: Decoding) -> bytes:
    """A file's index, with its entries as far apart as it takes to fit `budget` bytes; empty if it can have none.

    Raises ValueError if the file turns out to be damaged.
    """
    if not file.startswith(JPEG.signatures):
        return b""
    inputs = Inputs(InBytes([file]), Decoding(truncated=decoding.truncated))
    if inputs.decoder_numbers[0] != number_of(JPEG):
        return b""
    out = np.empty(max(budget, 0), np.uint8)
    length = _write_jpeg_index(thread_reader.address, ENTRIES_ADDRESS, inputs.address, out, budget)
    if inputs.statuses[0] not in (DONE, FOREIGN):
        raise ValueError(str(inputs.error_in(0)))
    return out[:length].tobytes()


@routine
def _checksum(image: Bytes, image_size: int, index: Bytes, index_size: int) -> int:
    return pack_checksum(image, image_size, index, index_size)


def checksum_of(image: bytes, index: bytes) -> int:
    """The checksum by which a loader will know that a sample's stored bytes and its index are sound."""
    return _checksum(np.frombuffer(image, np.uint8), len(image), np.frombuffer(index, np.uint8), len(index))
