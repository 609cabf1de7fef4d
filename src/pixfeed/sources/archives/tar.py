"""Tar files of images, such as WebDataset's shards. They are read in place."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import posixpath
import tarfile
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InBytes, InFiles, InParts, Stored, in_files
from pixfeed.errors import BadSample, FileChanged, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.patterns import Places, files_named
from pixfeed.sources.base import Source, label_column
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS, is_visible
from pixfeed.sources.watching import ListedFile
from pixfeed.support.columns import Column, parted, starts_of

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MOST_UNPACKED = 1 << 30  # of compressed shards together, which are held in memory
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_TEXTS: dict[str, Any] = {"txt": lambda data: data.decode("utf-8-sig"), "json": json.loads}
_READ_ERRORS = (tarfile.TarError, ValueError, EOFError, OSError, zlib.error, lzma.LZMAError)
_LONGEST_LABEL, _PIECE = 1024, 1 << 22


def _unpacked(file: Path, room: int) -> bytes | None:
    with file.open("rb") as stream:
        if not (unpacker := _UNPACKERS.get(stream.read(3))):
            return None
    with unpacker(file) as stream:
        pieces = list(islice(iter(partial(stream.read, _PIECE), b""), room // _PIECE + 1))
        if sum(map(len, pieces)) > room:
            remedy = "Decompress it to a plain .tar, with gunzip, bunzip2 or unxz, and it is read in place"
            raise ValueError(f"compressed shards are held in memory, and these come to over 1 GiB. {remedy}")
    return b"".join(pieces)


def _chosen(images: dict[str, tuple[int, int]], ending: str | None) -> dict[str, str]:
    """The samples' images, each with its stem. WebDataset gives a sample's members one name up to the first dot."""
    if ending is not None:
        return {name: name[: -len(ending) - 1] for name in images if name.lower().endswith(f".{ending.lower()}")}
    endings: dict[tuple[str, str], str] = {}
    for name in images:
        folder, (key, _, own) = posixpath.dirname(name), posixpath.basename(name).partition(".")
        is_kind = own.replace(".", "").replace("_", "").isalpha()  # unlike the number in cat.1.jpg
        if is_kind and (other := endings.setdefault((folder, key), own)) != own:
            raise ValueError(f"the sample {key} has several images, {other} and {own}; choose one with image={other!r}")
    return {name: posixpath.splitext(name)[0] for name in images}


def _samples(stream: Any, ending: str | None) -> list[tuple[str, dict[str, tuple[int, int]]]]:
    """Each image's name, and the offsets and sizes of it and of the members that share its stem, by extension."""
    images, others = {}, dict[str, dict[str, tuple[int, int]]]()
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            name = posixpath.normpath(member.name)
            if (
                member.isreg()
                and not member.issparse()
                and all(is_visible(part) or part == ".." for part in name.split("/"))
            ):
                stem, extension = posixpath.splitext(name)
                if extension.lower() in IMAGE_EXTENSIONS:
                    images[name] = member.offset_data, member.size
                else:
                    others.setdefault(stem, {})[extension[1:].lower()] = member.offset_data, member.size
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
            raise ValueError(f"it is truncated or damaged at byte {archive.offset:,}")
    return [(name, others.get(stem, {}) | {"image": images[name]}) for name, stem in _chosen(images, ending).items()]


def _labels(stream: Any, samples: list[tuple[str, dict[str, tuple[int, int]]]]) -> list[str]:
    """The text of the .cls members."""
    labels = []
    for _, members in samples:
        if "cls" in members:
            offset, size = members["cls"]
            stream.seek(offset)
            labels.append(stream.read(min(size, _LONGEST_LABEL)).decode("utf-8-sig").strip())
    return labels


def _digest(*found: object) -> bytes:
    return hashlib.sha256(ascii(found).encode()).digest()


class Tar(Source):
    """The images in tar files, named by a path, a folder, a glob, a pattern such as "train-{000..146}.tar", or a list.

    Members with an image's name and the extension .cls, .txt or .json are its `label`, `txt` and `json`. With no .cls
    members, images in two or more folders have those as their classes, which `classes` may give. Where a
    sample has several images, such as a.jpg and a.seg.png, `image` names the ending to read.
    """

    def __init__(self, path: Places, classes: Iterable[str] | None = None, image: str | None = None) -> None:
        self._files, self._unpacked = files_named(path, TAR_SUFFIXES), dict[int, bytes]()
        self._places: dict[str, array[int]] = {}
        self._image_ending = image
        self._listed: list[tuple[ListedFile, bytes]] = []  # each with a digest of what was found in it
        names, labels, counts = [], list[str](), []
        for number, file in enumerate(self._files):
            try:
                found = self._scan(number, labels)
            except _READ_ERRORS as error:
                raise ValueError(printable(f"{file} cannot be read as a tar file: {error}")) from error
            names += found
            counts.append(len(found))
        if not names:
            raise ValueError(
                f"{printable(self._files[0])} has no images; expected members ending in {', '.join(IMAGE_EXTENSIONS)}"
            )
        self._starts, self._paths, self._members = (
            starts_of(counts),
            in_files(self._files),
            in_files(f"/{name}" for name in names),
        )
        folders = [posixpath.dirname(name) for name in names]
        depth = (
            len(shared.split("/"))
            if (shared := posixpath.commonpath([name.lstrip("/") for name in set(folders)]))
            else 0
        )
        tops = [[*folder.lstrip("/").split("/"), ""][depth] for folder in folders]
        if labels and all(label.lstrip("-").isdigit() for label in labels):
            super().__init__(len(names), {"label": np.array(labels).astype(np.int64)}, classes or ())
        else:
            super().__init__(len(names), *label_column(labels or (tops if all(tops) else None), classes))

    def _scan(self, number: int, labels: list[str]) -> list[str]:
        file = ListedFile(self._files[number])
        content = _unpacked(file.path, _MOST_UNPACKED - sum(map(len, self._unpacked.values())))
        self._unpacked |= {} if content is None else {number: content}
        with file.path.open("rb") if content is None else io.BytesIO(content) as stream:
            samples = _samples(stream, self._image_ending)
            own_labels = _labels(stream, samples)
        for name, members in samples:
            self._places = self._places or {kind: array("q") for kind in ("image", "cls", *_TEXTS) if kind in members}
            if ("cls" in members) != ("cls" in self._places):
                raise ValueError(f"some images have a .cls member, and some have none: see {name}")
            for kind, places in self._places.items():
                places.extend(members.get(kind, (0, -1)))
        labels += own_labels
        self._listed.append((file, _digest(samples, own_labels)))
        return [name for name, _ in samples]

    def _still_matches(self, number: int) -> bool:
        file, digest = self._listed[number]
        try:
            with file.path.open("rb") as stream:
                samples = _samples(stream, self._image_ending)
                return _digest(samples, _labels(stream, samples)) == digest
        except _READ_ERRORS:
            return False

    def _checked_times(self, shards: NDArray[np.int64]) -> NDArray[np.int64]:
        """When each row's shard was modified. Raises BadSample for one whose members are no longer where they were."""
        numbers, first_rows, which = np.unique(shards, return_index=True, return_inverse=True)
        for number, row in zip(numbers.tolist(), first_rows.tolist(), strict=True):
            if number not in self._unpacked:
                try:
                    self._listed[number][0].check(partial(self._still_matches, number))
                except FileChanged as error:
                    raise BadSample(row, str(error)) from error.__cause__
        return np.array([self._listed[number][0].modified for number in numbers.tolist()])[which]

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*super().field_names, *(kind for kind in _TEXTS if kind in self._places))

    def _stored(self, kind: str, indices: NDArray[np.int64]) -> Stored:
        offsets, sizes = np.frombuffer(self._places[kind], np.int64).reshape(-1, 2)[indices].T
        shards = self._starts.searchsorted(indices, "right") - 1
        modified = self._checked_times(shards)
        in_place = InFiles(self._paths.paths, self._paths.starts[shards], offsets, sizes, modified)
        if not self._unpacked:
            return in_place
        parts: list[tuple[NDArray[np.int64], Stored]] = []
        for number, rows, _ in parted(self._starts, indices):
            content, spans = (
                memoryview(self._unpacked.get(number, b"")),
                zip(offsets[rows].tolist(), sizes[rows].tolist(), strict=True),
            )
            own = InFiles(in_place.paths, in_place.starts[rows], offsets[rows], sizes[rows], modified[rows])
            parts.append(
                (rows, InBytes([content[at : at + size] for at, size in spans]) if number in self._unpacked else own)
            )
        return InParts(parts)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self._stored("image", indices)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name not in _TEXTS], indices, images)
        for name in _TEXTS.keys() & names:
            columns[name] = values = []
            stored = self._stored(name, indices)
            for row, index in enumerate(indices.tolist()):
                try:
                    values.append(_TEXTS[name](stored.content(row)) if self._places[name][2 * index + 1] >= 0 else None)
                except (ValueError, OSError, RecursionError) as error:
                    raise BadSample(row, f"its .{name} member cannot be read: {error}") from error
        return columns

    def name(self, index: int) -> str:
        file = self._files[self._starts.searchsorted(index, "right") - 1]
        return f"{file}, member {os.fsdecode(self._members.path(index)[1:])}"

    def listing(self) -> Iterator[bytes]:
        yield self._members.paths
        yield from super().listing()
