"""List the samples in one tar file.

A tar file is a row of members, each a 512-byte header and then its content, and ends with a block of zeros. It has no
index, so listing it means reading every header. After that, any member can be read in place by its offset and size.

In WebDataset's shards, the members of one sample have the same name up to its first dot. That is the sample's key, and
the rest is the member's ending:

    000017.jpg      the image
    000017.cls      its label, as text
    000017.json     a further field
    000017.seg.png  another

A plain tar of class folders, such as `set/cat/1.jpg`, is listed in the same way.
"""

import bz2
import gzip
import hashlib
import lzma
import posixpath
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

from pixfeed.sources.folders.scanning import is_image_name, is_visible
from pixfeed.sources.watching import listed_file

Span: TypeAlias = tuple[int, int]  # the offset and the size of a member's content, in bytes
Member = TypeVar("Member")

# What reading a damaged file raises. A header may give any size.
READ_ERRORS = (tarfile.TarError, ValueError, EOFError, OSError, MemoryError, OverflowError, zlib.error, lzma.LZMAError)

OPENERS_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
MAGIC_BYTES = 3
_BLOCK_BYTES = 1 << 22
_MOST_LABEL_BYTES = 1024
_MOST_LINKS = 8  # in a chain
_LONGEST_ROLE = 24  # a longer part of a name is a hash


@dataclass(frozen=True)
class ShardListing:
    """What one tar file holds."""

    # Each image's name, with the spans of its sample's members: its own as "image", and the others by ending.
    samples: list[tuple[str, dict[str, Span]]]
    labels: list[str]  # the text of the .cls members, for the samples that have one

    def digest(self) -> bytes:
        """A few bytes by which to tell later whether the file still has this listing."""
        return hashlib.sha256(ascii((self.samples, self.labels)).encode()).digest()


def _opener_of(stream: BinaryIO) -> Any:
    """What decompresses an open file, if it is compressed. It is left at its start."""
    magic = stream.read(MAGIC_BYTES)
    stream.seek(0)
    return OPENERS_BY_MAGIC.get(magic)


def list_file(file: Path, image_ending: str | None) -> ShardListing:
    """List a tar file that will not be read again. A compressed one is not held in memory."""
    with listed_file(file).open() as stored, (_opener_of(stored) or nullcontext)(stored) as stream:
        return list_shard(stream, image_ending)


def decompress(file: BinaryIO, budget: int) -> bytes | None:
    """The whole of a compressed file, which cannot be read in place; or None if it is not compressed.

    One of more than `budget` bytes is refused before it takes much more memory than that.
    """
    open_compressed = _opener_of(file)
    if open_compressed is None:
        return None
    blocks = []
    size = 0
    with open_compressed(file) as stream:
        while block := stream.read(_BLOCK_BYTES):
            blocks.append(block)
            size += len(block)
            if size > budget:
                raise ValueError(
                    "compressed shards are held in memory, and these come to over 1 GiB. Read them with pf.Stream. "
                    "Or decompress them, with gunzip, bunzip2 or unxz, to read them in place"
                )
    return b"".join(blocks)


def list_shard(stream: BinaryIO, image_ending: str | None) -> ShardListing:
    """List an uncompressed tar file. With an `image_ending`, such as "seg.png", only such images are samples."""
    spans, label_contents = _read_headers(stream)
    groups = _group_by_key(list(spans))
    wanted = plain_ending(image_ending)
    is_whole_ending = any(wanted in names for names in groups.values())
    samples = []
    for key, names in groups.items():
        if endings := image_endings(names, wanted, is_whole_ending):
            if len(endings) > 1:
                raise ValueError(several_images(key, endings))
            members = {ending: spans[name] for ending, name in names.items()}
            samples.append((names[endings[0]], members_by_role(members, endings[0])))
    places = {name: place for place, name in enumerate(spans)}
    samples.sort(key=lambda sample: places[sample[0]])
    label_spans = [members["cls"] for _, members in samples if "cls" in members]
    contents = [label_contents[span] if span in label_contents else _label_at(stream, span) for span in label_spans]
    labels = [content.decode("utf-8-sig").rstrip("\0").strip() for content in contents]
    return ShardListing(samples, labels)


def plain_ending(ending: str | None) -> str | None:
    """An ending that the user has given, such as ".JPG", as members' endings are written."""
    return ending.lower().lstrip(".") if ending else None


def is_image_ending(ending: str) -> bool:
    return is_image_name(f".{ending}")


def image_endings(endings: Iterable[str], wanted: str | None, is_whole_ending: bool) -> list[str]:
    """Those of a sample's endings that may be its image's. "png" also stands for "input.png", unless it is whole."""
    images = list(filter(is_image_ending, endings))
    if not wanted:
        return images
    return [one for one in images if one == wanted or (not is_whole_ending and one.endswith(f".{wanted}"))]


def several_images(key: str, endings: list[str]) -> str:
    problem = f"the sample {posixpath.basename(key)} has several images, {endings[0]} and {endings[1]}"
    return f"{problem}; choose one with image={endings[0]!r}"


def _read_headers(stream: BinaryIO) -> tuple[dict[str, Span], dict[Span, bytes]]:
    """The members by name, without hidden ones. A link has the span of the member that it leads to.

    The .cls members are read in passing, since going back costs much in a compressed or a remote file.
    """
    spans = {}
    label_contents = {}
    links = {}
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            name = posixpath.normpath(member.name)
            if member.isreg() and not member.issparse():  # only an ordinary file lies there in one piece
                spans[name] = (member.offset_data, member.size)
                if name.endswith(".cls"):
                    label_contents[spans[name]] = _label_at(stream, spans[name])
            elif member.issparse() and is_image_name(name) and is_visible_member(name):
                raise ValueError(
                    f"{name} is stored with holes, so it cannot be read in place; make it without --sparse"
                )
            elif member.islnk() or member.issym():
                start = posixpath.dirname(name) if member.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(start, member.linkname))
                spans[name] = (0, 0)  # it keeps its place
        # The tarfile module takes any bad header for the end, so make sure that the real end is there.
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError(f"it is truncated or damaged at byte {archive.offset:,}")
    visible = {name: span for name, span in spans.items() if is_visible_member(name)}
    for name, first_target in links.items():
        target = first_target
        for _ in range(_MOST_LINKS):
            target = links.get(target, target)
        if name in visible and target in spans and target not in links:
            visible[name] = spans[target]
        elif visible.pop(name, None) and is_image_name(name):
            raise ValueError(f"{name} is a link to {target}, which it does not hold; make it with tar --dereference")
    return visible, label_contents


def is_visible_member(name: str) -> bool:
    """Whether an archive's member is neither hidden nor in a folder that is."""
    return all(is_visible(part) or part == ".." for part in name.split("/"))


def _group_by_key(names: list[str]) -> dict[str, dict[str, str]]:
    """The members' names, by their samples' keys and then by their endings in lower case.

    A plain tar has dots in its names too: cat.1.jpg and cat.2.jpg are two samples. So what lies between the first dot
    and the last is a member's role only if it is a word that recurs, or if the key has a member that vouches for it.
    """
    parts = [name_parts(name) for name in names]
    key_count = len({key for key, _, _ in parts})
    keys_by_role = Counter(role for _, role in {(key, role) for key, role, _ in parts})
    bare_keys = {key for key, role, _ in parts if not role}
    keys_with_image = {key for key, role, extension in parts if not role and is_image_ending(extension)}
    groups: dict[str, dict[str, str]] = {}
    for name, (key, role, extension) in zip(names, parts, strict=True):
        recurs = keys_by_role[role] > 1 or key_count == 1
        is_vouched_for = key in bare_keys and (is_word(role) or key not in keys_with_image)
        sample_key, ending = key_and_ending(key, role, extension, is_vouched_for or (is_word(role) and recurs))
        groups.setdefault(sample_key, {})[ending] = name
    return groups


def key_and_ending(key: str, role: str, extension: str, is_role: bool) -> tuple[str, str]:
    """A member's key and ending, from its `name_parts`. The middle one is part of the key unless it `is_role`."""
    if not role:
        return key, extension.lower()
    if is_role:
        return key, f"{role}.{extension}".lower()
    return f"{key}.{role}", extension.lower()


def is_word(role: str) -> bool:
    """Whether what lies between a name's dots may be a member's role, and is no number or hash."""
    return role[:1].isalpha() and len(role) <= _LONGEST_ROLE


def name_parts(name: str) -> tuple[str, str, str]:
    """A member's path up to the first dot of its own name, what lies between that and the last dot, and the rest."""
    folder, slash, own_name = name.rpartition("/")
    key, _, ending = own_name.partition(".")
    role, _, extension = ending.rpartition(".")
    return folder + slash + key, role, extension


def members_by_role(members: dict[str, Member], image_ending: str) -> dict[str, Member]:
    """A sample's members, with its image as "image" and its label as "cls". Those of the image's role lose that."""
    image = members.pop(image_ending)
    members.pop("", None)  # one with no dot belongs to no sample
    prefix = image_ending.removesuffix(image_ending.rpartition(".")[2])
    for ending in [ending for ending in members if prefix and ending.startswith(prefix)]:
        members[ending.removeprefix(prefix)] = members.pop(ending)
    labels = [ending for ending in members if ending.endswith(".cls")]
    if len(labels) == 1 and "cls" not in members:
        members["cls"] = members.pop(labels[0])
    return members | {"image": image}


def _label_at(stream: BinaryIO, span: Span) -> bytes:
    offset, size = span
    stream.seek(offset)
    return stream.read(min(size, _MOST_LABEL_BYTES))
