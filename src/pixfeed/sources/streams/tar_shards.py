"""Tar shards, read from front to back. `archives.tar_members` has the format; here a sample's members are adjacent."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, Stored
from pixfeed.errors import BadSample, printable
from pixfeed.sources.archives.pictures import MaskOptions
from pixfeed.sources.archives.tar_fields import TarSamples, are_numbers, in_field_order
from pixfeed.sources.archives.tar_members import (
    MAGIC_BYTES,
    OPENERS_BY_MAGIC,
    READ_ERRORS,
    image_endings,
    is_image_ending,
    is_visible_member,
    is_word,
    key_and_ending,
    members_by_role,
    name_parts,
    plain_ending,
    several_images,
)
from pixfeed.sources.streams.held import Held
from pixfeed.sources.streams.records import RECORD_BYTES, Record
from pixfeed.sources.streams.shards import Shards, is_storage_error
from pixfeed.sources.streams.tar_headers import Member, members_in

_KEYS_WATCHED = 4096  # for members that lie apart. A file that is not sorted shows that early
_DRAINED_BYTES = 1 << 16


class _Group(NamedTuple):
    """Adjacent members with one key, by their endings."""

    key: str
    members: dict[str, Member]
    end: int  # as a record's
    damage: str = ""  # that ends the shard here


@dataclass(frozen=True)
class TarShards(Shards):
    """The tar files of a stream. `image` is the ending of the images to read."""

    def records(self, shard: int, first_row: int = 0, offset: int = 0) -> Iterator[Record]:
        row = first_row if offset else 0
        endings_by_key: dict[str, tuple[str, ...]] = {}
        for group in self._groups(shard, offset):
            endings = tuple(group.members)
            if group.key in endings_by_key and set(endings).isdisjoint(endings_by_key[group.key]) and not group.damage:
                remedy = "Make it with tar --sort=name, or read it with pf.Tar"
                raise ValueError(printable(f"in {self.name(shard)}, the members of {group.key} lie apart. {remedy}"))
            if len(endings_by_key) < _KEYS_WATCHED:
                endings_by_key[group.key] = endings
            if record := self._record(shard, row, group):
                if row >= first_row:
                    yield record
                row += 1

    def has_targets(self, record: Record) -> bool:
        return any(map(is_image_ending, record.values))

    def _record(self, shard: int, row: int, group: _Group) -> Record | None:
        """A group's sample, or None if it has no image."""
        if group.damage:
            return Record(shard, row, "", {}, problem=f"{group.damage}, so the rest of it cannot be read")
        images, layout = _layout(tuple(group.members), self.image)
        if len(images) > 1:
            raise ValueError(printable(f"in {self.name(shard)}, {several_images(group.key, images)}"))
        if not images:
            return None
        name = f"member {group.members[images[0]].name}"
        contents = {kind: group.members[ending].content for kind, ending in layout.items()}
        if None in contents.values():
            remedy = "make it with tar --dereference --hard-dereference, and without --sparse"
            problem = f"it has a link or a sparse file, which a stream cannot read; {remedy}"
            return Record(shard, row, name, {}, end=group.end, problem=problem)
        size = RECORD_BYTES + sum(len(content) for content in contents.values() if content)
        return Record(shard, row, name, contents, size, group.end)

    def _groups(self, shard: int, offset: int) -> Iterator[_Group]:
        with self.open(shard, offset) as file:
            try:
                open_compressed = None if offset else OPENERS_BY_MAGIC.get(file.peek(MAGIC_BYTES)[:MAGIC_BYTES])
                if open_compressed:
                    yield from (group._replace(end=0) for group in _groups_in(open_compressed(file), 0))
                else:
                    yield from _groups_in(file, offset)
            except READ_ERRORS as error:
                if is_storage_error(error):
                    raise
                yield _Group("", {}, 0, str(error) or type(error).__name__)


def _groups_in(file: BinaryIO, offset: int) -> Iterator[_Group]:
    """A group is given once the next has begun, since until then it may lack members."""
    group_key = ""
    group: dict[str, Member] = {}
    for member in members_in(file, offset):
        name = posixpath.normpath(member.name)
        if not is_visible_member(name):
            continue
        key, role, extension = name_parts(name)
        key, ending = key_and_ending(key, role, extension, is_word(role))  # cat.1.jpg and cat.2.jpg are two samples
        if group and (key != group_key or ending in group):
            yield _Group(group_key, group, offset)
            group = {}
        group_key = key
        group[ending] = Member(name, member.content, member.end)
        offset = member.end
    while file.read(_DRAINED_BYTES):  # a compressed file's checksum is at its very end
        pass
    if group:
        yield _Group(group_key, group, offset)


@lru_cache(256)
def _layout(endings: tuple[str, ...], image: str | None) -> tuple[list[str], dict[str, str]]:
    """Those of a group's endings that may be its image's; and if there is just one, the ending of each kind."""
    wanted = plain_ending(image)
    images = image_endings(endings, wanted, wanted in endings)
    return images, members_by_role({ending: ending for ending in endings}, images[0]) if len(images) == 1 else {}


class HeldMembers(Held, TarSamples):
    """Samples from tar shards. The first one decides which fields there are."""

    def __init__(
        self, shards: Shards, records: Sequence[Record], classes: list[str] | None, masks: MaskOptions
    ) -> None:
        super().__init__(shards, records, classes or [])
        first = records[0]
        self._numbers = {name: number for number, name in enumerate(self.classes)}
        self._has_label_members = "cls" in first.values
        self._has_label = self._has_label_members or self._class_folder(first) is not None
        if self._has_label_members and not classes and not are_numbers([text := _label_text(first)]):
            raise self._needs_classes(text)
        self._has_named_labels = self._shows_names(records) if self._has_label_members else True
        self._learn_fields(in_field_order(first.values), masks)

    def _shows_names(self, records: Sequence[Record]) -> bool:
        """Whether .cls members hold the names of classes. Then one such as "911" is a name too, as it is for `Tar`."""
        texts = {_label_text(record) for record in records if "cls" in record.values}
        only_names = set(self.classes).difference(map(str, range(len(self.classes))))
        return not are_numbers(self.classes) and not texts.isdisjoint(only_names)

    def _locate_members(self, kind: str, indices: NDArray[np.int64]) -> Stored:
        return InBytes([record.values.get(kind, b"") for record in self._records_at(indices)])

    def _have_members(self, kind: str, indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.array([kind in record.values for record in self._records_at(indices)])

    def _class_folder(self, record: Record) -> str | None:
        folders = record.name.removeprefix("member ").split("/")[:-1]
        return next((folder for folder in folders if folder in self._numbers), None)

    def _labels_at(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        labels = np.empty(len(indices), np.int64)
        for row, record in enumerate(self._records_at(indices)):
            if self._has_label_members and "cls" not in record.values:
                raise BadSample(row, "it has no .cls member, as the first sample has")
            text = _label_text(record) if self._has_label_members else self._class_folder(record) or ""
            is_number = not self._has_named_labels and are_numbers([text])
            try:
                labels[row] = int(text) if is_number else self._numbers[text]
            except (KeyError, ValueError, OverflowError):
                raise BadSample(row, f"its label {text!r:.80} is not among the given classes") from None
        return labels


def _label_text(record: Record) -> str:
    content: bytes = record.values["cls"]
    return content.decode("utf-8", "replace").lstrip("\ufeff").strip()
