"""Put a source's part of a wave into the upload: a JPEG's bits, tables and lanes, or a window of plain pixels."""

import numpy as np

from pixfeed.backends.cuda.tasks import UPLOAD, Jpeg, Wave, claim_upload, claim_work
from pixfeed.decoders.jpeg.blocks import quant_value
from pixfeed.decoders.jpeg.decoder import find_index
from pixfeed.decoders.jpeg.header import Header
from pixfeed.decoders.jpeg.huffman import PEEK, REST, SUBTABLES, Huffman
from pixfeed.decoders.jpeg.index import entry_count, read_entry
from pixfeed.decoders.jpeg.window import mcus_under, reversals, stored_window
from pixfeed.decoders.reader import Input, Reader, fetch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, assign, cast, clear, copy
from pixfeed.native.picture import DONE, Picture, Region, move_corner, set_planar
from pixfeed.native.vector import convert, load, shuffler, store

_swap_words = shuffler(np.arange(32).reshape(8, 4)[:, ::-1].ravel().tolist())


@helper
def _pack_entries(out: Pointer[np.int32], entries: Ints, count: int) -> None:
    """Keep only a lone symbol's bits, places and bias. No places means the end of the block."""
    for at in range(0, count, 8):
        wide = load(entries + at, 8)
        store(out + at, convert((wide & 0xFF) | (wide >> 8 & 0xFF00) | (wide >> 16 & 0xFFFF0000), np.int32))


@routine
def _stage_tables(wave: Wave, jpeg: Jpeg, header: Header, huffman: Huffman, data: Bytes) -> int:
    quant = claim_upload(wave, 3 * 64 * 2)
    jpeg.quant, jpeg.tables, count = UPLOAD + quant, UPLOAD + wave.used.upload, 0
    out, places = cast(wave.upload + wave.used.upload, np.int32), 0  # four bits for each table: its place, from 1
    for number in range(2 * header.component_count):
        component = header.components[number >> 1]
        table = component.ac_table if number & 1 else component.dc_table
        if places >> 4 * table & 15 == 0:
            claim_upload(wave, 4 << PEEK)
            if wave.is_full:
                return 0
            _pack_entries(out + (count << PEEK), huffman.entries + (table << PEEK), 1 << PEEK)
            count += 1
            places |= count << 4 * table
        jpeg.table_numbers |= (places >> 4 * table & 15) - 1 << 4 * number
        for place in range(64 * (number & 1)):
            cast(wave.upload + quant, np.int16)[32 * (number - 1) + place] = quant_value(
                header, number >> 1, data, place
            )
    claim_upload(wave, 4 * huffman.subtable_count << REST)
    jpeg.subtables_at = count << PEEK
    if not wave.is_full:
        _pack_entries(out + (count << PEEK), huffman.entries + SUBTABLES, huffman.subtable_count << REST)
    return 0


@routine
def _stage_lanes(wave: Wave, jpeg: Jpeg, reader: Reader) -> int:
    """A lane for each index entry of the window, and the bits from its first to its last."""
    header, stream, record, mcus = (
        reader.header[0],
        reader.decoder.stream,
        reader.decoder.window.blocks.record,
        jpeg.mcus,
    )
    step, columns = header.index_step, mcus.right - mcus.left
    first, end = mcus.left // step, (mcus.right + step - 1) // step
    blocks, interval = (mcus.bottom - mcus.top) * columns * header.mcu_blocks, header.restart_interval
    jpeg.coefficients = 128 * wave.used.blocks
    wave.used.blocks += blocks
    jpeg.samples = claim_work(wave, 64 * blocks)
    wave.is_full |= wave.used.lanes + (mcus.bottom - mcus.top) * (end - first) > wave.capacity.lanes
    if wave.is_full:
        return 0
    at, start, following = stream.start, -1, (mcus.bottom - 1) * header.index_columns + end
    row = entry = 0
    for number in range(following):
        distance, dc0, dc1, dc2 = read_entry(record, number)
        at = min(at + distance, stream.end)
        if row >= mcus.top and first <= entry < end:
            lane, start, column = wave.lanes[wave.used.lanes], at & -8 if start < 0 else start, entry * step
            lane.at, lane.jpeg = at - start, wave.used.jpegs
            lane.before_restart = interval - (row * header.mcu_columns + column) % interval if interval else -1
            lane.first_block = ((row - mcus.top) * columns + column - mcus.left) * header.mcu_blocks
            lane.blocks = min(step, mcus.right - column) * header.mcu_blocks
            lane.predictors[0], lane.predictors[1], lane.predictors[2] = dc0, dc1, dc2
            wave.used.lanes += 1
        row, entry = (row, entry + 1) if entry + 1 < header.index_columns else (row + 1, 0)
    stop = min(at + read_entry(record, following)[0], stream.end) if following < entry_count(header) else stream.end
    size = ((stop - start >> 3) + 44) & -32  # the stream has slack after its end
    words = claim_upload(wave, size)
    jpeg.words, jpeg.word_count = UPLOAD + words, size >> 2
    wave.is_full |= size >= 1 << 27  # so that places in bits fit 31 bits
    for offset in range(0, 0 if wave.is_full else size, 32):
        store(wave.upload + (words + offset), _swap_words(load(cast((start >> 3) + offset, np.uint8), 32)))
    return 0


@routine
def stage_jpeg(wave: Wave, reader: Reader, given: Input, source: int, wanted: Region, picture: Picture) -> int:
    """Read and check the file, and make `picture` what the device will decode the wanted region into."""
    status, header = fetch(reader, given), reader.header[0]
    if status == DONE:
        status = find_index(reader.decoder, header, reader.data, reader.size, given.index, False)
    wave.is_full |= wave.used.jpegs == wave.capacity.jpegs
    if status != DONE or wave.is_full:
        return status
    clear(wave.jpegs + wave.used.jpegs, 1)
    jpeg, luma = wave.jpegs[wave.used.jpegs], header.components[0]
    jpeg.interval, jpeg.components, jpeg.mcu_blocks = header.restart_interval, header.component_count, header.mcu_blocks
    jpeg.across, jpeg.down, jpeg.height, jpeg.width, jpeg.source = (
        luma.across,
        luma.down,
        header.height,
        header.width,
        source,
    )
    jpeg.transposed, (jpeg.reverse_rows, jpeg.reverse_columns) = header.orientation >= 5, reversals(header)
    assign(jpeg.wanted, wanted)
    top, bottom, left, right = stored_window(header, wanted)
    jpeg.mcus.top, jpeg.mcus.bottom, left, jpeg.mcus.right = mcus_under(header, top, bottom, left, right)
    jpeg.mcus.left = left - left % header.index_step
    _stage_lanes(wave, jpeg, reader)
    _stage_tables(wave, jpeg, header, reader.decoder.huffman, reader.data)
    height, width = wanted.bottom - wanted.top, wanted.right - wanted.left
    set_planar(picture, given.keep if given.keep else claim_work(wave, 3 * height * width), 3, height, width)
    move_corner(picture, -wanted.top, -wanted.left, 1)
    assign(jpeg.picture, picture)
    wave.used.jpegs += not wave.is_full
    return DONE


@routine
def stage_pixels(wave: Wave, source: Picture, size: int, wanted: Region, picture: Picture) -> int:
    """Copy the wanted region of a picture on the host, whose elements have `size` bytes."""
    height, group = wanted.bottom - wanted.top, source.pixel_pitch
    line, planes = (wanted.right - wanted.left) * group, source.channels // group
    start = claim_upload(wave, planes * height * line * size)
    corner = source.data + (wanted.top * source.row_pitch + wanted.left * group) * size
    for number in range(0 if wave.is_full else planes * height):
        row = corner + (number // height * source.plane_pitch + number % height * source.row_pitch) * size
        copy(wave.upload + (start + number * line * size), row, line * size)
    set_planar(picture, UPLOAD + start, source.channels, height, line)
    picture.pixel_pitch, picture.plane_pitch = group, 1 if group > 1 else height * line
    move_corner(picture, -wanted.top, -wanted.left, size)
    return DONE
