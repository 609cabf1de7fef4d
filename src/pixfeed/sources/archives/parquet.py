"""Parquet files of images, as Hugging Face keeps them.

    data/train-00000-of-00002.parquet
    data/train-00001-of-00002.parquet
    data/test-00000-of-00001.parquet

A file is a table with a row for each sample. Its rows are cut into "row groups", and each column of a group is
compressed as a whole, so reading one image means reading all those of its group. A footer says where the groups are.
`parquet_schema` describes the columns.
"""

import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.parquet_schema import ColumnRoles, find_roles, import_arrow, import_parquet
from pixfeed.sources.archives.patterns import Paths
from pixfeed.sources.archives.shard_splits import shards_of_split
from pixfeed.sources.base import Source
from pixfeed.sources.labels import label_column
from pixfeed.sources.watching import ListedFile
from pixfeed.support.arguments import whole
from pixfeed.support.columns import Column, group_by_part, merge_parts, part_numbers, starts_of
from pixfeed.support.parallel import map_tasks

_SUFFIXES = (".parquet",)
_READER_THREADS = 4
_FOOTER_BYTES = 1 << 16  # how much of a file's end is compared, to tell whether it has changed


class Parquet(Source):
    """The images in Parquet files, such as Hugging Face's data sets. It needs the `arrow` extra.

    Class names come from the files' metadata, and other columns become fields. A row group is read whole, so a data
    set that is larger than `cache_bytes` is slow to shuffle until it is packed.

    Args:
        path: a file, a folder, a glob, a pattern such as "train-{0..3}.parquet", or a list of those.
        split: which files to take, by their names or their folders', where there are several splits; "all" joins them.
        image: the name of the column of images, where there is a choice.
        label: the name of the column of labels, where there is a choice.
        cache_bytes: how many bytes of the row groups that were read last are kept in memory, from 0 up.

    >>> source = pf.Parquet("food101/data", split="train")  # doctest: +SKIP
    >>> source.classes[:2]  # doctest: +SKIP
    ['apple_pie', 'baby_back_ribs']
    """

    def __init__(
        self,
        path: Paths,
        split: str | None = None,
        image: str | None = None,
        label: str | None = None,
        cache_bytes: int = 1 << 30,
    ) -> None:
        arrow = import_arrow()
        self._cache = _ColumnCache(whole("cache_bytes", cache_bytes, 0, 2**62))
        paths = shards_of_split(path, _SUFFIXES, split)
        files: list[_ParquetFile] = []
        label_chunks = []
        for file_path in paths:
            try:
                file, file_labels = _list_file(file_path, image, label, first_file=files[0] if files else None)
            except (arrow.ArrowException, ValueError, OSError) as error:
                raise ValueError(printable(f"{file_path} cannot be read as images in Parquet: {error}")) from error
            files.append(file)
            label_chunks += file_labels

        self._roles = files[0].roles
        # The row groups of all files, in order: each one's file, and its number in that file.
        self._groups = [(file, number) for file in files for number in range(len(file.group_sizes))]
        group_sizes = [size for file in files for size in file.group_sizes]
        sample_count = sum(group_sizes)
        if sample_count == 0:
            raise ValueError(f"{printable(paths[0])} has no rows")
        self._group_starts = starts_of(group_sizes)
        labels = arrow.chunked_array(label_chunks).to_pylist() if label_chunks else None
        columns, names_among_labels = label_column(labels)
        super().__init__(sample_count, columns, self._roles.classes or names_among_labels)

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*super().field_names, *self._roles.others)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        cells = self._read_values(self._roles.image, indices)
        images = []
        for index, cell in zip(indices.tolist(), cells, strict=True):
            if not isinstance(cell, dict):
                images.append(cell or b"")  # a null cell is reported as an empty file
            elif cell["bytes"] or not cell.get("path"):
                images.append(cell["bytes"] or b"")
            else:
                file, _ = self._groups[part_numbers(self._group_starts, index)]
                images.append(os.path.join(file.path.parent, cell["path"]))
        return located(images, exif=None)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name == "label"], indices, images)
        for name in names:
            if name != "label":
                columns[name] = self._read_values(name, indices)
        return columns

    def _read_values(self, name: str, indices: NDArray[np.int64]) -> Any:
        """These samples' values in one column: an array of plain numbers, or else a list. Raises BadSample."""
        parts = group_by_part(self._group_starts, indices)
        uncached_count = sum((group, name) not in self._cache for group, _, _ in parts)
        if uncached_count >= 2:  # Arrow reads without the GIL
            return merge_parts(list(map_tasks("threads", _READER_THREADS, self._read_part, name, parts)))
        return merge_parts([self._read_part(name, part) for part in parts])

    def _read_part(
        self, name: str, part: tuple[int, NDArray[np.int64], NDArray[np.int64]]
    ) -> tuple[NDArray[np.int64], Any]:
        """The values that one row group has for a part that `group_by_part` gave, after the rows that they are for."""
        arrow = import_arrow()
        group, rows, rows_in_group = part
        try:
            column = self._cache.get((group, name))
            if column is None:
                file, number = self._groups[group]
                column = file.read_column(number, name)
                self._cache.put((group, name), column)
            if arrow.types.is_primitive(column.type) and column.null_count == 0:
                return rows, column.to_numpy()[rows_in_group]
            return rows, [column[row].as_py() for row in rows_in_group.tolist()]
        except (arrow.ArrowException, OSError, IndexError) as error:
            raise BadSample(int(rows[0]), f"its row group cannot be read: {error}") from error

    def name(self, index: int) -> str:
        group = int(part_numbers(self._group_starts, index))
        file, number = self._groups[group]
        file_start = self._group_starts[group - number]
        return f"{file.path}, row {index - file_start}"


@dataclass(frozen=True)
class _ParquetFile:
    """One file of a data set. It is opened anew for each read, so that it can be pickled and threads can share it."""

    listed_file: ListedFile
    roles: ColumnRoles
    group_sizes: list[int]  # in rows
    digest: bytes  # by which to tell later whether it is still the same table

    @property
    def path(self) -> Path:
        return self.listed_file.path

    def read_column(self, group: int, name: str) -> Any:
        """One column of one row group, as an Arrow array. Raises FileChanged if this is no longer the same table."""
        with import_parquet().ParquetFile(self.path) as reader:
            self.listed_file.check(self._still_matches)  # after opening, so that no replacement slips by
            return reader.read_row_group(group, [name], use_threads=False).column(0)

    def _still_matches(self) -> bool:
        try:
            with import_parquet().ParquetFile(self.path) as reader:
                return _digest(self.path, _read_labels(reader, self.roles)) == self.digest
        except (import_arrow().ArrowException, OSError, IndexError):
            return False


def _list_file(
    path: Path, image: str | None, label: str | None, first_file: _ParquetFile | None
) -> tuple[_ParquetFile, list[Any]]:
    """Read a file's layout and its labels. Its columns must be those of the data set's `first_file`.

    `image` and `label` are the user's choices of columns, if any.
    """
    listed_file = ListedFile(path)
    with import_parquet().ParquetFile(path) as reader:
        roles = find_roles(reader.schema_arrow, image, label)
        if first_file is not None:
            if roles.names != first_file.roles.names or roles.classes != first_file.roles.classes:
                raise ValueError(f"its columns or classes differ from those of {first_file.path.name}")
            roles = first_file.roles
        label_chunks = _read_labels(reader, roles)
        group_sizes = [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
    if any(chunk.null_count for chunk in label_chunks):
        raise ValueError(f"some rows have no {roles.label}")
    return _ParquetFile(listed_file, roles, group_sizes, _digest(path, label_chunks)), label_chunks


def _read_labels(reader: Any, roles: ColumnRoles) -> list[Any]:
    """An open file's labels, as Arrow's chunks; none if it has no such column."""
    if not roles.label:
        return []
    return list(reader.read([roles.label]).column(0).chunks)


def _digest(path: Path, label_chunks: list[Any]) -> bytes:
    """A digest of a file's labels, and of its end, which says where its row groups are."""
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - _FOOTER_BYTES, 0))
        footer = stream.read()
    labels = ascii([chunk.to_pylist() for chunk in label_chunks]).encode()
    return hashlib.sha256(footer + labels).digest()


class _ColumnCache:
    """The columns of row groups that were used last, by group and name, up to `budget` bytes. Threads share it."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        # Each column with its size, which Arrow is slow to tell. The one that was used longest ago comes first.
        self._entries: OrderedDict[tuple[int, str], tuple[Any, int]] = OrderedDict()

    def __reduce__(self) -> tuple[type["_ColumnCache"], tuple[int]]:
        """It is pickled empty."""
        return type(self), (self._budget,)

    def __contains__(self, key: tuple[int, str]) -> bool:
        return key in self._entries

    def get(self, key: tuple[int, str]) -> Any:
        """The column, or None if it is not kept."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            column, _ = self._entries[key]
            return column

    def put(self, key: tuple[int, str], column: Any) -> None:
        with self._lock:
            self._entries[key] = (column, column.nbytes)
            while sum(size for _, size in self._entries.values()) > self._budget:
                self._entries.popitem(last=False)
