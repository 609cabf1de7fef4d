"""Parquet shards, read from front to back, a few rows at a time."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample, printable
from pixfeed.sources.archives.parquet_fields import ParquetRows
from pixfeed.sources.archives.parquet_labels import are_tags, class_numbers, multi_hot, names_among
from pixfeed.sources.archives.parquet_schema import ColumnRoles, find_roles, import_arrow, import_parquet
from pixfeed.sources.archives.pictures import MaskOptions
from pixfeed.sources.remote.mounts import path_for
from pixfeed.sources.streams.held import Held
from pixfeed.sources.streams.records import RECORD_BYTES, Record
from pixfeed.sources.streams.shards import Shards, is_storage_error
from pixfeed.support.fork_safety import cached_property

_ROWS_AT_ONCE = 32
_READS_IN_REQUEST = 4  # each of its reads waits for a request of its own, so they are larger than a tar file's
_VALUE_BYTES = 32  # of one of Python's numbers


class _Damaged(ValueError):
    """A file, or one of its row groups, cannot be read."""


@contextmanager
def _noticing_damage() -> Iterator[None]:
    try:
        yield
    except (import_arrow().ArrowException, OSError) as error:
        if is_storage_error(error):
            raise
        raise _Damaged(str(error)) from error


@dataclass(frozen=True)
class ParquetShards(Shards):
    """The Parquet files of a stream.

    `image` and `label` name columns. `schema` is the first shard's, and every other shard must have its columns.
    """

    label: str | None = None
    schema: Any = None

    @contextmanager
    def _reader(self, shard: int) -> Iterator[Any]:
        with self.open_seekable(shard) as file:
            column_bytes = _READS_IN_REQUEST * self.read_bytes  # or else a row group would be read as a whole
            with _noticing_damage():
                reader = import_parquet().ParquetFile(file, buffer_size=column_bytes, pre_buffer=False)
            yield reader

    def first_schema(self) -> Any:
        try:
            with self._reader(0) as reader:
                find_roles(reader.schema_arrow, self.image, self.label)
                return reader.schema_arrow
        except ValueError as error:
            raise ValueError(printable(f"{self.name(0)} cannot be read as images in Parquet: {error}")) from error

    @cached_property
    def roles(self) -> ColumnRoles:
        return find_roles(self.schema, self.image, self.label)

    def has_targets(self, record: Record) -> bool:
        return bool(self.roles.files or self.roles.objects)

    def count(self, shard: int) -> int:
        try:
            with self._reader(shard) as reader:
                return int(reader.metadata.num_rows)
        except _Damaged:
            return 1

    def is_quick_to_count(self, first_size: int) -> bool:
        return super().is_quick_to_count(0)  # only their footers are read

    def records(self, shard: int, first_row: int = 0, offset: int = 0) -> Iterator[Record]:
        try:
            with self._reader(shard) as reader:
                self._check_columns(shard, reader.schema_arrow)
                end = 0
                for group in range(reader.num_row_groups):
                    rows = range(end, end + reader.metadata.row_group(group).num_rows)
                    end = rows.stop
                    if end > first_row:
                        yield from (one for one in _records_in(reader, group, shard, rows) if one.row >= first_row)
        except _Damaged as error:
            if first_row == 0:
                yield Record(shard, 0, "", {}, problem=f"it cannot be read as Parquet: {error}")

    def _check_columns(self, shard: int, schema: Any) -> None:
        if schema.names != self.schema.names or find_roles(schema, self.image, self.label) != self.roles:
            raise ValueError(printable(f"the columns or classes of {self.name(shard)} differ from {self.name(0)}'s"))


def _records_in(reader: Any, group: int, shard: int, rows: range) -> Iterator[Record]:
    """The records of one row group. If it is damaged, each of its remaining rows is a bad sample."""
    row = rows.start
    try:
        with _noticing_damage():
            for batch in reader.iter_batches(_ROWS_AT_ONCE, [group], use_threads=False):
                for cells in batch.to_pylist():
                    yield Record(shard, row, f"row {row}", cells, RECORD_BYTES + _size_of(cells))
                    row += 1
    except _Damaged as error:
        for lost in range(row, rows.stop):
            yield Record(shard, lost, f"row {lost}", {}, problem=f"its row group cannot be read: {error}")


def _size_of(value: Any) -> int:
    if isinstance(value, bytes | str):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_size_of, value.values()))
    return sum(map(_size_of, value)) if isinstance(value, list) else _VALUE_BYTES


class HeldRows(Held, ParquetRows):
    """Samples from Parquet shards."""

    def __init__(
        self,
        shards: ParquetShards,
        records: Sequence[Record],
        classes: list[str] | None,
        masks: MaskOptions,
        box_format: str | None,
    ) -> None:
        roles = shards.roles
        labels = [record.values[roles.label] for record in records] if roles.label else []
        labels = [label for label in labels if label is not None]  # a test split has only nulls
        objects = roles.objects
        declared = roles.classes or (objects.classes if objects and not labels else [])
        super().__init__(shards, records, declared if classes is None else classes)
        self._roles = roles
        self._dtypes = _plain_dtypes(shards.schema)
        self._has_label = bool(labels)
        self._has_tags = are_tags(labels, roles.classes)
        has_names = bool(roles.classes or names_among(labels))
        if (self._has_tags or has_names) and labels and not self.classes:
            raise self._needs_classes(labels[0])

        self._learn_fields(masks, box_format, shards.name(0))
        if objects and labels:  # then the classes are the label's
            self._box_classes = objects.classes
        if objects and objects.has_text_categories and not self._box_classes:
            raise self._needs_classes(objects.categories(records[0].values[objects.name]))

    def _read_values(self, name: str, indices: NDArray[np.int64]) -> Any:
        values = [record.values[name] for record in self._records_at(indices)]
        return np.array(values, self._dtypes[name]) if name in self._dtypes and None not in values else values

    def _path_beside(self, index: int, path: str) -> str:
        shard = path_for(self.shards.paths[self.records[index].shard], self.shards.storage_options)
        return posixpath.join(posixpath.dirname(shard), path)

    def _labels_at(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        labels = [record.values[self._roles.label or ""] for record in self._records_at(indices)]
        if None in labels:
            raise BadSample(labels.index(None), f"it has no {self._roles.label}")
        try:
            return self._numbered(labels)
        except ValueError:
            for row, label in enumerate(labels):
                try:
                    self._numbered([label])
                except ValueError as error:
                    raise BadSample(row, str(error)) from None
            raise

    def _numbered(self, labels: list[Any]) -> NDArray[Any]:
        if self._has_tags:
            return multi_hot(labels, self._roles.classes, self.classes, len(self.classes))
        return class_numbers(labels, self._roles.classes, self.classes)


def _plain_dtypes(schema: Any) -> dict[str, np.dtype[Any]]:
    """The types of the columns that Arrow gives as arrays."""
    arrow = import_arrow()
    plain = [field for field in schema if arrow.types.is_primitive(field.type)]
    return {field.name: arrow.chunked_array([], field.type).to_numpy().dtype for field in plain}
