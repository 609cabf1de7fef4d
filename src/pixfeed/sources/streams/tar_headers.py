"""Walk through the members of a tar file, from any header on.

The tarfile module takes longer over a sample's headers than pixfeed takes to decode a small image, and holds the GIL
meanwhile. This reads only what a stream needs of a 512-byte header:

    0    name       124  size, in octal     148  checksum     156  type     257  "ustar"     345  prefix of the name

A name that is too long comes before its member, in one of type "L" (GNU) or "x" (PAX).
"""

import os
import tarfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_BLOCK = tarfile.BLOCKSIZE
_END = bytes(_BLOCK)
_FILES = (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.CONTTYPE)
_WITHOUT_CONTENT = (tarfile.LNKTYPE, tarfile.SYMTYPE, tarfile.GNUTYPE_SPARSE)
_BLANK_CHECKSUM = 8 * ord(" ")
_ADLER_MODULUS = 65521


class Member(NamedTuple):
    """A file or a link."""

    name: str
    content: bytes | None  # None for a link, and for a file that is stored with holes
    end: int  # the byte at which the next header starts


def members_in(file: BinaryIO, offset: int) -> Iterator[Member]:
    """The members from a header at `offset`, which is where the file stands. Raises ValueError where it is damaged."""
    extended: dict[bytes, bytes] = {}  # what the headers so far say of the next member
    while (header := file.read(_BLOCK)) != _END:
        try:
            kind = header[156:157]
            size = int(extended.get(b"size", _checked_size(header)))
        except ValueError:
            raise ValueError(f"it is truncated or damaged at byte {offset:,}") from None
        content = file.read(size)
        padding = file.read(-size % _BLOCK)
        if len(content) != size or (size + len(padding)) % _BLOCK:
            raise ValueError(f"it is truncated in the member at byte {offset:,}")
        offset += _BLOCK + size + len(padding)

        if kind == tarfile.XHDTYPE:
            extended |= _pax_values(content)
        elif kind == tarfile.GNUTYPE_LONGNAME:
            extended[b"path"] = content.rstrip(b"\0")
        elif kind != tarfile.GNUTYPE_LONGLINK:
            if kind in _FILES or kind in _WITHOUT_CONTENT:
                name = os.fsdecode(extended.get(b"path") or _name_in(header))
                yield Member(name, content if kind in _FILES else None, offset)
            extended = {}


def _checked_size(header: bytes) -> int:
    """Raises ValueError unless this is a whole header whose checksum fits."""
    checksum = header[148:156]
    byte_sum = zlib.adler32(header, 0) & 0xFFFF  # by its modulus, and ten times as fast as `sum`
    if len(header) < _BLOCK or (byte_sum - sum(checksum) + _BLANK_CHECKSUM - _octal(checksum)) % _ADLER_MODULUS:
        raise ValueError
    size = header[124:136]
    return int.from_bytes(size[1:]) if size[0] == 0x80 else _octal(size)


def _octal(field: bytes) -> int:
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _name_in(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _pax_values(content: bytes) -> dict[bytes, bytes]:
    """Each line is such as "16 path=cat.jpg\\n", and starts with its own length."""
    values = {}
    while content:
        length, _, rest = content.partition(b" ")
        line_end = int(length) - len(length) - 1
        if line_end < 1:
            raise ValueError("it has a damaged PAX header")
        key, _, value = rest[: line_end - 1].partition(b"=")
        values[key] = value
        content = rest[line_end:]
    return values
