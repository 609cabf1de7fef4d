"""The kernel that centres and scales floats by the image's own statistics."""

from math import inf, isnan, sqrt

import numpy as np

from pixfeed.backends.cpu.lines import LANES, corner_of, read_line, row_of, whole_vectors, write_line
from pixfeed.backends.cpu.no_data import statistics_without_nan
from pixfeed.backends.cpu.scratch import Scratch, write_fill
from pixfeed.backends.cpu.sizes import FLOAT_BYTES
from pixfeed.backends.cpu.summary import HIGHEST, LOWEST, MEAN, statistics_of, summarize
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Floats, Pointer, Sample, cast, clear
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, store
from pixfeed.plan.operations.standardize import MOMENTS, STANDARDIZE_OPERATION
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_STANDARDIZE = STANDARDIZE_OPERATION.positions()


@helper
def _find_centres(centres: Floats, spreads: Floats, channels: int, group: int, mode: int, scratch: Scratch) -> None:
    """Give each `group` of channels its centre. For a range, that gives its spread too."""
    for first in range(0, channels, group):
        lowest = inf
        highest = -inf
        mean = 0.0
        for channel in range(first, first + group):
            lowest = min(lowest, statistics_of(scratch, channel)[LOWEST])
            highest = max(highest, statistics_of(scratch, channel)[HIGHEST])
            mean += statistics_of(scratch, channel)[MEAN] / group
        for channel in range(first, first + group):
            centres[channel] = min(max(mean, lowest), highest) if mode == MOMENTS else lowest  # exact if it is flat
            spreads[channel] = highest - lowest


@routine
def _find_variances(
    operation: Operation, source: Picture, pixels: Pointer[Sample], centres: Floats, variances: Floats, lines: Floats
) -> int:
    """Find each channel's mean squared distance from its centre. `lines` is work memory for three whole rows."""
    pixel_pitch = source.pixel_pitch
    count = operation.x.length * pixel_pitch
    line_size = whole_vectors(count)
    line_centres = lines + line_size
    totals = line_centres + line_size
    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(source.channels // pixel_pitch):
        clear(lines, 3 * line_size)
        write_fill(line_centres, count, centres + plane, pixel_pitch)
        for row in range(operation.y.length):
            read_line(lines, row_of(source, corner, plane, row), count)
            for at in range(0, count, LANES):
                distances = load(lines + at, LANES) - load(line_centres + at, LANES)
                store(totals + at, load(totals + at, LANES) + distances * distances)
        for channel in range(pixel_pitch):
            total = 0.0
            for at in range(channel, count, pixel_pitch):
                total += totals[at]
            variances[plane + channel] = total / (operation.y.length * operation.x.length)
            if isnan(total):
                first = row_of(source, corner, plane + channel, 0)
                statistics = statistics_without_nan(first, source, operation.y.length, operation.x.length)
                counted, _, _, mean, deviations = statistics
                distance = mean - centres[plane + channel]
                variances[plane + channel] = deviations / max(counted, 1) + distance * distance
    return 0


@helper
def _pool_deviations(spreads: Floats, channels: int, group: int) -> None:
    """Replace the channels' variances by the standard deviation of each `group` of them."""
    for first in range(0, channels, group):
        variance = 0.0
        for channel in range(first, first + group):
            variance += spreads[channel] / group
        for channel in range(first, first + group):
            spreads[channel] = sqrt(variance)


@routine
def standardize(
    operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Statistics are shared by a *group* of channels, which is each one alone or all of them."""
    channels = source.channels
    pixel_pitch = source.pixel_pitch
    group = 1 if operation.values[_STANDARDIZE.per_channel] else channels
    limit = np.float64(operation.values[_STANDARDIZE.limit])
    line_size = whole_vectors(operation.x.length * pixel_pitch)
    if not summarize(operation, source, pixels, scratch):
        return NO_MEMORY
    if not (
        reserve(scratch.lines, 3 * line_size * FLOAT_BYTES) and reserve(scratch.tables, 2 * channels * FLOAT_BYTES)
    ):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    centres = cast(scratch.tables.data, np.float32)
    spreads = centres + channels
    _find_centres(centres, spreads, channels, group, operation.mode, scratch)
    if operation.mode == MOMENTS:
        _find_variances(operation, source, pixels, centres, spreads, line)
        _pool_deviations(spreads, channels, group)
    gains = spreads
    for channel in range(channels):
        gains[channel] = 1 / (spreads[channel] + operation.values[_STANDARDIZE.epsilon])

    count = operation.x.size * pixel_pitch
    line_centres = line + line_size
    line_gains = line_centres + line_size
    corner = corner_of(operation, source, pixels, cropped=True)
    for plane in range(channels // pixel_pitch):
        write_fill(line_centres, count, centres + plane, pixel_pitch)
        write_fill(line_gains, count, gains + plane, pixel_pitch)
        for row in range(operation.y.size):
            read_line(line, row_of(source, corner, plane, row), count)
            for at in range(0, count, LANES):
                distances = load(line + at, LANES) - load(line_centres + at, LANES)
                store(line + at, distances * load(line_gains + at, LANES))
            write_line(row_of(target, cast(target.data, pixels), plane, row), line, count, -limit, limit)
    return DONE
