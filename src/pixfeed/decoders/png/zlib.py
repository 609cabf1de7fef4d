"""The zlib that Pillow is linked with, for kernels."""

from typing import Annotated

from pixfeed.native.instruction import I32, I64
from pixfeed.native.memory import Bytes, Ints, Struct
from pixfeed.system.libc import external
from pixfeed.system.libraries import borrow

_NAMES = "inflateInit_", "inflate", "inflateEnd"
IS_THERE = borrow("PIL._imaging", *_NAMES, "crc32")
begin_inflating, inflate, end_inflating = (external(f"PIL._imaging.{name}", I32) for name in _NAMES)
crc32 = external("PIL._imaging.crc32", I64)
VERSION, STREAM_END = ord("1"), 1  # only the version's first character is compared


class Inflating(Struct):
    """zlib's z_stream."""

    source: Bytes
    source_left: int  # this and `target_left` have 32 bits
    taken: int
    target: Bytes
    target_left: int
    given: int
    rest: Annotated[Ints, 8]
