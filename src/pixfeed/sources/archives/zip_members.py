"""List a zip file, and read its members in place.

A zip file ends with a directory, which gives each member's name, sizes and checksum, and where its header is. That
header has a length of its own, and the content follows it, either stored as it is or deflated.
"""

import posixpath
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

ReadAt: TypeAlias = Callable[[int, int], bytes | memoryview]  # as `os.pread`: so many bytes, from an offset

# `start` is that of the content, or 0 until the header has been read.
MEMBER = np.dtype([(name, np.int64) for name in ("header", "start", "stored_size", "size", "checksum", "method")])
READ_ERRORS = (zipfile.BadZipFile, NotImplementedError, ValueError, EOFError, OSError, zlib.error)

_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of the name and of the extra field
LONGEST_HEADER = _HEADER.size + 2 * 0xFFFF
_SIGNATURE = b"PK\x03\x04"
_IS_ENCRYPTED = 1
_HAS_UTF8_NAME = 1 << 11
_MOST_INFLATED_BYTES = 1 << 30


def name_of(member: zipfile.ZipInfo) -> str:
    """Some programs write UTF-8 names without saying so, and some write backslashes."""
    name = member.filename
    if not name.isascii() and not member.flag_bits & _HAS_UTF8_NAME:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    name = name.replace("\\", "/")
    return posixpath.normpath(name).lstrip("/") + "/" * name.endswith("/")


def why_unreadable(member: zipfile.ZipInfo) -> str | None:
    """What keeps a member from being read in place, if anything does."""
    if member.flag_bits & _IS_ENCRYPTED:
        return "is encrypted"
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return None
    names = zipfile.compressor_names  # type: ignore[attr-defined]
    method = names.get(member.compress_type, f"method {member.compress_type}")
    return f"is compressed with {method}, and only deflate is read in place"


def member_table(members: list[zipfile.ZipInfo]) -> NDArray[np.void]:
    """A `MEMBER` for each."""
    rows = [(one.header_offset, 0, one.compress_size, one.file_size, one.CRC, one.compress_type) for one in members]
    return np.array(rows, MEMBER)


def content_start(read_at: ReadAt, header: int) -> int:
    """Where the content follows the header at this offset. Raises ValueError."""
    fixed_part = bytes(read_at(_HEADER.size, header)) if header >= 0 else b""
    if len(fixed_part) < _HEADER.size or not fixed_part.startswith(_SIGNATURE):
        raise ValueError("its header in the zip file is damaged")
    _, name_length, extra_length = _HEADER.unpack(fixed_part)
    return int(header + _HEADER.size + name_length + extra_length)


def read_member(read_at: ReadAt, member: tuple[int, ...]) -> bytes:
    """The content of a `MEMBER` whose start is known. zlib works without the GIL. Raises ValueError."""
    _, start, stored_size, size, checksum, method = member
    if max(size, stored_size) > _MOST_INFLATED_BYTES:
        raise ValueError(f"it has {size:,} bytes, which is over the limit of 1 GiB")
    content = read_at(stored_size, start)
    if method == zipfile.ZIP_DEFLATED:
        try:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, size + 1)
        except zlib.error as error:
            raise ValueError(f"it cannot be inflated: {error}") from error
    if len(content) != size or zlib.crc32(content) != checksum:
        raise ValueError("it is damaged: its size or checksum is not the one that the zip file lists")
    return bytes(content)
