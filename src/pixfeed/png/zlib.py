"""The zlib that Pillow is linked with, for kernels."""

import ctypes

from llvmlite import binding
from PIL import _imaging

from pixfeed.native.instruction import I32, I64
from pixfeed.native.system import external

_library = ctypes.CDLL(_imaging.__file__)
IS_THERE = hasattr(_library, "uncompress")  # a static build may hide it; Pillow then reads every PNG
for _name in ("uncompress", "crc32") if IS_THERE else ():
    binding.add_symbol(f"zlib.{_name}", ctypes.cast(getattr(_library, _name), ctypes.c_void_p).value)

uncompress, crc32 = external("zlib.uncompress", I32), external("zlib.crc32", I64)
