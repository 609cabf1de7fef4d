"""The kernel that adds a camera's noise to the lightness and the hue. `noise.py` explains its random numbers."""

from math import exp, sqrt

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, row_of, whole_vectors
from pixfeed.backends.cpu.noise import first_place, normal, random_bits, uniform
from pixfeed.backends.cpu.rgb import load_rgb, store_clipped_rgb
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cpu.tone_formulas import LEAST_CHROMA, from_hue, hexagon
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import truncated
from pixfeed.native.memory import Floats, Pointer, Sample, cast, clear, copy
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, maximum, minimum, ramp, splat, store, where_less
from pixfeed.plan.operations.effects import SENSOR_NOISE_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_SENSOR = SENSOR_NOISE_OPERATION.positions()
_NEGLIGIBLE = 1e-7  # as a probability


@helper
def _copy_in(line: Pointer[Sample], pitch: int, source: Picture, pixels: Pointer[Sample], width: int) -> None:
    """Copy a row to where whole vectors can be read, with its planes `pitch` apart."""
    for plane in range(3 // source.pixel_pitch):
        copy(line + plane * pitch, pixels + plane * source.plane_pitch, width * source.pixel_pitch)


@helper
def _lightness_deviation(
    operation: Operation, source: Picture, pixels: Pointer[Sample], line: Pointer[Sample], pitch: int, totals: Floats
) -> float:
    """The standard deviation of the lightness, as a share of white. `line` must be zeros beyond the image's width."""
    total = 0.0
    total_of_squares = 0.0
    to_share = 1 / operation.values[_SENSOR.white]
    for row in range(operation.y.length):
        source_row = row_of(source, corner_of(operation, source, pixels, cropped=False), 0, row)
        _copy_in(line, pitch, source, source_row, operation.x.length)
        sums = squares = splat(0, np.float32, LANES)
        for at in range(0, operation.x.length, LANES):
            red, green, blue = load_rgb(line + at * source.pixel_pitch, source.pixel_pitch == 3, pitch)
            highest, chroma, _ = hexagon(red, green, blue)
            lightness = (highest - chroma * 0.5) * to_share
            sums += lightness
            squares += lightness * lightness
        store(totals, sums)
        store(totals + LANES, squares)
        for number in range(LANES):
            total += totals[number]
            total_of_squares += totals[LANES + number]
    count = operation.y.length * operation.x.length
    return sqrt(max(total_of_squares / count - (total / count) ** 2, 0.0))


@helper
def _poisson(shares: Vector, mean: float, chance_of_none: float, most: float) -> Vector:
    """Counts from uniform numbers, which are exact as far as `most`."""
    counts = splat(0, np.float32, LANES)
    chance = chance_of_none
    so_far = chance
    count = 0
    while count < most and so_far < 1 - _NEGLIGIBLE:
        counts = where_less(shares, so_far, counts, counts + 1)
        count += 1
        chance *= mean / count
        so_far += chance
    return counts


@helper
def _most_chroma(lightness: Vector, white: float) -> Vector:
    return minimum(lightness, lightness * -1 + white) * 2


@routine
def _change_line(
    line: Pointer[Sample], pitch: int, pixel_pitch: int, width: int, place: int, mean_count: float, parameters: Floats
) -> int:
    """Change a row where it is. A pixel's first place decides its count, and its second its hue."""
    intensity = parameters[_SENSOR.intensity]
    white = parameters[_SENSOR.white]
    upper_key = parameters[_SENSOR.upper_key]
    lower_key = parameters[_SENSOR.lower_key]
    chance_of_none = exp(-mean_count)
    least = splat(LEAST_CHROMA, np.float32, LANES)
    for at in range(0, width, LANES):
        places = ramp(np.uint32, LANES) * 3 + (place + 3 * at)
        red, green, blue = load_rgb(line + at * pixel_pitch, pixel_pitch == 3, pitch)
        highest, chroma, sixths_times_chroma = hexagon(red, green, blue)

        turns = normal(random_bits(places + 1, upper_key, lower_key)) * parameters[_SENSOR.hue_sigma]
        turns += sixths_times_chroma / maximum(chroma, least) * (1 / 6)
        turns = turns - truncated(turns)
        sixths = where_less(turns, 0, turns + 1, turns) * 6

        lightness = highest - chroma * 0.5
        saturation = chroma / maximum(_most_chroma(lightness, white), least)
        shares = uniform(random_bits(places, upper_key, lower_key))
        counts = _poisson(shares, mean_count, chance_of_none, 1 / intensity)
        lightness = clamp(lightness + counts * intensity * (lightness * -1 + white), 0, white)
        chroma = saturation * _most_chroma(lightness, white)
        highest = lightness + chroma * 0.5

        store_clipped_rgb(line + at * pixel_pitch, pixel_pitch == 3, pitch, from_hue(sixths, highest, chroma), white)
    return 0


@routine
def add_sensor_noise(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Measure all that the operation sees, and then change the output's rows by way of a copy."""
    y = operation.y
    x = operation.x
    pixel_pitch = source.pixel_pitch
    pitch = whole_vectors(x.length)
    if not (reserve(scratch.lines, 3 * pitch * FLOAT_BYTES) and reserve(scratch.tables, 2 * LANES * FLOAT_BYTES)):
        return NO_MEMORY
    line = cast(scratch.lines.data, pixels)
    clear(line, 3 * pitch)
    deviation = _lightness_deviation(operation, source, pixels, line, pitch, cast(scratch.tables.data, np.float32))
    mean_count = deviation * operation.values[_SENSOR.intensity]

    corner = corner_of(operation, source, pixels, cropped=True)
    for row in range(y.size):
        _copy_in(line, pitch, source, row_of(source, corner, 0, row), x.size)
        place = first_place(operation, source, 0, y.offset + row, x.offset)
        _change_line(line, pitch, pixel_pitch, x.size, place, mean_count, operation.values)
        for plane in range(3 // pixel_pitch):
            copy(row_of(target, cast(target.data, pixels), plane, row), line + plane * pitch, x.size * pixel_pitch)
    return DONE
