"""Parquet files of images, as Hugging Face keeps them."""

import hashlib
import json
import operator
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample, NoSuchSplit, extra, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.patterns import Places, files_named
from pixfeed.sources.base import Source, label_column
from pixfeed.sources.watching import ListedFile
from pixfeed.support.arguments import whole
from pixfeed.support.columns import Column, merged, parted, starts_of
from pixfeed.support.parallel import each

_SPLITS = ("train", "validation", "val", "test")
_READERS = 4
_FOOTER_BYTES = 1 << 16


def _libraries() -> tuple[Any, Any]:
    return extra("pyarrow", "pyarrow", "reading Parquet"), extra("pyarrow.parquet", "pyarrow", "reading Parquet")


def _of_split(files: list[Path], split: str | None) -> list[Path]:
    def own(file: Path) -> str | None:
        words = [file.stem.split("-")[0], file.parent.name]
        return next((word for word in words if word == split or word in _SPLITS), None)

    splits = sorted({own(file) or "" for file in files})
    if split not in splits if split else len(splits) > 1:
        raise NoSuchSplit(
            f"{printable(files[0].parent)} has the splits {printable(splits)}; name one of them with split="
        )
    return [file for file in files if split in (None, own(file))]


def _holds_files(kind: Any) -> bool:
    kinds = _libraries()[0].types
    if kinds.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(kinds.is_binary(kind) or kinds.is_large_binary(kind))


def _only(kind: str, given: str | None, candidates: list[str], names: list[str]) -> str | None:
    chosen = [given] if given else [kind] if kind in candidates else candidates
    if len(chosen) > 1 or not set(chosen) <= set(names):
        raise ValueError(f"it has the columns {', '.join(names)}; choose one with {kind}=")
    return chosen[0] if chosen else None


def _digest(file: Path, labels: list[Any]) -> bytes:
    """Of the labels, and of the file's end, which says where its row groups are."""
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - _FOOTER_BYTES, 0))
        return hashlib.sha256(stream.read() + ascii([chunk.to_pylist() for chunk in labels]).encode()).digest()


class Parquet(Source):
    """The images in Parquet files, named by a path, a folder, a glob or a list; `split` picks among them by name.

    `image` and `label` name the columns where there is a choice. Other columns are fields. A row group is read whole,
    and up to `cache_bytes` of them are kept: a larger set is slow to shuffle until it is packed.
    """

    def __init__(
        self,
        path: Places,
        split: str | None = None,
        image: str | None = None,
        label: str | None = None,
        cache_bytes: int = 1 << 30,
    ) -> None:
        (arrow, parquet), self._budget = _libraries(), whole("cache_bytes", cache_bytes, 0, 2**62)
        self._files, self._groups = _of_split(files_named(path, (".parquet",)), split), []
        self._listed: list[tuple[ListedFile, bytes]] = []  # each with a digest of its layout and labels
        counts, labels = [], list[Any]()
        for number, file in enumerate(self._files):
            try:
                listed = ListedFile(file)
                with parquet.ParquetFile(file) as reader:
                    classes = self._read_schema(reader.schema_arrow, image, label, is_first=not number)
                    own_labels = self._labels_in(reader)
                    self._listed.append((listed, _digest(file, own_labels)))
                    labels += own_labels
                    if any(chunk.null_count for chunk in labels[len(labels) - reader.num_row_groups :]):
                        raise ValueError(f"some rows have no {self._label}")
                    self._groups += [(number, group) for group in range(reader.num_row_groups)]
                    counts += [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
            except (arrow.ArrowException, ValueError, OSError) as error:
                raise ValueError(printable(f"{file} cannot be read as images in Parquet: {error}")) from error
        self._starts = starts_of(counts)
        if not self._starts[-1]:
            raise ValueError(f"{printable(self._files[0])} has no rows")
        super().__init__(
            int(self._starts[-1]), *label_column(arrow.chunked_array(labels).to_pylist() if labels else None)
        )
        self.classes = classes or self.classes
        self.__setstate__({})

    def _labels_in(self, reader: Any) -> list[Any]:
        return list(reader.read([self._label]).column(0).chunks) if self._label else []

    def _still_matches(self, number: int) -> bool:
        arrow, parquet = _libraries()
        file, digest = self._listed[number]
        try:
            with parquet.ParquetFile(file.path) as reader:
                return _digest(file.path, self._labels_in(reader)) == digest
        except (arrow.ArrowException, OSError, IndexError):
            return False

    def _read_schema(self, schema: Any, image: str | None, label: str | None, is_first: bool) -> list[str]:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        features = {name: feature for name, feature in features.items() if isinstance(feature, dict)}
        pictures = [field.name for field in schema if _holds_files(field.type)]
        named = [
            name for name in schema.names if name == "label" or features.get(name, {}).get("_type") == "ClassLabel"
        ]
        own = _only("image", image, pictures, schema.names), _only("label", label, named, schema.names)
        if own[0] not in pictures:
            raise ValueError(f"none of its columns holds image files: it has {', '.join(schema.names)}")
        classes: list[str] = features.get(own[1], {}).get("names", [])
        if is_first:
            (self._image, self._label), self._schema = own, (schema.names, classes)
            self._others = tuple(name for name in schema.names if name not in (*pictures, own[1], "image", "label"))
        if self._schema != (schema.names, classes):
            raise ValueError(f"its columns or classes differ from those of {self._files[0].name}")
        return classes

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_kept", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._kept, self._lock = OrderedDict[tuple[int, str], Any](), threading.Lock()

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*super().field_names, *self._others)

    def _column(self, group: int, name: str) -> Any:
        with self._lock:
            if (group, name) in self._kept:
                self._kept.move_to_end((group, name))
                return self._kept[group, name][0]
        file, number = self._groups[group]
        with _libraries()[1].ParquetFile(self._files[file]) as reader:
            self._listed[file][0].check(partial(self._still_matches, file))  # after opening, so that none slips by
            column = reader.read_row_group(number, [name], use_threads=False).column(0)
        with self._lock:
            self._kept[group, name] = column, column.nbytes
            while sum(size for _, size in self._kept.values()) > self._budget:
                self._kept.popitem(last=False)
        return column

    def _values(self, name: str, indices: NDArray[np.int64]) -> Any:
        arrow, parts = _libraries()[0], parted(self._starts, indices)

        def read(part: tuple[int, NDArray[np.int64], NDArray[np.int64]]) -> tuple[NDArray[np.int64], Any]:
            try:
                column = self._column(part[0], name)
                if arrow.types.is_primitive(column.type) and not column.null_count:
                    return part[1], column.to_numpy()[part[2]]
                return part[1], [column[row].as_py() for row in part[2].tolist()]
            except (arrow.ArrowException, OSError, IndexError) as error:
                raise BadSample(int(part[1][0]), f"its row group cannot be read: {error}") from error

        if sum((group, name) not in self._kept for group, _, _ in parts) < 2:
            return merged(list(map(read, parts)))
        return merged(list(each("threads", _READERS, operator.call, read, parts)))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        images = self._values(str(self._image), indices)
        for row, image in enumerate(images):
            if isinstance(image, dict) and not image["bytes"] and image.get("path"):
                file = self._files[self._groups[self._starts.searchsorted(indices[row], "right") - 1][0]]
                images[row] = os.path.join(file.parent, image["path"])
            else:
                images[row] = (image["bytes"] if isinstance(image, dict) else image) or b""
        return located(images, None)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name == "label"], indices, images)
        return columns | {name: self._values(name, indices) for name in names if name != "label"}

    def name(self, index: int) -> str:
        group = int(self._starts.searchsorted(index, "right")) - 1
        file, within = self._groups[group]
        return f"{self._files[file]}, row {index - self._starts[group - within]}"
