"""The zlib that Pillow is linked with, for kernels."""

from pixfeed.native.borrowing import borrow
from pixfeed.native.instruction import I32, I64
from pixfeed.native.system import external

IS_THERE = borrow("PIL._imaging", "uncompress", "crc32")
uncompress, crc32 = external("PIL._imaging.uncompress", I32), external("PIL._imaging.crc32", I64)
