"""The kernel that sends values through lookup tables.

Other types are interpolated value by value. For bytes, each of the 256 is interpolated once and then looked up.
"""

import numpy as np

from pixfeed.backends.cpu.lines import (
    LANES,
    corner_of,
    read_line,
    row_of,
    row_shape,
    whole_vectors,
    write_line,
)
from pixfeed.backends.cpu.rgb import load_rgb_bytes, store_rgb_bytes
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import BYTE_VALUES, FLOAT_BYTES
from pixfeed.backends.cpu.vector_lookups import BYTE_LANES, HAS_BYTE_TABLES, gather, look_up_bytes
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import truncated
from pixfeed.native.memory import Bytes, Floats, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import (
    HAS_LOOK_UP,
    Vector,
    clamp,
    convert,
    fenced,
    load,
    pick_bytes,
    shuffler,
    splat,
    store,
    where_less,
)
from pixfeed.plan.operations.lut import LUT_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_LUT = LUT_OPERATION.positions()
TABLE_BYTES = 2 * BYTE_VALUES  # once it is prepared
_ROW = 16  # bytes of a table
_TOP_BIT = 128

_in_each_part = shuffler(list(range(_ROW)) * (BYTE_LANES // _ROW))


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


@helper
def _look_up_run(table: Bytes, values: Vector) -> Vector:
    """Look `BYTE_LANES` bytes up in a table that `prepare_table` has been given."""
    if HAS_BYTE_TABLES:
        return look_up_bytes(table, values)
    # A shuffle picks from 16 bytes, so each half of the table is read as eight rows, of changes from the row before.
    # Counting down turns a value's top bit on once it is past its own row, which switches the later rows off.
    off = splat(255, np.uint8, BYTE_LANES)
    lower = where_less(values, _TOP_BIT, values, off)
    upper = where_less(values, _TOP_BIT, off, values ^ _TOP_BIT)
    result = splat(0, np.uint8, BYTE_LANES)
    for row in range(0, _TOP_BIT, _ROW):
        result = result ^ pick_bytes(_in_each_part(load(table + (BYTE_VALUES + row), _ROW)), lower)
        result = result ^ pick_bytes(_in_each_part(load(table + (BYTE_VALUES + _TOP_BIT + row), _ROW)), upper)
        lower = fenced(lower - _ROW)
        upper = fenced(upper - _ROW)
    return result


@helper
def prepare_table(table: Bytes) -> None:
    """Write, after a table's 256 bytes, how each of its rows differs from the one before in the same half."""
    for at in range(0, BYTE_VALUES, _ROW):
        row = load(table + at, _ROW)
        store(table + (BYTE_VALUES + at), row ^ load(table + (at - _ROW), _ROW) if at % _TOP_BIT else row)


@routine
def look_up_row(out: Bytes, pixels: Bytes, count: int, tables: Bytes, period: int) -> int:
    """Look `count` bytes up in `period` tables in turn. Those are `TABLE_BYTES` apart, and have been prepared."""
    if HAS_LOOK_UP and period == 1 and count >= BYTE_LANES:
        for first in range(0, count, BYTE_LANES):
            at = min(first, count - BYTE_LANES)  # the last vector overlaps its neighbour
            store(out + at, _look_up_run(tables, load(pixels + at, BYTE_LANES)))
    elif HAS_LOOK_UP and period == 3 and count >= 3 * BYTE_LANES:
        for first in range(0, count, 3 * BYTE_LANES):
            at = min(first, count - 3 * BYTE_LANES)
            red, green, blue = load_rgb_bytes(pixels + at, True, 0)
            red = _look_up_run(tables, red)
            green = _look_up_run(tables + TABLE_BYTES, green)
            blue = _look_up_run(tables + 2 * TABLE_BYTES, blue)
            store_rgb_bytes(out + at, True, 0, red, green, blue)
    else:
        for number in range(period):
            table = tables + number * TABLE_BYTES
            for at in range(number, count, period):
                out[at] = table[pixels[at]]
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
        write_line(byte_tables + number * TABLE_BYTES, line, BYTE_VALUES, 0.0, 255.0)
        prepare_table(byte_tables + number * TABLE_BYTES)


@routine
def _apply_to_bytes(operation: Operation, source: Picture, corner: Bytes, target: Picture, scratch: Scratch) -> int:
    table_count = int(operation.values[_LUT.tables])
    period = min(table_count, source.pixel_pitch)
    height, width = row_shape(operation, source, target)
    count = width * source.pixel_pitch
    if not reserve(scratch.tables, table_count * TABLE_BYTES):
        return NO_MEMORY
    if not reserve(scratch.lines, 2 * BYTE_VALUES * FLOAT_BYTES):
        return NO_MEMORY
    byte_tables = scratch.tables.data
    _build_byte_tables(byte_tables, operation, cast(scratch.lines.data, np.float32))
    for plane in range(source.channels // source.pixel_pitch):
        tables = byte_tables + (plane % table_count) * TABLE_BYTES
        for row in range(height):
            target_row = row_of(target, target.data, plane, row)
            look_up_row(target_row, row_of(source, corner, plane, row), count, tables, period)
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
