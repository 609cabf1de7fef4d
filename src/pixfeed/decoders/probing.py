"""Recognise many files and read their headers in one native call, and notice when their disk is slow."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders import read_ahead
from pixfeed.decoders.decoding import MODES, Decoding
from pixfeed.decoders.dispatch import (
    ENTRIES_ADDRESS,
    ENTRY_COUNT,
    DecoderEntry,
    link_header_readers,
    recognises,
    start_compiling,
    unlinked_header_readers,
)
from pixfeed.decoders.native_modes import needs_converting
from pixfeed.decoders.reader import LARGEST_READ, Reader, parse_with, read_bytes, thread_reader
from pixfeed.decoders.records import DROPS_ALPHA, NO_DECODER, Choices, Input
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Pointer, address, assign
from pixfeed.native.picture import CHANGED, DONE, FOREIGN, NEEDS_MORE
from pixfeed.support.addresses import address_of
from pixfeed.system.libc import nanoseconds, times_asleep

# `probe` returns a set of bits: one for the number of each native decoder that took a file, and these.
SOME_ARE_LEFT = 1 << NO_DECODER  # for the decoders in Python
SOME_ARE_NOT_RGB = 1 << ENTRY_COUNT  # with eight bits a channel; or they may not be
SOME_NEED_CONVERTING = 2 << ENTRY_COUNT  # from their own bands to the mode's
DECODER_BITS = SOME_ARE_NOT_RGB - 1 - SOME_ARE_LEFT

# Or it gives up with one of these.
COLD = -1  # the files are slow to read once, and then the system has them in its cache
DISTANT = -2  # they are slow every time

_FIRST_READ = 4096  # bytes
_GROWTH = 8  # of each further read, for a header that goes on
_SLOW_READ = 400_000  # nanoseconds
_FILES_PER_SLOW_READ = 16  # one slow read among so many is put up with

# While a loader plans, its cache is shown each table of Inputs first. The files that it recalls are not read.
RECALL = ContextVar[Callable[[NDArray[np.void], Decoding], None] | None]("recall", default=None)


@helper
def _offer(reader: Reader, entry: DecoderEntry, image: Input) -> bool:
    """Whether a native decoder accepts the file's header. It gets as much more of the file as it asks for."""
    limit = max(_FIRST_READ, reader.file.size)
    status = parse_with(reader, entry)
    while status == NEEDS_MORE and reader.file.size == limit and limit < LARGEST_READ:
        limit = LARGEST_READ if entry.header_spans_file else _GROWTH * limit
        status = read_bytes(reader, image, limit)
        if status == DONE:
            status = parse_with(reader, entry)
    return status == DONE


@helper
def _recognise(reader: Reader, decoders: Pointer[DecoderEntry], image: Input, most_pixels: int) -> None:
    """Note the decoders that have the signature of the bytes last read, and the first native one that accepts them."""
    recognition = image.recognition
    recognition.decoder = NO_DECODER
    recognition.candidates = 0
    for number in range(ENTRY_COUNT):
        if recognises(decoders[number], reader.file):
            recognition.candidates |= 1 << number
    for number in range(ENTRY_COUNT):
        entry = decoders[number]
        is_native_candidate = (recognition.candidates >> number) & 1 and entry.read_header
        if is_native_candidate and _offer(reader, entry, image):
            if reader.header.height * reader.header.width <= most_pixels:
                recognition.decoder = number
            return


@helper
def _note_header(reader: Reader, image: Input) -> int:
    """Keep the header that a native decoder has accepted. Returns the bits that this adds to `probe`'s result."""
    header = reader.header
    assign(image.header, header)
    image.result.status = DONE
    image.result.is_native = True
    if not address(image.index.known):
        image.index.size = header.index_size
    bits = 1 << image.recognition.decoder
    if header.channels != 3 or header.value_type != 0:
        bits |= SOME_ARE_NOT_RGB
    if needs_converting(header):
        bits |= SOME_NEED_CONVERTING
    return bits


@routine
def probe(
    reader: Reader,
    decoders: Pointer[DecoderEntry],
    inputs: Pointer[Input],
    count: int,
    choices: Choices,
    most_pixels: int,
    is_patient: int,
) -> int:
    """Give each input to the native decoder that accepts it, with its header; the others get the status FOREIGN.

    Returns the bits that are described above. Unless it is patient, it gives up once the reads prove slow.
    """
    bits = 0
    slow_reads = 0
    sleeps = times_asleep()
    for number in range(count):
        image = inputs[number]
        assign(image.recognition.choices, choices)
        if image.cache.is_recalled:
            assign(reader.header, image.header)
            bits |= _note_header(reader, image) if image.result.is_native else SOME_ARE_LEFT | SOME_ARE_NOT_RGB
            continue
        start = nanoseconds()
        status = read_bytes(reader, image, _FIRST_READ)

        # A busy core also makes a read slow, but does not put the thread to sleep.
        if not is_patient and nanoseconds() - start > _SLOW_READ and times_asleep() > sleeps:
            sleeps = times_asleep()
            status = read_bytes(reader, image, _FIRST_READ)  # again, to see whether the system has cached it
            is_distant = times_asleep() > sleeps
            sleeps = times_asleep()
            slow_reads += 2 if is_distant else 1
            if slow_reads > 1 + number // _FILES_PER_SLOW_READ:
                return DISTANT if is_distant else COLD

        if status == CHANGED:
            reader.file.size = 0  # so that it is left to Python, which reports it
        _recognise(reader, decoders, image, most_pixels)
        if image.recognition.decoder == NO_DECODER:
            image.result.status = FOREIGN
            image.result.is_native = False
            bits |= SOME_ARE_LEFT
        else:
            bits |= _note_header(reader, image)
    return bits


@lru_cache(64)
def _choices_of(decoding: Decoding) -> NDArray[np.void]:
    mode = (None, *MODES).index(decoding.mode)
    background = DROPS_ALPHA if decoding.background is None else int.from_bytes(bytes(decoding.background))
    values = (decoding.applies_exif, mode, decoding.keeps_truncated, decoding.keeps_indices, background)
    return np.array([values], Choices.dtype)


def probe_files(table: NDArray[np.void], decoding: Decoding, most_pixels: int) -> tuple[int, NDArray[np.uint8] | None]:
    """Run `probe` on a table of Inputs, first reading all their files at once if the disk is slow.

    Returns its bits, and the memory that holds files that were read ahead, which must live as long as the table.
    """
    unlinked = unlinked_header_readers()
    if recall := RECALL.get():
        recall(table, decoding)
    choices = _choices_of(decoding)
    inputs = (address_of(table), len(table))
    arguments = (thread_reader.address, ENTRIES_ADDRESS, *inputs, address_of(choices), most_pixels)
    is_alone = len(table) == 1  # then there is nothing to read beside it
    bits = probe.entry(*arguments, is_alone)
    memory = None
    if bits == DISTANT:
        memory = read_ahead.hold(table)
    elif not is_alone:
        read_ahead.release_memory()
    if bits == COLD:
        read_ahead.warm(table)
    if bits in (COLD, DISTANT):
        bits = probe.entry(*arguments, True)

    # A decoder is linked only once a file has its signature, so that such a file has been passed over.
    wanted = unlinked & int(np.bitwise_or.reduce(table["recognition"]["candidates"])) if bits & SOME_ARE_LEFT else 0
    if wanted:
        start_compiling(wanted)
        link_header_readers(wanted)
        bits = probe.entry(*arguments, True)
    return bits, memory
