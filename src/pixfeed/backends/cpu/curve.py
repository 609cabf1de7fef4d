"""The kernel for a chain of curves. For bytes it works out what the chain makes of each, and looks them up."""

import numpy as np

from pixfeed.backends.cpu.lines import (
    LANES,
    clip_floats,
    corner_of,
    read_line,
    row_of,
    row_shape,
    whole_vectors,
    write_line,
)
from pixfeed.backends.cpu.lut import TABLE_BYTES, look_up_row, prepare_table
from pixfeed.backends.cpu.scratch import Scratch
from pixfeed.backends.cpu.sizes import BYTE_VALUES, FLOAT_BYTES
from pixfeed.backends.cpu.summary import mean_of, summarize
from pixfeed.native.compiler import helper, routine
from pixfeed.native.functions import exp2, log2, truncated
from pixfeed.native.memory import Floats, Pointer, Sample, cast, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import Vector, clamp, load, splat, store, where_less
from pixfeed.plan.operations.curve import CURVE_OPERATION, OF_MEAN_GREY, OF_WHITE
from pixfeed.plan.table import Operation
from pixfeed.system.buffer import reserve

_CURVE = CURVE_OPERATION.positions()
_MOST_EXPONENT = 120  # that `exp2` takes


@helper
def _raised(values: Vector, power: float, white: float) -> Vector:
    """The values to a power, on a scale where white is 1. Those below 0 give 0, and NaN stays."""
    zeros = splat(0, np.float32, LANES)
    powers = exp2(clamp(log2(values / white) * power, -_MOST_EXPONENT, _MOST_EXPONENT)) * white
    return where_less(zeros, values, powers, where_less(values, 1, zeros, values))


@routine
def _bend_line(line: Floats, count: int, operations: Pointer[Operation], first_bias: float, is_integer: int) -> int:
    """Run the chain on `count` floats, rounded up to whole vectors. The first curve's bias has been worked out."""
    for position in range(operations[0].run):
        parameters = operations[position].values
        white = parameters[_CURVE.white]
        power = parameters[_CURVE.power]
        gain = parameters[_CURVE.gain]
        bias = parameters[_CURVE.bias] if position else first_bias
        low = parameters[_CURVE.low]
        high = parameters[_CURVE.high]
        for at in range(0, count, LANES):
            values = load(line + at, LANES)
            if power != 1:
                values = _raised(values, power, white)
            values = values * gain + bias
            store(line + at, truncated(clamp(values, low, high)) if is_integer else clip_floats(values, low, high))
    return 0


@routine
def apply_curves(
    operations: Pointer[Operation], source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch
) -> int:
    """Run the `run` curves from `operations` on. Only the first can need the image's mean."""
    operation = operations[0]
    bias = np.float64(operation.values[_CURVE.bias])
    if operation.mode != OF_WHITE:
        if not summarize(operation, source, pixels, scratch):
            return NO_MEMORY
        bias *= mean_of(source.channels, scratch, operation.mode == OF_MEAN_GREY)

    is_bytes = itemsize(pixels) == 1
    height, width = row_shape(operation, source, target) if is_bytes else (operation.y.size, operation.x.size)
    count = width * source.pixel_pitch
    line_size = BYTE_VALUES if is_bytes else whole_vectors(count)
    if not (reserve(scratch.lines, line_size * FLOAT_BYTES) and reserve(scratch.tables, TABLE_BYTES)):
        return NO_MEMORY
    line = cast(scratch.lines.data, np.float32)
    table = scratch.tables.data
    if is_bytes:
        for value in range(BYTE_VALUES):
            line[value] = value
        _bend_line(line, BYTE_VALUES, operations, bias, True)
        for value in range(BYTE_VALUES):
            table[value] = line[value]
        prepare_table(table)

    corner = corner_of(operation, source, pixels, cropped=True)
    for plane in range(source.channels // source.pixel_pitch):
        for row in range(height):
            source_row = row_of(source, corner, plane, row)
            target_row = row_of(target, cast(target.data, pixels), plane, row)
            if is_bytes:
                look_up_row(cast(target_row, np.uint8), cast(source_row, np.uint8), count, table, 1)
            else:
                read_line(line, source_row, count)
                _bend_line(line, count, operations, bias, itemsize(pixels) < FLOAT_BYTES)
                write_line(target_row, line, count, -np.inf, np.inf)
    return DONE
