"""What the kernels share: reading the host's tables, and loading and storing pixels of any type and layout."""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from pixfeed.backends.cuda.tasks import Task
from pixfeed.native.memory import Struct
from pixfeed.native.picture import Picture
from pixfeed.plan import geometry, primitives
from pixfeed.plan.table import Axis, Operation


def words(struct: type[Struct], *names: str, size: int = 8) -> Any:
    """Where these fields are, and lastly how long the struct is, in words of `size` bytes."""
    fields: Any = struct.dtype.fields
    return [tl.constexpr(offset // size) for offset in (*(fields[name][1] for name in names), struct.dtype.itemsize)]


def constants(*values: Any) -> Any:
    return [tl.constexpr(value) for value in values]


SOURCE, TARGET, TABLE, CONSTANTS, AUX, Y, X, MODE, COUNT, VARIANT, TAPS, _ = words(
    Task, "source", "target", "table", "constants", "aux", "y", "x", "mode", "count", "variant", "taps"
)
DATA, CHANNELS, ROW_PITCH, PIXEL_PITCH, PLANE_PITCH, _ = words(
    Picture, "data", "channels", "row_pitch", "pixel_pitch", "plane_pitch"
)
ORIGIN, DIRECTION, LENGTH, OFFSET, STEP, SIZE, _ = words(
    Axis, "origin", "direction", "length", "offset", "step", "size"
)
OPERATION_MODE, OPERATION = words(Operation, "mode")
VALUES, _ = words(Operation, "values", size=4)
UINT8, UINT16, FLOAT32, FLOAT16, BFLOAT16 = constants(*range(len(primitives.DTYPES)))
CONSTANT, EDGE, SYMMETRIC = constants(geometry.CONSTANT, geometry.EDGE, geometry.SYMMETRIC)
ROUNDER = tl.constexpr(float(np.float32(1.5 * 2**23)))


@triton.jit
def words_at(address: tl.tensor) -> Any:
    return address.to(tl.int64).to(tl.pointer_type(tl.int64))


@triton.jit
def own_task(table: tl.tensor) -> Any:
    return words_at(tl.load(words_at(table) + tl.program_id(0)))


@triton.jit
def small(table: tl.tensor, field: tl.tensor) -> Any:
    return tl.load(table + field).to(tl.int32)


@triton.jit
def floats_at(table: tl.tensor, field: tl.tensor) -> Any:
    return tl.load(table + field).to(tl.pointer_type(tl.float32))


@triton.jit
def picture(table: tl.tensor, field: tl.tensor, TYPE: tl.constexpr) -> Any:
    """A picture's typed address, and its row, pixel and plane pitches."""
    data = tl.load(table + field + DATA)
    if TYPE == UINT8:
        pixels = data.to(tl.pointer_type(tl.uint8))
    elif TYPE == FLOAT32:
        pixels = data.to(tl.pointer_type(tl.float32))
    elif TYPE == FLOAT16:
        pixels = data.to(tl.pointer_type(tl.float16))
    else:
        pixels = data.to(tl.pointer_type(tl.uint16))
    own = table + field
    return pixels, tl.load(own + ROW_PITCH), tl.load(own + PIXEL_PITCH), tl.load(own + PLANE_PITCH)


@triton.jit
def places(task: tl.tensor, start: tl.tensor, BLOCK: tl.constexpr) -> Any:
    """The rows and columns of the output pixels from `start` on, and which of them exist."""
    number, width = start + tl.arange(0, BLOCK), small(task, X + SIZE)
    return number // width, number % width, number < width * small(task, Y + SIZE)


@triton.jit
def pixel_count(task: tl.tensor) -> Any:
    return small(task, Y + SIZE) * small(task, X + SIZE)


@triton.jit
def fold(place: tl.tensor, length: tl.tensor, border: tl.tensor) -> Any:
    """The pixel that stands at `place` under a border rule, or -1 for the fill."""
    pixel = tl.where((place >= 0) & (place < length), place, -1)
    if border == EDGE:
        pixel = tl.minimum(tl.maximum(place, 0), length - 1)
    elif border != CONSTANT:
        repeated = (border == SYMMETRIC).to(tl.int32)
        period = tl.maximum(2 * (length - 1 + repeated), 1)
        within = tl.where(place < 0, -place - repeated, place) % period
        pixel = tl.where(within < length, within, period - repeated - within)
    return pixel


@triton.jit
def rounded(values: tl.tensor) -> Any:
    return (values + ROUNDER) - ROUNDER


@triton.jit
def clipped(values: tl.tensor, low: tl.tensor, high: tl.tensor) -> Any:
    """NaN becomes `low`."""
    values = tl.where(values > low, values, low)
    return tl.where(values < high, values, high)


@triton.jit
def settled(values: tl.tensor, low: tl.tensor, high: tl.tensor, TYPE: tl.constexpr) -> Any:
    """As an image of this type would hold them."""
    values = clipped(values, low, high)
    if TYPE < FLOAT32:
        values = rounded(values)
    return values


@triton.jit
def put(out: tl.tensor, values: tl.tensor, live: tl.tensor, TYPE: tl.constexpr, ROUNDING: tl.constexpr = 0.0) -> None:
    """Store floats. Integers are clipped, and lose their fraction once `ROUNDING` is added."""
    if TYPE == UINT8:
        tl.store(out, clipped(values + ROUNDING, 0.0, 255.0).to(tl.int32).to(tl.uint8), live)
    elif TYPE == UINT16:
        tl.store(out, clipped(values + ROUNDING, 0.0, 65535.0).to(tl.int32).to(tl.uint16), live)
    elif TYPE == BFLOAT16:  # by its bits, which the interpreter too gets right
        bits = values.to(tl.uint32, bitcast=True)
        half = tl.where(values == values, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FFF)
        tl.store(out, half.to(tl.uint16), live)
    else:
        tl.store(out, values.to(out.dtype.element_ty), live)


@triton.jit
def load_three(given: tl.tensor, pitch: tl.tensor, live: tl.tensor, channels: tl.tensor, AS: tl.constexpr) -> Any:
    """The next three of so many channels, with zeros for those that there are not."""
    return (
        tl.load(given, live, 0).to(AS),
        tl.load(given + pitch, live & (channels > 1), 0).to(AS),
        tl.load(given + 2 * pitch, live & (channels > 2), 0).to(AS),
    )


@triton.jit
def put_three(
    out: tl.tensor,
    pitch: tl.tensor,
    values: tl.tensor,
    live: tl.tensor,
    channels: tl.tensor,
    TYPE: tl.constexpr,
    ROUNDING: tl.constexpr = 0.0,
) -> None:
    for number in tl.static_range(3):
        put(out + number * pitch, values[number], live & (channels > number), TYPE, ROUNDING)
