"""Make the seek indexes and the checksums that a pack stores beside its files."""

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.dispatch import ENTRIES_ADDRESS, DecoderEntry, number_of
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.jpeg.decoder import JPEG, find_index
from pixfeed.decoders.jpeg.index import write_thinned
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.png.decoder import PNG
from pixfeed.decoders.reader import Reader, pack_checksum, read_whole_file, thread_reader
from pixfeed.decoders.records import INDEX_WRITTEN, Input
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Bytes, Pointer
from pixfeed.native.picture import DONE, FOREIGN
from pixfeed.support.addresses import address_of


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


def _jpeg_index(inputs: Inputs, budget: int) -> bytes:
    out = np.empty(max(budget, 0), np.uint8)
    length = _write_jpeg_index(thread_reader.address, ENTRIES_ADDRESS, inputs.address, out, budget)
    if inputs.statuses[0] not in (DONE, FOREIGN):
        raise inputs.error_in(0)
    return out[:length].tobytes()


def _index_from_decoding(inputs: Inputs) -> bytes:
    """The record that the file's decoder would leave in a cache."""
    slot = inputs.index_slots(slice(1))
    if slot["size"][0] == 0:
        return b""
    out = np.empty(slot["size"][0], np.uint8)
    slot["fresh"] = address_of(out)
    inputs.decode_natively(0)
    thread_reader.trim()
    return out[: slot["size"][0]].tobytes() if slot["outcome"][0] == INDEX_WRITTEN else b""


def seek_index(file: bytes, jpeg_budget: int, decoding: Decoding) -> bytes:
    """A file's index, which is empty if it can have none. A JPEG's is thinned out until it fits so many bytes.

    Raises ValueError if the file turns out to be damaged.
    """
    if not file.startswith(JPEG.signatures + PNG.signatures):
        return b""
    mode = None if file.startswith(JPEG.signatures) else "unchanged"  # in which every PNG is decoded natively
    inputs = Inputs(InBytes([file]), Decoding(mode=mode, truncated=decoding.truncated), lists_failures=True)
    if inputs.decoder_numbers[0] == number_of(JPEG):
        return _jpeg_index(inputs, jpeg_budget)
    return _index_from_decoding(inputs)


@routine
def _checksum(image: Bytes, image_size: int, index: Bytes, index_size: int) -> int:
    return pack_checksum(image, image_size, index, index_size)


def checksum_of(image: bytes, index: bytes) -> int:
    """The checksum by which a loader will know that a sample's stored bytes and its index are sound."""
    return _checksum(np.frombuffer(image, np.uint8), len(image), np.frombuffer(index, np.uint8), len(index))
