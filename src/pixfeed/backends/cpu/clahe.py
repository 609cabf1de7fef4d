"""The kernel for OpenCV's contrast-limited adaptive equalisation, of a grey image or a colour one's Lab lightness.

Each tile of a grid gets a table from its own histogram, and each pixel is interpolated between the nearest four tables.
"""

from math import floor

import numpy as np

from pixfeed.backends.cpu.lab import CURVES_SIZE, from_lab, to_lab, to_rounded_lab, write_curves
from pixfeed.backends.cpu.levels import BINS, COUNTERS, count_values
from pixfeed.backends.cpu.lines import LANES, corner_of, row_of, whole_vectors
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES, INT_BYTES
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Floats, Ints, Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, store
from pixfeed.plan.geometry import REFLECT, fold
from pixfeed.plan.operations.levels import CLAHE_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_CLAHE = CLAHE_OPERATION.positions()
_LAB_BYTES = 1 + 2 * FLOAT_BYTES  # for each pixel


@helper
def _reflect_to_fill(lightness: Bytes, pitch: int, height: int, width: int, full_height: int, full_width: int) -> None:
    """Extend a picture to the right and downwards, by reflection."""
    for row in range(height):
        line = lightness + row * pitch
        for column in range(width, full_width):
            line[column] = line[fold(column, width, REFLECT)]
    for row in range(height, full_height):
        copy(lightness + row * pitch, lightness + fold(row, height, REFLECT) * pitch, pitch)


@helper
def _build_tile_table(table: Floats, counts: Ints, area: int, clip_limit: float) -> None:
    """Cut a tile's histogram off at the limit, share the excess out evenly, and add the counts up into a table."""
    limit = max(int(clip_limit * area / BINS), 1)
    excess = 0
    for value in range(BINS):
        excess += max(counts[value] - limit, 0)
    for value in range(BINS):
        counts[value] = min(counts[value], limit) + excess // BINS
    remainder = excess % BINS
    for number in range(remainder):
        counts[number * (BINS // remainder)] += 1
    total = 0
    for value in range(BINS):
        total += counts[value]
        table[value] = round(np.float32(total) * np.float32((BINS - 1) / area))


@helper
def _interpolate_tables(row_tables: Floats, tables: Floats, place: float, rows: int, columns: int) -> None:
    """Make a table for each column of tiles, at a `place` that counts tiles down from the middle of the first."""
    above = tables + BINS * columns * max(floor(place), 0)
    below = tables + BINS * columns * min(floor(place) + 1, rows - 1)
    for at in range(0, BINS * columns, LANES):
        upper = load(above + at, LANES)
        store(row_tables + at, upper + (load(below + at, LANES) - upper) * (place - floor(place)))


@routine
def _map_row(row: Bytes, count: int, row_tables: Floats, tile_width: int, columns: int) -> int:
    """Look a row's values up, interpolating between the tables of the tiles on either side."""
    tiles_per_pixel = np.float32(1 / tile_width)
    first = 0
    for column in range(-1, columns):
        left = row_tables + BINS * max(column, 0)
        right = row_tables + BINS * min(column + 1, columns - 1)
        left_middle = np.float32(column + 0.5)
        end = min((tile_width * (2 * column + 3) + 1) // 2, count)  # the middle of the tile on the right
        for x in range(first, end):
            value = row[x]
            share = np.float32(x) * tiles_per_pixel - left_middle
            row[x] = round(left[value] + (right[value] - left[value]) * share)
        first = end
    return 0


@routine
def clahe(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Equalise an image of bytes, with one channel or three."""
    y = operation.y
    x = operation.x
    pixel_pitch = source.pixel_pitch
    planes = source.channels // pixel_pitch
    is_grey = source.channels == 1
    rows = int(operation.values[_CLAHE.rows])
    columns = int(operation.values[_CLAHE.columns])
    padding = 1 if y.length % rows or x.length % columns else 0  # OpenCV pads both axes if either does not divide
    tile_height = y.length // rows + padding
    tile_width = x.length // columns + padding
    height = rows * tile_height
    pitch = whole_vectors(columns * tile_width)
    if not (
        reserve(scratch.texture, height * pitch * (1 if is_grey else _LAB_BYTES))
        and reserve(scratch.tables, COUNTERS * INT_BYTES + (rows + 1) * columns * BINS * FLOAT_BYTES)
        and reserve(scratch.lines, 3 * pitch)
        and reserve(scratch.windows, CURVES_SIZE * FLOAT_BYTES)
    ):
        return NO_MEMORY
    lightness = scratch.texture.data
    colour = cast(lightness + height * pitch, np.float32)
    counts = cast(scratch.tables.data, np.int64)
    tables = cast(counts + COUNTERS, np.float32)
    row_tables = tables + BINS * rows * columns
    curves = cast(scratch.windows.data, np.float32)
    rounds_lab = operation.values[_CLAHE.rounds_lab] != 0 and not is_grey
    if rounds_lab:
        write_curves(curves)

    # Find the lightness of all that the operation sees.
    corner = cast(corner_of(operation, source, pixels, cropped=False), np.uint8)
    for row in range(y.length):
        line = lightness + row * pitch if is_grey else scratch.lines.data
        for plane in range(planes):
            copy(line + plane * pitch, row_of(source, corner, plane, row), x.length * pixel_pitch)
        row_colour = colour + 2 * row * pitch
        if rounds_lab:
            to_rounded_lab(lightness + row * pitch, row_colour, line, pixel_pitch == 3, pitch, x.length, curves)
        elif not is_grey:
            to_lab(lightness + row * pitch, row_colour, line, pixel_pitch == 3, pitch, x.length)
    _reflect_to_fill(lightness, pitch, y.length, x.length, height, columns * tile_width)

    # Give each tile its table.
    for tile in range(rows * columns):
        top = (tile // columns) * tile_height
        left = (tile % columns) * tile_width
        count_values(counts, lightness + (top * pitch + left), pitch, 1, tile_height, tile_width, 1.0)
        _build_tile_table(tables + BINS * tile, counts, tile_height * tile_width, operation.values[_CLAHE.clip_limit])

    # Change the lightness of the output's rows, and give them their colour back.
    for row in range(y.offset, y.offset + y.size):
        _interpolate_tables(row_tables, tables, row / tile_height - 0.5, rows, columns)
        _map_row(lightness + row * pitch, x.length, row_tables, tile_width, columns)
        line = lightness + row * pitch if is_grey else scratch.lines.data
        if not is_grey:
            from_lab(line, pixel_pitch == 3, pitch, lightness + row * pitch, colour + 2 * row * pitch, x.length)
        for plane in range(planes):
            target_row = row_of(target, target.data, plane, row - y.offset)
            copy(target_row, line + (plane * pitch + x.offset * pixel_pitch), x.size * pixel_pitch)
    return DONE
