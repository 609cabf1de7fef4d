"""What every operation's kernel is given besides its pictures, and helpers for laying pictures out."""

from pixfeed.backends.cpu.locate import Places
from pixfeed.backends.cpu.padding import Padding
from pixfeed.backends.cpu.trace import Tracer
from pixfeed.backends.cpu.weights import Weights
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Floats, Pointer, Sample, Struct
from pixfeed.native.picture import Picture
from pixfeed.plan.tiles import Tile
from pixfeed.system.buffer import Buffer, reserve


class Outlet(Struct):
    """Planes of float32 in a batch, which a kernel may fill with its scaled values, a row at a time as it makes them.

    That is what the row's last conversion would do next. But a large batch is written no faster than memory takes it,
    and the kernel can go on with its sums meanwhile.
    """

    data: Floats  # null if there is none; a kernel that fills it says so in `is_filled`
    width: int
    row_pitch: int
    plane_pitch: int
    gains: Floats  # by channel
    biases: Floats
    is_filled: int


class Scratch(Struct):
    """One thread's work memory. A kernel calls `reserve` on the buffers that it needs, and may leave them dirty."""

    constants: Floats  # the plan's
    streams: int  # whether the target is too large to stay in cache, and no operation will read it
    outlet: Outlet
    across: Weights  # a resize's filters
    down: Weights
    padding: Padding  # of a filter's lines
    tables: Buffer  # for what a kernel works out before it starts on the pixels
    windows: Buffer
    lines: Buffer  # for a few rows of pixels
    summary: Buffer  # for what `summarize` finds
    mixture: Buffer  # for Mix, and left alone by every other kernel: the sum so far, and the image that it began with
    # For warps:
    places: Places
    tracer: Tracer
    tile: Tile
    small: Picture  # the tile's coarser copy
    small_memory: Buffer
    texture: Buffer


@helper
def plane_count(picture: Picture) -> int:
    """How many different planes it has, each with `pixel_pitch` interleaved channels. A grey JPEG has one."""
    return picture.channels if picture.pixel_pitch == 1 and picture.plane_pitch else 1


@helper
def lay_out(
    picture: Picture, memory: Buffer, channels: int, pixel_pitch: int, height: int, row_pitch: int, element_bytes: int
) -> bool:
    """Make `picture` a new one in `memory`, with `pixel_pitch` channels interleaved. False if there is no memory."""
    planes = channels // pixel_pitch
    if not reserve(memory, planes * height * row_pitch * element_bytes):
        return False
    picture.data = memory.data
    picture.channels = channels
    picture.pixel_pitch = pixel_pitch
    picture.row_pitch = row_pitch
    picture.plane_pitch = 1 if pixel_pitch > 1 else height * row_pitch
    return True


@helper
def write_fill(line: Pointer[Sample], count: int, fill: Floats, pixel_pitch: int) -> None:
    """Repeat the first `pixel_pitch` values of `fill` over `count` elements."""
    for channel in range(pixel_pitch):
        value = fill[channel]
        for element in range(channel, count, pixel_pitch):
            line[element] = value
