"""Put an input's part of a wave into the upload: a JPEG's bits, tables and segments, or a window of plain pixels.

Whenever a claim finds no memory, the wave is full, and the claimed bytes must not be written.
"""

import numpy as np

from pixfeed.backends.cpu.sizes import aligned
from pixfeed.backends.cuda.tasks import BLOCK_BYTES, UPLOAD, Jpeg, Wave, claim_upload, claim_work
from pixfeed.decoders.dispatch import DecoderEntry, number_of
from pixfeed.decoders.jpeg.blocks import quant_value
from pixfeed.decoders.jpeg.decoder import JPEG, JpegState, find_index
from pixfeed.decoders.jpeg.header import JpegHeader
from pixfeed.decoders.jpeg.huffman import PEEK, REST, SUBTABLES, Huffman
from pixfeed.decoders.jpeg.index import entry_count, read_entry
from pixfeed.decoders.jpeg.window import mcus_under, reversals, stored_window
from pixfeed.decoders.protocol import FIRST_SIDEWAYS
from pixfeed.decoders.reader import Reader, read_whole_file
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, assign, cast, clear, copy
from pixfeed.native.picture import DONE, Picture, Region, move_corner, set_planar
from pixfeed.native.vector import convert, load, shuffler, store

_JPEG_NUMBER = number_of(JPEG)
_BLOCK_VALUES = 64
_ENTRY_BYTES = 4  # of a Huffman table on the device
_VECTOR_BYTES = 32
_LOOK_AHEAD_BYTES = 13  # what is uploaded past a window's last bit, at least; the stream has slack after its end
_LONGEST_BITS = 1 << 27  # in bytes, so that a place in bits fits 31 bits

_swap_words = shuffler(np.arange(_VECTOR_BYTES).reshape(-1, 4)[:, ::-1].ravel().tolist())  # to big-endian


@helper
def is_staged_as_jpeg(image: Input) -> bool:
    """Whether this is a file for `stage_jpeg`, which makes only RGB."""
    return image.recognition.decoder == _JPEG_NUMBER and image.header.channels == 3


@helper
def _pack_entries(out: Pointer[np.int32], entries: Ints, count: int) -> None:
    """Narrow the CPU's Huffman entries to a lone symbol's bits, places and bias. No places means the block's end."""
    for at in range(0, count, 8):
        wide = load(entries + at, 8)
        narrow = (wide & 0xFF) | ((wide >> 8) & 0xFF00) | ((wide >> 16) & 0xFFFF0000)
        store(out + at, convert(narrow, np.int32))


@helper
def _stage_quant_tables(wave: Wave, jpeg: Jpeg, header: JpegHeader, data: Bytes) -> None:
    """Upload each component's quantisation table."""
    start = claim_upload(wave, 3 * BLOCK_BYTES)
    jpeg.quant = UPLOAD + start
    if wave.is_full:
        return
    out = cast(wave.upload + start, np.int16)
    for component in range(header.component_count):
        for place in range(_BLOCK_VALUES):
            out[_BLOCK_VALUES * component + place] = quant_value(header, component, data, place)


@routine
def _stage_huffman_tables(wave: Wave, jpeg: Jpeg, header: JpegHeader, huffman: Huffman) -> int:
    """Upload the Huffman tables that the components use, each once, and after them the subtables for long codes."""
    jpeg.tables = UPLOAD + wave.used.upload
    out = cast(wave.upload + wave.used.upload, np.int32)
    count = 0
    positions = 0  # four bits for each of the file's tables: its position in the upload, from 1, or 0 for none yet
    for use in range(2 * header.component_count):  # each component's DC table, and then its AC table
        component = header.components[use >> 1]
        table = component.ac_table if use & 1 else component.dc_table
        position = (positions >> (4 * table)) & 15
        if position == 0:
            claim_upload(wave, _ENTRY_BYTES << PEEK)
            if wave.is_full:
                return 0
            _pack_entries(out + (count << PEEK), huffman.entries + (table << PEEK), 1 << PEEK)
            count += 1
            position = count
            positions |= position << (4 * table)
        jpeg.table_numbers |= (position - 1) << (4 * use)
    subtable_entries = huffman.subtable_count << REST
    claim_upload(wave, _ENTRY_BYTES * subtable_entries)
    jpeg.subtables_at = count << PEEK
    if not wave.is_full:
        _pack_entries(out + jpeg.subtables_at, huffman.entries + SUBTABLES, subtable_entries)
    return 0


@helper
def _add_segment(wave: Wave, jpeg: Jpeg, header: JpegHeader, row: int, column: int, at: int) -> Pointer[np.int32]:
    """Add the segment that starts at this MCU, `at` bits into the uploaded stream. Returns its predictors."""
    mcus = jpeg.mcus
    interval = header.restart_interval
    segment = wave.segments[wave.used.segments]
    wave.used.segments += 1
    segment.at = at
    segment.jpeg = wave.used.jpegs
    segment.before_restart = -1
    if interval:
        segment.before_restart = interval - (row * header.mcu_columns + column) % interval
    mcus_before = (row - mcus.top) * (mcus.right - mcus.left) + (column - mcus.left)
    segment.first_block = mcus_before * header.mcu_blocks
    segment.blocks = min(header.index_step, mcus.right - column) * header.mcu_blocks
    predictors: Pointer[np.int32] = segment.predictors
    return predictors


@helper
def _stage_bits(wave: Wave, jpeg: Jpeg, start: int, stop: int) -> None:
    """Upload the stream between two bit addresses, as big-endian words."""
    needed = ((stop - start) >> 3) + _LOOK_AHEAD_BYTES
    size = aligned(needed, _VECTOR_BYTES)
    words = claim_upload(wave, size)
    jpeg.words = UPLOAD + words
    jpeg.word_count = size >> 2
    wave.is_full |= size >= _LONGEST_BITS
    if wave.is_full:
        return
    stream = cast(start >> 3, np.uint8)
    for offset in range(0, size, _VECTOR_BYTES):
        store(wave.upload + (words + offset), _swap_words(load(stream + offset, _VECTOR_BYTES)))


@routine
def _stage_segments(wave: Wave, jpeg: Jpeg, state: JpegState) -> int:
    """Add a segment for each entry of the seek index that is in the window, and the bits from the first to the last."""
    header = state.headers[0]
    stream = state.stream
    record = state.window.blocks.record
    mcus = jpeg.mcus
    step = header.index_step
    first_entry = mcus.left // step  # in each row
    end_entry = (mcus.right + step - 1) // step
    wave.is_full |= wave.used.segments + (mcus.bottom - mcus.top) * (end_entry - first_entry) > wave.capacity.segments
    if wave.is_full:
        return 0

    # Each entry has only its distance from the one before, so all of them up to the window's last must be read.
    after_last = (mcus.bottom - 1) * header.index_columns + end_entry
    at = stream.start
    start = -1  # of the first segment's first byte
    row = 0
    entry = 0
    for number in range(after_last):
        distance, dc0, dc1, dc2 = read_entry(record, number)
        at = min(at + distance, stream.end)
        if row >= mcus.top and first_entry <= entry < end_entry:
            if start < 0:
                start = at & -8
            predictors = _add_segment(wave, jpeg, header, row, entry * step, at - start)
            predictors[0] = dc0
            predictors[1] = dc1
            predictors[2] = dc2
        entry += 1
        if entry == header.index_columns:
            row += 1
            entry = 0

    stop = stream.end
    if after_last < entry_count(header):
        stop = min(at + read_entry(record, after_last)[0], stream.end)
    _stage_bits(wave, jpeg, start, stop)
    return 0


@helper
def _describe_file(jpeg: Jpeg, header: JpegHeader) -> None:
    """Copy what the kernels need from the header."""
    luma = header.components[0]
    jpeg.interval = header.restart_interval
    jpeg.components = header.component_count
    jpeg.mcu_blocks = header.mcu_blocks
    jpeg.across = luma.across
    jpeg.down = luma.down
    jpeg.height = header.height
    jpeg.width = header.width
    jpeg.transposed = header.orientation >= FIRST_SIDEWAYS
    jpeg.reverse_rows, jpeg.reverse_columns = reversals(header)


@helper
def _claim_window(wave: Wave, jpeg: Jpeg, header: JpegHeader, wanted: Region) -> None:
    """Find the MCUs that the wanted region needs, and claim the device's memory for their blocks."""
    assign(jpeg.wanted, wanted)
    mcus = jpeg.mcus
    top, bottom, left, right = stored_window(header, wanted)
    mcus.top, mcus.bottom, mcus.left, mcus.right = mcus_under(header, top, bottom, left, right)
    mcus.left -= mcus.left % header.index_step  # a segment can start only at an entry of the index
    blocks = (mcus.bottom - mcus.top) * (mcus.right - mcus.left) * header.mcu_blocks
    jpeg.coefficients = BLOCK_BYTES * wave.used.blocks
    wave.used.blocks += blocks
    jpeg.samples = claim_work(wave, _BLOCK_VALUES * blocks)


@routine
def stage_jpeg(
    wave: Wave,
    reader: Reader,
    decoders: Pointer[DecoderEntry],
    image: Input,
    number: int,
    wanted: Region,
    picture: Picture,
) -> int:
    """Read and check the file, and make `picture` what the device will decode the wanted region into."""
    state = reader.states.jpeg
    header = state.headers[0]
    status = read_whole_file(reader, decoders, image)
    if status == DONE:
        status = find_index(state, reader.file, image.index, False)
    wave.is_full |= wave.used.jpegs == wave.capacity.jpegs
    if status != DONE or wave.is_full:
        return status

    clear(wave.jpegs + wave.used.jpegs, 1)
    jpeg = wave.jpegs[wave.used.jpegs]
    jpeg.source = number
    _describe_file(jpeg, header)
    _claim_window(wave, jpeg, header, wanted)
    _stage_segments(wave, jpeg, state)
    _stage_quant_tables(wave, jpeg, header, reader.file.data)
    _stage_huffman_tables(wave, jpeg, header, state.huffman)

    height = wanted.bottom - wanted.top
    width = wanted.right - wanted.left
    pixels = claim_work(wave, 3 * height * width)
    set_planar(picture, pixels, 3, height, width)
    move_corner(picture, -wanted.top, -wanted.left, 1)
    assign(jpeg.picture, picture)
    if not wave.is_full:
        wave.used.jpegs += 1
    return DONE


@routine
def stage_pixels(wave: Wave, source: Picture, element_bytes: int, wanted: Region, picture: Picture) -> int:
    """Upload the wanted region of a picture on the host, and make `picture` the copy."""
    interleaved = source.pixel_pitch  # channels in each plane
    planes = source.channels // interleaved
    height = wanted.bottom - wanted.top
    row_elements = (wanted.right - wanted.left) * interleaved
    row_bytes = row_elements * element_bytes
    start = claim_upload(wave, planes * height * row_bytes)
    if not wave.is_full:
        corner = source.data + (wanted.top * source.row_pitch + wanted.left * interleaved) * element_bytes
        for plane in range(planes):
            for y in range(height):
                row = corner + (plane * source.plane_pitch + y * source.row_pitch) * element_bytes
                copy(wave.upload + (start + (plane * height + y) * row_bytes), row, row_bytes)
    set_planar(picture, UPLOAD + start, source.channels, height, row_elements)
    if interleaved > 1:
        picture.pixel_pitch = interleaved
        picture.plane_pitch = 1
    move_corner(picture, -wanted.top, -wanted.left, element_bytes)
    return DONE
