"""What the Triton kernels share: reading the host's tables, and loading and storing pixels of any type and layout.

Triton has no structs. So a kernel sees one as a pointer to 64-bit words, and finds a field by a constant from `words`.
"""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cuda.tasks import Task
from pixfeed.native.memory import Struct
from pixfeed.native.picture import Picture
from pixfeed.plan import geometry, projection
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Axis


def words(struct: type[Struct], *names: str, size: int = 8) -> Any:
    """Where these fields of a struct are, and lastly how long it is, as constants that count words of `size` bytes."""
    fields: Any = struct.dtype.fields
    offsets = [fields[name][1] for name in names]
    return constants(*(offset // size for offset in (*offsets, struct.dtype.itemsize)))


def constants(*values: Any) -> Any:
    """The values in the only form in which a kernel may read a global."""
    return [tl.constexpr(value) for value in values]


SOURCE, TARGET, TABLE, CONSTANTS, AUX, Y, X, MODE, COUNT, VARIANT, TAPS, _ = words(
    Task, "source", "target", "table", "constants", "aux", "y", "x", "mode", "count", "variant", "taps"
)
DATA, CHANNELS, ROW_PITCH, PIXEL_PITCH, PLANE_PITCH, _ = words(
    Picture, "data", "channels", "row_pitch", "pixel_pitch", "plane_pitch"
)
ORIGIN, DIRECTION, LENGTH, OFFSET, STEP, SIZE, MARGIN, _ = words(
    Axis, "origin", "direction", "length", "offset", "step", "size", "margin"
)
UINT8, UINT16, FLOAT32, FLOAT16, BFLOAT16 = constants(*range(len(DTYPES)))
CONSTANT = tl.constexpr(geometry.CONSTANT)
EDGE = tl.constexpr(geometry.EDGE)
SYMMETRIC = tl.constexpr(geometry.SYMMETRIC)
WRAP = tl.constexpr(projection.WRAP)
ROUNDER = tl.constexpr(1.5 * 2**23)  # adding it pushes the fraction out of a float32
BELOW_HALF_BFLOAT16 = tl.constexpr(0x7FFF)  # in the bits of a float32 that a bfloat16 drops
BFLOAT16_NAN = tl.constexpr(0x7FFF)


@triton.jit
def words_at(address: tl.tensor) -> Any:
    """A pointer to the struct at an address."""
    return address.to(tl.int64).to(tl.pointer_type(tl.int64))


@triton.jit
def own_task(table: tl.tensor) -> Any:
    """This program's task, from a launch's list of the tasks' addresses."""
    return words_at(tl.load(words_at(table) + tl.program_id(0)))


@triton.jit
def int32_field(table: tl.tensor, field: tl.tensor) -> Any:
    """A field whose value fits an int32, in which a GPU's arithmetic is quicker."""
    return tl.load(table + field).to(tl.int32)


@triton.jit
def floats_at(table: tl.tensor, field: tl.tensor) -> Any:
    """A field that holds an address, as a pointer to float32."""
    return tl.load(table + field).to(tl.pointer_type(tl.float32))


@triton.jit
def picture(table: tl.tensor, field: tl.tensor, TYPE: tl.constexpr) -> Any:
    """The picture in a field: a pointer to its pixels, and its row, pixel and plane pitches."""
    data = tl.load(table + field + DATA)
    if TYPE == UINT8:
        pixels = data.to(tl.pointer_type(tl.uint8))
    elif TYPE == FLOAT32:
        pixels = data.to(tl.pointer_type(tl.float32))
    elif TYPE == FLOAT16:
        pixels = data.to(tl.pointer_type(tl.float16))
    else:
        pixels = data.to(tl.pointer_type(tl.uint16))
    struct = table + field
    return pixels, tl.load(struct + ROW_PITCH), tl.load(struct + PIXEL_PITCH), tl.load(struct + PLANE_PITCH)


@triton.jit
def places(task: tl.tensor, start: tl.tensor, BLOCK: tl.constexpr) -> Any:
    """The rows and columns of the output pixels from `start` on, and which of them exist."""
    number = start + tl.arange(0, BLOCK)
    width = int32_field(task, X + SIZE)
    return number // width, number % width, number < width * int32_field(task, Y + SIZE)


@triton.jit
def pixel_count(task: tl.tensor) -> Any:
    """How many pixels the task outputs."""
    return int32_field(task, Y + SIZE) * int32_field(task, X + SIZE)


@triton.jit
def fold(place: tl.tensor, length: tl.tensor, border: tl.tensor) -> Any:
    """The pixel that stands at `place` under a border rule, or -1 for the fill."""
    pixel = tl.where((place >= 0) & (place < length), place, -1)
    if border == EDGE:
        pixel = tl.minimum(tl.maximum(place, 0), length - 1)
    elif border == WRAP:
        pixel = tl.where(place < 0, length - 1 - (-1 - place) % length, place % length)
    elif border != CONSTANT:
        edge_repeats = (border == SYMMETRIC).to(tl.int32)
        period = tl.maximum(2 * (length - 1 + edge_repeats), 1)
        within = tl.where(place < 0, -place - edge_repeats, place) % period
        pixel = tl.where(within < length, within, period - edge_repeats - within)
    return pixel


@triton.jit
def rounded(values: tl.tensor) -> Any:
    """To the nearest whole number, with ties to even, as on the CPU."""
    return (values + ROUNDER) - ROUNDER


@triton.jit
def clipped(values: tl.tensor, low: tl.tensor, high: tl.tensor) -> Any:
    """Limit values to a range. NaN becomes `low`."""
    values = tl.where(values > low, values, low)
    return tl.where(values < high, values, high)


@triton.jit
def clip_and_round(values: tl.tensor, low: tl.tensor, high: tl.tensor, TYPE: tl.constexpr) -> Any:
    """Clip the values, and round them if the type is an integer. Among floats NaN stays, as no data."""
    if TYPE < FLOAT32:
        values = rounded(clipped(values, low, high))
    else:
        values = tl.where(values == values, clipped(values, low, high), values)
    return values


@triton.jit
def put(out: tl.tensor, values: tl.tensor, live: tl.tensor, TYPE: tl.constexpr, ROUNDING: tl.constexpr = 0.0) -> None:
    """Store the `live` floats. Integers are clipped, and lose their fraction once `ROUNDING` is added."""
    if TYPE == UINT8:
        tl.store(out, clipped(values + ROUNDING, 0.0, 255.0).to(tl.int32).to(tl.uint8), live)
    elif TYPE == UINT16:
        tl.store(out, clipped(values + ROUNDING, 0.0, 65535.0).to(tl.int32).to(tl.uint16), live)
    elif TYPE == BFLOAT16:  # by its bits, which the interpreter too gets right
        bits = values.to(tl.uint32, bitcast=True)
        is_number = values == values
        half = tl.where(is_number, (bits + BELOW_HALF_BFLOAT16 + ((bits >> 16) & 1)) >> 16, BFLOAT16_NAN)
        tl.store(out, half.to(tl.uint16), live)
    else:
        tl.store(out, values.to(out.dtype.element_ty), live)


@triton.jit
def load_three(pixels: tl.tensor, pitch: tl.tensor, live: tl.tensor, channels: tl.tensor, AS: tl.constexpr) -> Any:
    """Load three channels, with zeros for those that are not among the `channels` that are left."""
    return (
        tl.load(pixels, live, 0).to(AS),
        tl.load(pixels + pitch, live & (channels > 1), 0).to(AS),
        tl.load(pixels + 2 * pitch, live & (channels > 2), 0).to(AS),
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
    """Store three channels, or as many of them as are among the `channels` that are left."""
    for number in tl.static_range(3):
        put(out + number * pitch, values[number], live & (channels > number), TYPE, ROUNDING)
