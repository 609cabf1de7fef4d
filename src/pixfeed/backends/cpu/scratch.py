"""What every operation's kernel is given besides its pictures."""

from pixfeed.backends.cpu.locate import Places
from pixfeed.backends.cpu.weights import Weights
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Floats, Pointer, Sample, Struct
from pixfeed.native.picture import Picture
from pixfeed.plan.tiles import Tile
from pixfeed.system.buffer import Buffer, reserve


class Scratch(Struct):
    constants: Floats  # the plan's
    streams: int  # whether the target is too large to stay in cache, and no operation will read it
    across: Weights
    down: Weights
    tables: Buffer
    windows: Buffer
    lines: Buffer
    summary: Buffer
    # For warps:
    places: Places
    tile: Tile
    small: Picture  # the tile's coarser copy
    small_memory: Buffer
    texture: Buffer


@helper
def plane_count(picture: Picture) -> int:
    """The planes to work on, each with `pixel_pitch` interleaved channels."""
    return picture.channels if picture.pixel_pitch == 1 and picture.plane_pitch else 1


@helper
def lay_out(stage: Picture, memory: Buffer, channels: int, group: int, height: int, pitch: int, size: int) -> bool:
    """Make `stage` a picture with `group` channels interleaved, of `size` bytes each. False if there is no memory."""
    if not reserve(memory, channels // group * height * pitch * size):
        return False
    stage.data, stage.channels, stage.pixel_pitch, stage.row_pitch = memory.data, channels, group, pitch
    stage.plane_pitch = 1 if group > 1 else height * pitch
    return True


@helper
def write_fill(line: Pointer[Sample], width: int, values: Floats, group: int) -> None:
    """Repeat the first `group` values over `width` elements."""
    for channel in range(group):
        value = values[channel]
        for element in range(channel, width, group):
            line[element] = value
