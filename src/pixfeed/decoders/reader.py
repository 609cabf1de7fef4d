"""Read an input's bytes and hand them to a native decoder, without the GIL."""

import numpy as np

from pixfeed.decoders.dispatch import DecoderEntry, DecoderStates, recognises
from pixfeed.decoders.native_modes import apply_mode, needs_converting
from pixfeed.decoders.records import WHOLE_FILE, EncodedFile, ImageHeader, Input, Location
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.hashing import checksum
from pixfeed.native.memory import Bytes, Pointer, Struct, address, assign, cast, local_words
from pixfeed.native.picture import CHANGED, DONE, FOREIGN, Region
from pixfeed.system.buffer import Buffer, reserve
from pixfeed.system.libc import close_file, file_size, modification_time, nanoseconds, open_file, read_file
from pixfeed.system.thread_local import ThreadStruct

LARGEST_READ = 1 << 30  # a larger file is left to Pillow, which reads it piece by piece


class Reader(Struct):
    """One thread's memory for reading and decoding, which holds one image at a time."""

    states: DecoderStates  # first, so that the decoders' tables are aligned
    file: EncodedFile  # the bytes last read
    modified: int  # their file's modification time, or 0
    header: ImageHeader  # what a decoder made of them
    file_memory: Buffer
    pixel_memory: Buffer
    converted_memory: Buffer


thread_reader = ThreadStruct(Reader)  # for all but the CPU back end, which has a Reader in its workspace


@helper
def stored_length(location: Location, descriptor: int) -> int:
    """How many bytes an image has in its open file."""
    return file_size(descriptor) if location.size == WHOLE_FILE else location.size


@helper
def digest(data: Bytes, size: int) -> int:
    """A fast 64-bit hash of some bytes."""
    return checksum(data, size, cast(local_words(), np.uint8))


@helper
def pack_checksum(data: Bytes, size: int, index: Bytes, index_size: int) -> int:
    """The checksum that a pack stores for an image's bytes and their seek index. It is never 0."""
    return (digest(data, size) ^ (digest(index, index_size) << 1)) | 1


@helper
def is_damaged(image: Input) -> bool:
    """Whether the image is about to be read from a pack, and does not match its checksum there."""
    location = image.location
    if not location.checksum or image.cache.is_resident:
        return False
    return pack_checksum(location.data, location.size, image.index.known, location.index_size) != location.checksum


@helper
def needs_native_decoding(image: Input) -> bool:
    """Whether a native decoder has yet to make the image's pixels."""
    return image.result.is_native != 0 and not image.cache.is_resident


@helper
def _read_from_disk(reader: Reader, location: Location, limit: int) -> None:
    file = reader.file
    file.size = 0
    descriptor = open_file(location.path)
    if descriptor < 0:
        return
    file.length = stored_length(location, descriptor)
    reader.modified = modification_time(descriptor)
    count = min(file.length, limit)
    if count < LARGEST_READ and reserve(reader.file_memory, count):
        file.data = reader.file_memory.data
        file.size = read_file(descriptor, file.data, count, location.offset)
    close_file(descriptor)


@routine
def read_bytes(reader: Reader, image: Input, limit: int) -> int:
    """Point `reader.file` at the image's first `limit` bytes, or at all of them if they are in memory anyway.

    Returns DONE, or CHANGED if the file is not the one that the source listed. A file that cannot be read comes out
    empty, so that no native decoder recognises it, and Python finds out what is wrong with it.
    """
    file = reader.file
    location = image.location
    ahead = image.ahead
    assign(file.choices, image.recognition.choices)
    reader.modified = 0
    if address(ahead.data) and ahead.size >= min(limit, ahead.length):
        file.data = ahead.data
        file.size = min(limit, ahead.length)
        file.length = ahead.length
        reader.modified = ahead.modified
    elif address(location.path):
        _read_from_disk(reader, location, limit)
    else:
        file.data = location.data
        file.size = location.size
        file.length = location.size
    if location.modified and reader.modified and reader.modified != location.modified:
        return CHANGED
    return DONE


@helper
def _state_for(reader: Reader, entry: DecoderEntry) -> Bytes:
    state: Bytes = cast(reader.states, np.uint8) + entry.state_offset
    return state


@routine
def parse_with(reader: Reader, entry: DecoderEntry) -> int:
    """Have a native decoder fill `reader.header` from the bytes last read. Returns DONE, NEEDS_MORE or FOREIGN."""
    if not recognises(entry, reader.file):
        return FOREIGN
    header = reader.header
    header.orientation = 1
    header.channels = 3
    header.value_type = 0
    header.has_alpha = False
    header.index_size = 0
    header.is_only_checked = False
    status = int(call_at(entry.read_header, _state_for(reader, entry), reader.file, header))
    return FOREIGN if status == DONE and not apply_mode(header, int(reader.file.choices.mode)) else status


@helper
def _have_same_layout(one: ImageHeader, other: ImageHeader) -> bool:
    same_size = one.height == other.height and one.width == other.width
    same_type = one.channels == other.channels and one.value_type == other.value_type
    return same_size and same_type


@helper
def _are_stored_alike(one: ImageHeader, other: ImageHeader) -> bool:
    return one.bands == other.bands and needs_converting(one) == needs_converting(other)


@routine
def read_whole_file(reader: Reader, decoders: Pointer[DecoderEntry], image: Input) -> int:
    """Read all of an image's bytes and parse their header again, to check that the plan still fits them."""
    start = nanoseconds()
    status = read_bytes(reader, image, LARGEST_READ)
    if status == DONE and parse_with(reader, decoders[image.recognition.decoder]) != DONE:
        status = FOREIGN
    image.result.reading = nanoseconds() - start
    if status == DONE and not _have_same_layout(reader.header, image.header):
        return CHANGED
    if status == DONE and not _are_stored_alike(reader.header, image.header):
        return FOREIGN  # the kernels for its new form may not be linked
    return status


@routine
def load_image(reader: Reader, decoders: Pointer[DecoderEntry], image: Input, wanted: Region) -> int:
    """Read and decode an image, so that its picture holds the wanted region until the reader's next use."""
    status = read_whole_file(reader, decoders, image)
    if status != DONE:
        return status
    start = nanoseconds()
    entry = decoders[image.recognition.decoder]
    state = _state_for(reader, entry)
    status = call_at(entry.decode, state, reader.file, image.index, wanted, reader.pixel_memory, image.picture)
    if status == DONE and needs_converting(image.header):
        status = call_at(image.recognition.converter, image, image.picture.data, wanted, reader.converted_memory)
    elif status == DONE and image.header.bands == 1:  # one plane stands for every channel
        image.picture.channels = image.header.channels
        image.picture.plane_pitch = 0
    image.result.decoding = nanoseconds() - start
    return int(status)
