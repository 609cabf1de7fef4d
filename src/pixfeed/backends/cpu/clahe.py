"""CLAHE: OpenCV's contrast-limited adaptive equalisation, of a grey image or of a colour one's Lab lightness."""

from math import floor

import numpy as np

from pixfeed.backends.cpu.levels import BINS, count_values
from pixfeed.backends.cpu.lines import LANES, corner_of, floats, settled, whole_vectors
from pixfeed.backends.cpu.rgb import load_rgb, store_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import exp2, log2
from pixfeed.native.memory import Bytes, Floats, Ints, Pointer, Sample, cast, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, convert, load, store, where_less
from pixfeed.plan.geometry import REFLECT, fold
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_LIMIT, _ROWS, _COLUMNS = range(3)  # an operation's values


@helper
def _linear(level: Vector) -> Vector:
    return where_less(
        level, 10.31, level * (1 / 255 / 12.92), exp2(log2(level * (1 / 255 / 1.055) + 0.055 / 1.055) * 2.4)
    )


@helper
def _level(linear: Vector, like: Bytes) -> Vector:
    curve = exp2(log2(clamp(linear, 1e-6, 1)) * (1 / 2.4)) * (255 * 1.055) - 255 * 0.055
    return settled(where_less(linear, 0.0031308, linear * (255 * 12.92), curve), like, 0, 255)


@helper
def _root(values: Vector) -> Vector:
    return where_less(values, 0.008856, values * 7.787 + 16 / 116, exp2(log2(values + 1e-9) * (1 / 3)))


@helper
def _cube(values: Vector) -> Vector:
    return where_less(values, 0.206893, (values - 16 / 116) * (1 / 7.787), values * values * values)


@routine
def _to_lab(lightness: Bytes, colour: Floats, line: Bytes, mixed: int, pitch: int, count: int) -> int:
    """Lightness from 0 to 255, and a vector each of unscaled a and b in turn."""
    for at in range(0, count, LANES):
        red, green, blue = load_rgb(line + (3 * at if mixed else at), mixed != 0, pitch)
        red, green, blue = _linear(red), _linear(green), _linear(blue)
        y = _root(red * 0.212671 + green * 0.715160 + blue * 0.072169)
        store(lightness + at, convert(settled(y * (116 * 2.55) - 16 * 2.55, line, 0, 255), line))
        store(colour + 2 * at, _root(red * 0.433953 + green * 0.376219 + blue * 0.189828) - y)
        store(colour + (2 * at + LANES), _root(red * 0.017758 + green * 0.109477 + blue * 0.872766) - y)
    return 0


@routine
def _from_lab(line: Bytes, mixed: int, pitch: int, lightness: Bytes, colour: Floats, count: int) -> int:
    for at in range(0, count, LANES):
        y = floats(lightness + at) * (1 / (116 * 2.55)) + 16 / 116
        x, y, z = _cube(y + load(colour + 2 * at, LANES)), _cube(y), _cube(y + load(colour + (2 * at + LANES), LANES))
        red, green = x * 3.079933 - y * 1.537150 - z * 0.542782, x * -0.921235 + y * 1.875991 + z * 0.045244
        blue = x * 0.052891 - y * 0.204043 + z * 1.151152
        store_rgb(
            line + (3 * at if mixed else at),
            mixed != 0,
            pitch,
            _level(red, line),
            _level(green, line),
            _level(blue, line),
        )
    return 0


@helper
def _tile_table(table: Floats, counts: Ints, area: int, clip_limit: float) -> None:
    limit, excess, total = max(int(clip_limit * area / BINS), 1), 0, 0
    for value in range(BINS):
        excess += max(counts[value] - limit, 0)
    rest = excess % BINS
    for value in range(BINS):
        counts[value] = min(counts[value], limit) + excess // BINS
    for number in range(rest):
        counts[number * (BINS // rest)] += 1
    for value in range(BINS):
        total += counts[value]
        table[value] = round(np.float32(total) * np.float32((BINS - 1) / area))


@routine
def _map_row(row: Bytes, count: int, tables: Floats, tile_width: int, columns: int) -> int:
    """Interpolate across between the tiles' tables, which have been mixed for this row already."""
    first, shrink = 0, np.float32(1 / tile_width)
    for column in range(-1, columns):
        left, right = tables + BINS * max(column, 0), tables + BINS * min(column + 1, columns - 1)
        end, start = min((tile_width * (2 * column + 3) + 1) // 2, count), np.float32(column + 0.5)
        for x in range(first, end):
            value = row[x]
            row[x] = round(left[value] + (right[value] - left[value]) * (np.float32(x) * shrink - start))
        first = end
    return 0


@routine
def clahe(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    y, x, group, is_grey = operation.y, operation.x, source.pixel_pitch, source.channels == 1
    rows, columns, parts = int(operation.values[_ROWS]), int(operation.values[_COLUMNS]), source.channels // group
    uneven = y.length % rows != 0 or x.length % columns != 0  # OpenCV then pads both axes
    tile_height, tile_width = y.length // rows + uneven, x.length // columns + uneven
    height, pitch = rows * tile_height, whole_vectors(columns * tile_width)
    if not (
        reserve(scratch.texture, height * pitch * (1 if is_grey else 9))
        and reserve(scratch.tables, 4 * BINS * ((rows + 1) * columns + 8))
        and reserve(scratch.lines, 3 * pitch)
    ):
        return NO_MEMORY
    lightness, line, counts = scratch.texture.data, scratch.lines.data, cast(scratch.tables.data, np.int64)
    colour, tables = cast(lightness + height * pitch, np.float32), cast(counts + 4 * BINS, np.float32)
    corner, mixed_tables = cast(corner_of(operation, source, pixels, False), np.uint8), tables + BINS * rows * columns
    for row in range(y.length):
        own = lightness + row * pitch
        for part in range(parts):
            given = corner + (part * source.plane_pitch + row * source.row_pitch)
            copy(own if is_grey else line + part * pitch, given, x.length * group)
        if not is_grey:
            _to_lab(own, colour + 2 * row * pitch, line, group == 3, pitch, x.length)
        for column in range(x.length, columns * tile_width):
            own[column] = own[fold(column, x.length, REFLECT)]
    for row in range(y.length, height):
        copy(lightness + row * pitch, lightness + fold(row, y.length, REFLECT) * pitch, pitch)
    for tile in range(rows * columns):
        first = lightness + (tile // columns * tile_height * pitch + tile % columns * tile_width)
        count_values(counts, first, pitch, 1, tile_height, tile_width, 1.0)
        _tile_table(tables + BINS * tile, counts, tile_height * tile_width, operation.values[_LIMIT])
    for row in range(y.offset, y.offset + y.size):
        place, own = row / tile_height - 0.5, lightness + row * pitch
        above = tables + BINS * columns * max(floor(place), 0)
        below = tables + BINS * columns * min(floor(place) + 1, rows - 1)
        for at in range(0, BINS * columns, LANES):
            upper = load(above + at, LANES)
            store(mixed_tables + at, upper + (load(below + at, LANES) - upper) * (place - floor(place)))
        _map_row(own, x.length, mixed_tables, tile_width, columns)
        if not is_grey:
            _from_lab(line, group == 3, pitch, own, colour + 2 * row * pitch, x.length)
        for part in range(parts):
            out = target.data + (part * target.plane_pitch + (row - y.offset) * target.row_pitch)
            copy(out, (own if is_grey else line + part * pitch) + x.offset * group, x.size * group)
    return DONE
