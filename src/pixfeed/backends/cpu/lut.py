"""The kernel that sends values through lookup tables.

Other types are interpolated value by value. For bytes, each of the 256 is interpolated once and then looked up.
"""

import numpy as np

from pixfeed.backends.cpu.lines import FLOAT_BYTES, LANES, corner_of, read_line, row_of, whole_vectors, write_line
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.vector_lookups import BYTE_LANES, HAS_BYTE_TABLES, gather, look_up_bytes
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import truncated
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import clamp, convert, load, store, where_less
from pixfeed.plan.operations.lut import LUT_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_LUT = LUT_OPERATION.positions()
BYTE_VALUES = 256
_MOST_VECTOR_TABLES = 8  # a vector of interleaved bytes goes through every table, which is slow for more than these


@routine
def _interpolate(
    line: Floats, count: int, operation: Operation, tables: Floats, table_numbers: Pointer[np.int32]
) -> int:
    """Replace `count` floats, rounded up to whole vectors. Each has its table's number in `table_numbers`."""
    entries = int(operation.values[_LUT.entries])
    scale = operation.values[_LUT.scale]
    for at in range(0, count, LANES):
        place = clamp(load(line + at, LANES) * scale, 0, entries - 1)
        below = truncated(clamp(place, 0, entries - 2))
        fraction = place - below
        positions = load(table_numbers + at, LANES) * entries + convert(below, np.int32)
        store(line + at, gather(tables, positions) * (fraction * -1 + 1) + gather(tables + 1, positions) * fraction)
    return 0


@helper
def _number_tables(table_numbers: Pointer[Sample], count: int, period: int) -> None:
    """Number `count` elements from 0 to `period - 1`, over and over."""
    for number in range(period):
        for at in range(number, count, period):
            table_numbers[at] = number


@routine
def look_up_row(out: Bytes, pixels: Bytes, count: int, tables: Bytes, table_numbers: Bytes, period: int) -> int:
    """Look `count` bytes up in `period` tables in turn. `table_numbers` has each byte's table, in a long enough row."""
    if not (HAS_BYTE_TABLES and count >= BYTE_LANES and period <= _MOST_VECTOR_TABLES):
        for number in range(period):
            table = tables + number * BYTE_VALUES
            for at in range(number, count, period):
                out[at] = table[pixels[at]]
        return 0
    for first in range(0, count, BYTE_LANES):
        at = min(first, count - BYTE_LANES)  # the last vector overlaps its neighbour
        values = load(pixels + at, BYTE_LANES)
        result = look_up_bytes(tables, values)
        for number in range(1, period):
            found = look_up_bytes(tables + number * BYTE_VALUES, values)
            result = where_less(load(table_numbers + at, BYTE_LANES), number, result, found)
        store(out + at, result)
    return 0


@helper
def _build_byte_tables(byte_tables: Bytes, operation: Operation, line: Floats) -> None:
    """Work out what each table makes of each byte. `line` is work memory for twice 256 floats."""
    entries = int(operation.values[_LUT.entries])
    table_numbers = cast(line + BYTE_VALUES, np.int32)
    _number_tables(table_numbers, BYTE_VALUES, 1)
    for number in range(int(operation.values[_LUT.tables])):
        for value in range(BYTE_VALUES):
            line[value] = value
        _interpolate(line, BYTE_VALUES, operation, operation.data + number * entries, table_numbers)
        write_line(byte_tables + number * BYTE_VALUES, line, BYTE_VALUES, 0.0, 255.0)


@routine
def _apply_to_bytes(operation: Operation, source: Picture, corner: Bytes, target: Picture, scratch: Scratch) -> int:
    table_count = int(operation.values[_LUT.tables])
    period = min(table_count, source.pixel_pitch)
    count = operation.x.size * source.pixel_pitch
    if not reserve(scratch.tables, table_count * BYTE_VALUES + count):
        return NO_MEMORY
    if not reserve(scratch.lines, 2 * BYTE_VALUES * FLOAT_BYTES):
        return NO_MEMORY
    byte_tables = scratch.tables.data
    table_numbers = byte_tables + table_count * BYTE_VALUES
    _build_byte_tables(byte_tables, operation, cast(scratch.lines.data, np.float32))
    _number_tables(table_numbers, count, period)
    for plane in range(source.channels // source.pixel_pitch):
        tables = byte_tables + (plane % table_count) * BYTE_VALUES
        for row in range(operation.y.size):
            target_row = row_of(target, target.data, plane, row)
            look_up_row(target_row, row_of(source, corner, plane, row), count, tables, table_numbers, period)
    return DONE


@routine
def apply_lut(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Send each channel through its own table, or all of them through the only one."""
    corner = corner_of(operation, source, pixels, cropped=True)
    if itemsize(pixels) == 1:
        return _apply_to_bytes(operation, source, cast(corner, np.uint8), target, scratch)
    table_count = int(operation.values[_LUT.tables])
    entries = int(operation.values[_LUT.entries])
    low = np.float64(operation.values[_LUT.low])
    high = np.float64(operation.values[_LUT.high])
    count = operation.x.size * source.pixel_pitch
    line_size = whole_vectors(count)
    if not reserve(scratch.lines, 2 * line_size * FLOAT_BYTES):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    table_numbers = cast(line + line_size, np.int32)
    _number_tables(table_numbers, line_size, min(table_count, source.pixel_pitch))
    for plane in range(source.channels // source.pixel_pitch):
        tables = operation.data + (plane % table_count) * entries
        for row in range(operation.y.size):
            read_line(line, row_of(source, corner, plane, row), count)
            _interpolate(line, count, operation, tables, table_numbers)
            write_line(row_of(target, cast(target.data, pixels), plane, row), line, count, low, high)
    return DONE
