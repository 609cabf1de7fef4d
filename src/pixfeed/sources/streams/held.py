"""The samples of a stream that are in memory, as a source. All that reads sources can read a stream through it."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample, SampleError, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.base import Source
from pixfeed.sources.streams.records import Record
from pixfeed.sources.streams.shards import Shards
from pixfeed.support.columns import Column


class Held(Source):
    """Some records of a stream, as a source.

    It is made with the stream's first samples, which show what fields and pixels all of them have.

    A subclass also inherits the class that makes fields of its format, and adds only the labels, which a source with
    random access reads all at once.
    """

    must_fetch_labels = True
    _has_label: bool

    def __init__(self, shards: Shards, records: Sequence[Record], classes: list[str]) -> None:
        super().__init__(len(records), {}, classes)
        self.shards = shards
        self.records: Mapping[int, Record] = dict(enumerate(records))

    def holding(self, records: Mapping[int, Record]) -> Self:
        """A source of other samples of the same stream, by their indices. The mapping may change while it is in use."""
        other = copy.copy(self)
        other.records = records
        return other

    def decoded(self, record: Record) -> dict[str, Any]:
        """One sample of the stream, as `source[i]` gives it. Raises SampleError."""
        from pixfeed.decoders.deciding import decided  # not at the top: it loads Numba

        one = self.holding({0: record})
        one.decoding = decided(self, self.decoding)
        try:
            return one[0]
        except SampleError as error:
            raise SampleError(error.name, self.shards.index_of(record), error.cause) from error.__cause__

    def _records_at(self, indices: NDArray[np.int64]) -> list[Record]:
        """These samples' records. Raises BadSample for one that has a problem."""
        records = [self.records[index] for index in indices.tolist()]
        for row, record in enumerate(records):
            if record.problem:
                raise BadSample(row, record.problem)
        return records

    @abstractmethod
    def _labels_at(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        """These samples' labels. Raises BadSample."""

    def _needs_classes(self, label: object) -> ValueError:
        problem = f"the labels in {self.shards.name(0)} are such as {label!r:.80}"
        return ValueError(printable(f"{problem}, and a stream cannot list them ahead. Give their names as classes="))

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("label", *super().field_names) if self._has_label else super().field_names

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if not (self._has_label and "label" in names):
            return super().fields(names, indices, images)
        others = [name for name in names if name != "label"]
        return {"label": self._labels_at(indices), **super().fields(others, indices, images)}

    def name(self, index: int) -> str:
        record = self.records[index]
        shard = self.shards.name(record.shard)
        return f"{shard}, {record.name}" if record.name else shard

    def listing(self) -> Iterator[bytes]:
        file_names = [path.partition("?")[0].rpartition("/")[2] for path in self.shards.paths]
        yield ascii((file_names, [record.name for record in self.records.values()])).encode()

    def __repr__(self) -> str:
        facts = [f"{len(self.shards):,} shards", f"{len(self.classes):,} classes"]
        return printable(f"Stream({', '.join(facts)}, fields: {' '.join(('image', *self.field_names))})")
