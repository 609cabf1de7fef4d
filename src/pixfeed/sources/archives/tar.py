"""Tar files of images, such as WebDataset's shards, read in place and in any order. `tar_members` has the format."""

import io
import json
import os
import posixpath
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, InParts, Stored, in_files
from pixfeed.errors import BadSample, FileChanged, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.patterns import Paths, files_named
from pixfeed.sources.archives.tar_members import READ_ERRORS, ShardListing, decompress, list_shard
from pixfeed.sources.base import Source
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS
from pixfeed.sources.labels import label_column
from pixfeed.sources.watching import ListedFile
from pixfeed.support.columns import Column, group_by_part, part_numbers, starts_of

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_MOST_DECOMPRESSED_BYTES = 1 << 30  # of all compressed shards together, which are held in memory
_MISSING_SPAN = (0, -1)  # of a member that a sample lacks

# The members that become fields of the same name, by extension.
_FIELD_PARSERS: dict[str, Callable[[Any], Any]] = {
    "txt": lambda content: content.decode("utf-8-sig"),
    "json": json.loads,
}


class Tar(Source):
    """The images in tar files, such as WebDataset's shards. They are read in place, and in any order.

    Members with an image's name and the extension .cls, .txt or .json are its `label`, `txt` and `json`. With no .cls
    members, images in two or more folders have those as their classes.

    Opening reads every member's header; for millions of samples, a pack opens far sooner. Compressed shards are held in
    memory, up to 1 GiB in all.

    Args:
        path: a file, a folder, a glob, a pattern such as "train-{000..146}.tar", or a list of those.
        classes: the class names, in the order of their numbers. Without it, names are numbered in sorted order.
        image: the ending of the images to read, such as "jpg", where a sample has several, such as a.jpg and a.seg.png.

    >>> source = pf.Tar("shards/train-{000..146}.tar", image="jpg")  # doctest: +SKIP
    >>> source.field_names  # doctest: +SKIP
    ('label', 'json')
    """

    def __init__(self, path: Paths, classes: Iterable[str] | None = None, image: str | None = None) -> None:
        files = files_named(path, TAR_SUFFIXES)
        self._shards: list[_Shard] = []
        self._decompressed_bytes = 0
        # For "image" and each extension: every sample's offset and size, in turn. Python's tuples would be too large.
        self._spans: dict[str, array[int]] = {}
        member_names: list[str] = []
        label_texts: list[str] = []
        counts = []
        for file in files:
            try:
                listing = self._add_shard(file, image)
            except READ_ERRORS as error:
                raise ValueError(printable(f"{file} cannot be read as a tar file: {error}")) from error
            member_names += [name for name, _ in listing.samples]
            label_texts += listing.labels
            counts.append(len(listing.samples))
            del listing  # it is large, and the next shard's is about to be made
        if not member_names:
            expected = ", ".join(IMAGE_EXTENSIONS)
            raise ValueError(f"{printable(files[0])} has no images; expected members ending in {expected}")

        self._shard_starts = starts_of(counts)
        self._shard_paths = in_files(files)
        # The names are held in one block too. The slash keeps `in_files` from putting the current folder before them.
        self._member_names = in_files(f"/{name}" for name in member_names)
        columns, class_names = _label_column(member_names, label_texts, classes)
        super().__init__(len(member_names), columns, class_names)

    def _add_shard(self, path: Path, image_ending: str | None) -> ShardListing:
        """List a tar file, and note where its samples' members are."""
        file = ListedFile(path)
        content = decompress(path, budget=_MOST_DECOMPRESSED_BYTES - self._decompressed_bytes)
        with path.open("rb") if content is None else io.BytesIO(content) as stream:
            listing = list_shard(stream, image_ending)
        self._shards.append(_Shard(file, content, image_ending, listing.digest()))
        if content is not None:
            self._decompressed_bytes += len(content)

        for name, members in listing.samples:
            if not self._spans:  # the very first sample decides which fields there are
                self._spans = {kind: array("q") for kind in ("image", "cls", *_FIELD_PARSERS) if kind in members}
            if ("cls" in members) != ("cls" in self._spans):
                raise ValueError(f"some images have a .cls member, and some have none: see {name}")
            for kind, spans in self._spans.items():
                spans.extend(members.get(kind, _MISSING_SPAN))
        return listing

    @property
    def field_names(self) -> tuple[str, ...]:
        parsed_fields = [kind for kind in _FIELD_PARSERS if kind in self._spans]
        return (*super().field_names, *parsed_fields)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self._locate_members("image", indices)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name not in _FIELD_PARSERS], indices, images)
        for name in names:
            if name in _FIELD_PARSERS:
                columns[name] = self._parse_members(name, indices)
        return columns

    def _parse_members(self, kind: str, indices: NDArray[np.int64]) -> list[Any]:
        """What these samples' members with one extension hold; None for a sample that has none."""
        parse = _FIELD_PARSERS[kind]
        members = self._locate_members(kind, indices)
        _, sizes = self._offsets_and_sizes(kind, indices)
        values = []
        for row, size in enumerate(sizes.tolist()):
            try:
                values.append(parse(members.content(row)) if size >= 0 else None)
            except (ValueError, OSError, RecursionError) as error:
                raise BadSample(row, f"its .{kind} member cannot be read: {error}") from error
        return values

    def _offsets_and_sizes(self, kind: str, indices: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        spans = np.frombuffer(self._spans[kind], np.int64).reshape(-1, 2)[indices]
        return spans[:, 0], spans[:, 1]

    def _locate_members(self, kind: str, indices: NDArray[np.int64]) -> Stored:
        """Where these samples' members of one kind are: in their tar files, or in memory for a compressed one."""
        offsets, sizes = self._offsets_and_sizes(kind, indices)
        shard_numbers = part_numbers(self._shard_starts, indices)
        modified = self._check_shards(shard_numbers)
        paths = self._shard_paths.paths
        path_starts = self._shard_paths.starts[shard_numbers]
        if self._decompressed_bytes == 0:
            return InFiles(paths, path_starts, offsets, sizes, modified)

        parts: list[tuple[NDArray[np.int64], Stored]] = []
        for number, rows, _ in group_by_part(self._shard_starts, indices):
            content = self._shards[number].content
            if content is None:
                parts.append((rows, InFiles(paths, path_starts[rows], offsets[rows], sizes[rows], modified[rows])))
            else:
                view = memoryview(content)
                spans = zip(offsets[rows].tolist(), sizes[rows].tolist(), strict=True)
                parts.append((rows, InBytes([view[offset : offset + size] for offset, size in spans])))
        return InParts(parts)

    def _check_shards(self, shard_numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        """Raise BadSample if a row's shard has changed. Otherwise return when each row's was last modified.

        The reader compares those times once more when it opens the files, which may be much later.
        """
        used_numbers, first_rows, positions = np.unique(shard_numbers, return_index=True, return_inverse=True)
        times = []
        for number, first_row in zip(used_numbers.tolist(), first_rows.tolist(), strict=True):
            shard = self._shards[number]
            shard.check(first_row)
            times.append(shard.file.modified)
        return np.array(times)[positions]

    def name(self, index: int) -> str:
        shard = self._shards[part_numbers(self._shard_starts, index)]
        member_name = os.fsdecode(self._member_names.path(index).removeprefix(b"/"))
        return f"{shard.file.path}, member {member_name}"

    def listing(self) -> Iterator[bytes]:
        yield self._member_names.paths
        yield from super().listing()


@dataclass(frozen=True)
class _Shard:
    """One tar file, and what is needed to notice that it has changed."""

    file: ListedFile
    content: bytes | None  # all of it, if it is compressed
    image_ending: str | None
    listing_digest: bytes

    def check(self, row: int) -> None:
        """Raise BadSample for this row if the members are no longer where they were listed."""
        if self.content is not None:
            return
        try:
            self.file.check(self._still_matches)
        except FileChanged as error:
            raise BadSample(row, str(error)) from error.__cause__

    def _still_matches(self) -> bool:
        try:
            with self.file.path.open("rb") as stream:
                return list_shard(stream, self.image_ending).digest() == self.listing_digest
        except READ_ERRORS:
            return False


def _label_column(
    member_names: list[str], label_texts: list[str], classes: Iterable[str] | None
) -> tuple[dict[str, Column], list[str]]:
    """The label field and the classes: from the .cls members, which hold numbers or names, or else from folders."""
    if not label_texts:
        return label_column(_class_folders(member_names), classes)
    if all(text.lstrip("-").isdigit() for text in label_texts):
        return {"label": np.array(label_texts).astype(np.int64)}, list(classes or ())
    return label_column(label_texts, classes)


def _class_folders(member_names: list[str]) -> list[str] | None:
    """Each image's first folder below those that all images share; or None, if some image lies in no such folder."""
    folders = [posixpath.dirname(name).lstrip("/") for name in member_names]
    distinct_folders = list(set(folders))
    shared = posixpath.commonpath(distinct_folders)
    class_of = {}
    for folder in distinct_folders:
        below_shared = folder.removeprefix(shared).lstrip("/")
        if not below_shared:
            return None
        class_of[folder] = below_shared.partition("/")[0]
    return [class_of[folder] for folder in folders]
