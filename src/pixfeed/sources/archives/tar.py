"""Tar files of images, such as WebDataset's shards, read in place and in any order. `tar_members` has the format."""

import io
import os
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, InParts, Stored, in_files
from pixfeed.errors import BadSample, FileChanged, NoSuchSplit, printable
from pixfeed.sources.archives.member_evidence import doubt_about_classes
from pixfeed.sources.archives.member_folders import (
    class_folders,
    classes_of_folders,
    labels_by_split,
    rows_by_split,
    rows_of_split,
)
from pixfeed.sources.archives.member_names import MemberNames
from pixfeed.sources.archives.patterns import Paths, each_path, files_by_name
from pixfeed.sources.archives.pictures import MaskOptions
from pixfeed.sources.archives.shard_splits import classes_of_all_splits, shards_of_split
from pixfeed.sources.archives.tar_fields import TarSamples, are_numbers, in_field_order
from pixfeed.sources.archives.tar_members import READ_ERRORS, ShardListing, decompress, list_file, list_shard
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS
from pixfeed.sources.labels import label_column
from pixfeed.sources.remote.fetching import as_fetched, fetch, samples_per_job
from pixfeed.sources.remote.files import RemoteFile
from pixfeed.sources.remote.mounts import StorageOptions, is_remote
from pixfeed.sources.remote.opening import many_at_once, takes_urls
from pixfeed.sources.split_names import split_of
from pixfeed.sources.watching import ListedFile, listed_file
from pixfeed.storage.urls import Range
from pixfeed.support.columns import group_by_part, part_numbers, starts_of

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_MOST_DECOMPRESSED_BYTES = 1 << 30  # of all compressed shards together, which are held in memory
_MISSING_SPAN = (0, -1)  # of a member that a sample lacks


class Tar(TarSamples):
    """The images in tar files, such as WebDataset's shards. They are read in place, and in any order.

    Members whose names agree up to the first dot are one sample. A .cls member is its `label`, and each other is a
    field named for its ending, such as `txt`, `json` or `seg.png`. With no .cls members, images in two or more folders
    have those as their classes.

    Opening reads every member's header; for millions of samples, a pack opens far sooner. Compressed shards are held in
    memory, up to 1 GiB in all.

    Args:
        path: a file, a folder, a glob, a pattern such as "train-{000..146}.tar", or a list of those.
        classes: the class names, in the order of their numbers. Without it, names are numbered in sorted order,
            those of the training split first.
        image: the ending of the images to read, such as "jpg", where a sample has several, such as a.jpg and a.seg.png.
        split: which split to take, by the names of the files or of the folders in them; "all" joins them.
        values: how the pixels of masks become class numbers, as for `MaskFolder`.
        masks_drawn: "upright" or "stored": how masks lie on photos that an EXIF tag turns, as for `MaskFolder`.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.Tar("shards/train-{000..146}.tar", image="jpg")  # doctest: +SKIP
    >>> source.field_names  # doctest: +SKIP
    ('label', 'json')
    """

    @takes_urls
    def __init__(
        self,
        path: Paths,
        classes: Iterable[str] | None = None,
        image: str | None = None,
        *,
        split: str | None = None,
        values: str | Mapping[Any, int] | None = None,
        masks_drawn: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        classes = None if classes is None else list(classes)
        files, missing_split = _files_to_list(path, image, split)
        self._shards: list[_Shard] = []
        self._decompressed_bytes = 0
        # For "image" and each ending: every sample's offset and size, in turn. Python's tuples would be too large.
        self._spans: dict[str, array[int]] = {}
        member_names: list[str] = []
        label_texts: list[str] = []
        counts = []
        self.is_remote = any(map(is_remote, files))
        for shard, listing in self._listed_shards(files, image):
            with _reading(shard.file.path):
                self._add_shard(shard, listing)
            member_names += [name for name, _ in listing.samples]
            label_texts += listing.labels
            counts.append(len(listing.samples))
            del listing  # it is large, and the next shard's is about to be made
        if not member_names:
            expected = ", ".join(IMAGE_EXTENSIONS)
            raise ValueError(f"{printable(files[0])} has no images; expected members ending in {expected}")

        self._shard_starts = starts_of(counts)
        if split_rows := rows_by_split(member_names):
            rows, labels, all_classes = _split_in_folders(member_names, label_texts, split_rows, split, files[0])
            self._keep(rows)
            member_names = [member_names[row] for row in rows]
        elif missing_split:
            raise missing_split
        else:
            labels, all_classes = _labels_of_shards(files, member_names, label_texts, image, classes)
        if labels and not label_texts and classes is None and (doubt := doubt_about_classes(member_names)):
            remedy = "Unpack it and open the folder; or, if they are classes, give classes= their names"
            raise ValueError(printable(f"{files[0]} is not just images in classes: {doubt}. {remedy}"))
        self._shard_paths = in_files(files)
        self._member_names = MemberNames(member_names)
        if label_texts and are_numbers(label_texts):
            super().__init__(len(member_names), {"label": np.array(labels).astype(np.int64)}, classes or ())
        else:
            super().__init__(len(member_names), *label_column(labels, all_classes if classes is None else classes))
        if self.is_remote:
            _, sizes = self._offsets_and_sizes("image", np.arange(len(self)))
            self.numbered_files = len(self) * (len(self._spans) - 1)  # so that a cache has room for the other members
            self.samples_per_job = samples_per_job(self.samples_per_job, sizes)
        self._learn_fields(self._spans, MaskOptions.checked(values, masks_drawn))

    def _keep(self, rows: list[int]) -> None:
        """Forget all samples but these, which are in order."""
        self._shard_starts = np.searchsorted(rows, self._shard_starts)
        for kind, spans in self._spans.items():
            self._spans[kind] = array("q", np.frombuffer(spans, np.int64).reshape(-1, 2)[rows].tobytes())

    def _listed_shards(self, files: list[Path], image_ending: str | None) -> Iterator[tuple["_Shard", ShardListing]]:
        """Remote shards are listed several at a time, unless they are compressed: those share a budget."""

        def listed(path: Path) -> tuple[_Shard, ShardListing]:
            with _reading(path):
                return _list_shard(path, image_ending, _MOST_DECOMPRESSED_BYTES - self._decompressed_bytes)

        are_plain = all(file.suffix.lower() == ".tar" for file in files)
        return many_at_once(listed, files) if self.is_remote and are_plain else map(listed, files)

    def _add_shard(self, shard: "_Shard", listing: ShardListing) -> None:
        """Note where a shard's samples' members are."""
        self._shards.append(shard)
        self._decompressed_bytes += len(shard.content or b"")
        for name, members in listing.samples:
            if not self._spans:  # the very first sample decides which fields there are
                self._spans = {kind: array("q") for kind in in_field_order(members)}
            if ("cls" in members) != ("cls" in self._spans):
                raise ValueError(f"some images have a .cls member, and some have none: see {name}")
            for kind, spans in self._spans.items():
                spans.extend(members.get(kind, _MISSING_SPAN))

    def _have_members(self, kind: str, indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        _, sizes = self._offsets_and_sizes(kind, indices)
        return sizes >= 0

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
        if self._decompressed_bytes == 0 and not self.is_remote:
            return InFiles(paths, path_starts, offsets, sizes, modified)

        parts: list[tuple[NDArray[np.int64], Stored]] = []
        ranges: dict[int, Range] = {}  # by row: those of all remote shards are fetched at once
        for number, rows, _ in group_by_part(self._shard_starts, indices):
            shard = self._shards[number]
            spans = zip(offsets[rows].tolist(), (offsets[rows] + sizes[rows].clip(0)).tolist(), strict=True)
            if shard.content is not None:
                view = memoryview(shard.content)
                parts.append((rows, InBytes([view[start:end] for start, end in spans])))
            elif isinstance(shard.file, RemoteFile):
                ranges.update(zip(rows.tolist(), [Range(shard.file.item, *span) for span in spans], strict=True))
            else:
                parts.append((rows, InFiles(paths, path_starts[rows], offsets[rows], sizes[rows], modified[rows])))
        if ranges:
            parts.append((np.array(list(ranges)), as_fetched(fetch(list(ranges.values())))))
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
        return self._member_names.in_archive(shard.file.path, index)

    def listing(self) -> Iterator[bytes]:
        yield self._member_names.joined
        yield from super().listing()


@dataclass(frozen=True)
class _Shard:
    """One tar file, and what is needed to notice that it has changed."""

    file: ListedFile | RemoteFile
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
            with self.file.open() as stream:
                return list_shard(stream, self.image_ending).digest() == self.listing_digest
        except READ_ERRORS:
            return False


def _list_shard(path: Path, image_ending: str | None, budget: int) -> tuple[_Shard, ShardListing]:
    """`budget` is how many bytes it may take in memory, if it is compressed."""
    file = listed_file(path)
    with file.open() as stream:
        content = decompress(stream, budget)
        listing = list_shard(stream if content is None else io.BytesIO(content), image_ending)
    return _Shard(file, content, image_ending, listing.digest()), listing


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise ValueError(printable(f"{file} cannot be read as a tar file: {error}")) from error


def _files_to_list(path: Paths, image: str | None, split: str | None) -> tuple[list[Path], NoSuchSplit | None]:
    """The files of a split; or all, if their folders may hold it, with the error to raise if those do not."""
    paths = list(each_path(path))
    try:
        return shards_of_split(paths, TAR_SUFFIXES, split), None
    except NoSuchSplit as error:
        files = [file for found in files_by_name(paths, TAR_SUFFIXES) for file in found]
        if len({split_of(file.name) for file in files}) > 1:
            raise
        with _reading(files[0]):
            folders = {os.path.dirname(name) for name, _ in list_file(files[0], image).samples}
        if not any(map(split_of, folders)):
            raise
        return files, error


def _split_in_folders(
    names: list[str], label_texts: list[str], split_rows: dict[str, list[int]], split: str | None, file: Path
) -> tuple[list[int], list[str] | None, list[str]]:
    """The rows and the labels of a split that is a folder in the archive, and the classes of all splits."""
    labels = labels_by_split(names, split_rows)
    if label_texts:
        labels = {folder: [label_texts[row] for row in rows] for folder, rows in split_rows.items()}
    rows, chosen_labels = rows_of_split(split_rows, labels, split, file)
    return rows, chosen_labels, classes_of_folders(labels)


def _labels_of_shards(
    files: list[Path], names: list[str], label_texts: list[str], image: str | None, classes: list[str] | None
) -> tuple[list[str] | None, list[str]]:
    """The labels, from the .cls members or else from folders, and the classes of all splits."""
    has_names = not are_numbers(label_texts) if label_texts else "/" in names[0]
    if classes is None and has_names:
        own = sorted(set(label_texts or class_folders(names) or ()))
        classes = classes_of_all_splits(files, own, TAR_SUFFIXES, partial(_classes_in, image))
    return label_texts or class_folders(names, classes or ()), classes or []


def _classes_in(image: str | None, files: list[Path]) -> list[str]:
    """The sorted names of the classes in another split's files."""
    label_texts: set[str] = set()
    name_in_folder: dict[str, str] = {}
    for file in files:
        with _reading(file):
            listing = list_file(file, image)
        label_texts.update(listing.labels)
        name_in_folder |= {os.path.dirname(name): name for name, _ in listing.samples}
    if label_texts:
        return [] if are_numbers(label_texts) else sorted(label_texts)
    return sorted(set(class_folders(list(name_in_folder.values())) or ())) if name_in_folder else []
