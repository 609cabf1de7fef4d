"""Let kernels call the zlib that Pillow or Python is linked with."""

from typing import Annotated

from llvmlite import binding

from pixfeed.native.instruction import I32, I64
from pixfeed.native.memory import Bytes, Ints, Struct
from pixfeed.system.libc import external
from pixfeed.system.libraries import borrow

# Pillow's wheels have the faster zlib-ng, but the newer ones hide its functions. Then Python's own zlib serves.
_LENDERS = ("PIL._imaging", "zlib")
_FUNCTIONS = ("inflateInit_", "inflate", "inflateEnd", "crc32")


def _borrow_zlib() -> bool:
    """Name the first lender's functions "png.<function>", so that a kernel on disk works with either lender."""
    for lender in _LENDERS:
        if borrow(lender, *_FUNCTIONS):
            for function in _FUNCTIONS:
                binding.add_symbol(f"png.{function}", binding.address_of_symbol(f"{lender}.{function}"))
            return True
    return False


HAS_ZLIB = _borrow_zlib()
begin_inflating = external("png.inflateInit_", I32)
inflate = external("png.inflate", I32)
end_inflating = external("png.inflateEnd", I32)
crc32 = external("png.crc32", I64)

VERSION = ord("1")  # zlib compares only the first character of its version
STREAM_END = 1


class ZStream(Struct):
    """zlib's z_stream, with the names that it has there."""

    next_in: Bytes
    avail_in: int  # this and `avail_out` have only 32 bits
    total_in: int
    next_out: Bytes
    avail_out: int
    total_out: int
    rest: Annotated[Ints, 8]
