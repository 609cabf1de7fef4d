"""What every operation's kernel is given besides its pictures."""

from pixfeed.cpu.weights import Filter
from pixfeed.native.buffer import Buffer
from pixfeed.native.compiler import helper
from pixfeed.native.memory import Floats, Struct
from pixfeed.native.picture import Picture


class Scratch(Struct):
    constants: Floats  # the plan's
    across: Filter
    down: Filter
    tables: Buffer
    lines: Buffer


@helper
def plane_count(picture: Picture) -> int:
    """The planes to work on, each with `pixel_pitch` interleaved channels."""
    return picture.channels if picture.pixel_pitch == 1 and picture.plane_pitch else 1
