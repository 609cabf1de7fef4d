"""List the samples in one tar file.

A tar file is a row of members, each a 512-byte header and then its content, and ends with a block of zeros. It has no
index, so listing it means reading every header. After that, any member can be read in place by its offset and size.

In WebDataset's shards, the members of one sample have the same name up to its extension:

    000017.jpg      the image
    000017.cls      its label, as text
    000017.json     further fields, as may be a .txt member

A plain tar of class folders, such as `set/cat/1.jpg`, is listed in the same way.
"""

import bz2
import gzip
import hashlib
import lzma
import posixpath
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS, is_visible

Span: TypeAlias = tuple[int, int]  # the offset and the size of a member's content, in bytes

READ_ERRORS = (tarfile.TarError, ValueError, EOFError, OSError, zlib.error, lzma.LZMAError)  # of a damaged file

_OPENERS_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_MAGIC_BYTES = 3
_BLOCK_BYTES = 1 << 22
_MOST_LABEL_BYTES = 1024


@dataclass(frozen=True)
class ShardListing:
    """What one tar file holds."""

    # Each image's name, with the spans of its sample's members: its own as "image", and the others by extension.
    samples: list[tuple[str, dict[str, Span]]]
    labels: list[str]  # the text of the .cls members, for the samples that have one

    def digest(self) -> bytes:
        """A few bytes by which to tell later whether the file still has this listing."""
        return hashlib.sha256(ascii((self.samples, self.labels)).encode()).digest()


def decompress(file: Path, budget: int) -> bytes | None:
    """The whole of a compressed file, which cannot be read in place; or None if it is not compressed.

    One of more than `budget` bytes is refused before it takes much more memory than that.
    """
    with file.open("rb") as stream:
        open_compressed = _OPENERS_BY_MAGIC.get(stream.read(_MAGIC_BYTES))
    if open_compressed is None:
        return None
    blocks = []
    size = 0
    with open_compressed(file) as stream:
        while block := stream.read(_BLOCK_BYTES):
            blocks.append(block)
            size += len(block)
            if size > budget:
                remedy = "Decompress it to a plain .tar, with gunzip, bunzip2 or unxz, and it is read in place"
                raise ValueError(f"compressed shards are held in memory, and these come to over 1 GiB. {remedy}")
    return b"".join(blocks)


def list_shard(stream: BinaryIO, image_ending: str | None) -> ShardListing:
    """List an uncompressed tar file. With an `image_ending`, such as "seg.png", only such images are samples."""
    images, others_by_stem = _read_headers(stream)
    if image_ending is None:
        _refuse_several_images(images)
        stems = {name: posixpath.splitext(name)[0] for name in images}
    else:
        suffix = f".{image_ending.lower()}"
        stems = {name: name[: -len(suffix)] for name in images if name.lower().endswith(suffix)}
    samples = [(name, others_by_stem.get(stem, {}) | {"image": images[name]}) for name, stem in stems.items()]
    labels = [_read_label(stream, members["cls"]) for _, members in samples if "cls" in members]
    return ShardListing(samples, labels)


def _read_headers(stream: BinaryIO) -> tuple[dict[str, Span], dict[str, dict[str, Span]]]:
    """The images by name, and the other members by stem and then by extension. Hidden ones are left out."""
    images = {}
    others_by_stem: dict[str, dict[str, Span]] = {}
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if not member.isreg() or member.issparse():  # only an ordinary file lies there in one piece
                continue
            name = posixpath.normpath(member.name)
            if not all(is_visible(part) or part == ".." for part in name.split("/")):
                continue
            span = (member.offset_data, member.size)
            stem, extension = posixpath.splitext(name)
            if extension.lower() in IMAGE_EXTENSIONS:
                images[name] = span
            else:
                others_by_stem.setdefault(stem, {})[extension[1:].lower()] = span
        # The tarfile module takes any bad header for the end, so make sure that the real end is there.
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError(f"it is truncated or damaged at byte {archive.offset:,}")
    return images, others_by_stem


def _refuse_several_images(images: dict[str, Span]) -> None:
    """Raise ValueError if two images belong to one sample, as a.jpg and a.seg.png do.

    WebDataset gives a sample's members one name, its key, up to the first dot. But cat.1.jpg and cat.2.jpg are two
    samples, so only endings that are made of letters count.
    """
    first_endings: dict[tuple[str, str], str] = {}
    for name in images:
        folder, base_name = posixpath.split(name)
        key, _, ending = base_name.partition(".")
        if not ending.replace(".", "").replace("_", "").isalpha():
            continue
        first = first_endings.setdefault((folder, key), ending)
        if first != ending:
            raise ValueError(
                f"the sample {key} has several images, {first} and {ending}; choose one with image={first!r}"
            )


def _read_label(stream: BinaryIO, span: Span) -> str:
    offset, size = span
    stream.seek(offset)
    return stream.read(min(size, _MOST_LABEL_BYTES)).decode("utf-8-sig").strip()
