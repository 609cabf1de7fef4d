"""Sources whose samples are the records of LMDB databases.

A record's value is an image file, as in LSUN, or one of Caffe's Datum messages. `databases` and `datum` describe the
formats.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import InBytes, Stored
from pixfeed.errors import BadSample, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.databases import (
    Database,
    category_of,
    databases_of_split,
    databases_under,
    training_categories,
)
from pixfeed.sources.archives.datum import Datum, is_datum, parse_datum
from pixfeed.sources.archives.patterns import Paths, each_path
from pixfeed.sources.archives.shard_splits import training_first
from pixfeed.sources.base import Source
from pixfeed.sources.remote.opening import expanded
from pixfeed.support.columns import Column, group_by_part, part_numbers, starts_of

Parsed = TypeVar("Parsed")

_RECORDS_INSPECTED = 5  # to tell Datums from image files


class LmdbRecords(Source):
    """A sample for each record of one or more databases, in key order. A subclass says what the records hold."""

    is_mapped = True

    def __init__(self, path: Paths, split: str | None = None) -> None:
        files = []
        self._found: dict[Path, list[Path]] = {}  # the databases of all splits, by the path that was given
        for given in each_path(path):
            location = Path(expanded(given))
            found = databases_under(location)
            self._found[location] = found
            if not found:
                raise FileNotFoundError(f"no LMDB database at {printable(location)}: expected a folder with a data.mdb")
            files += databases_of_split(found, split, location)
        if not files:
            raise ValueError("the list of databases is empty")
        self._databases = [Database(file) for file in files]
        counts = [len(database) for database in self._databases]
        if 0 in counts:
            raise ValueError(f"{printable(files[counts.index(0)])} is empty")
        self._database_starts = starts_of(counts)
        super().__init__(sum(counts), {})

    def _read_records(self, indices: NDArray[np.int64]) -> list[memoryview]:
        """These samples' values, as views of the databases' files. Raises BadSample if a file was rewritten."""
        records = [memoryview(b"")] * len(indices)
        for number, rows, record_numbers in group_by_part(self._database_starts, indices):
            database = self._databases[number]
            database.mapped_file.check(int(rows[0]))
            for row, record in zip(rows.tolist(), database.values(record_numbers.tolist()), strict=True):
                records[row] = record
        return records

    def _parse_records(self, parse: Callable[[memoryview], Parsed], indices: NDArray[np.int64]) -> list[Parsed]:
        """What `parse` makes of each of these samples' values. A ValueError of its becomes a BadSample."""
        parsed = []
        for row, record in enumerate(self._read_records(indices)):
            try:
                parsed.append(parse(record))
            except ValueError as error:
                raise BadSample(row, str(error)) from None
        return parsed

    def name(self, index: int) -> str:
        number = int(part_numbers(self._database_starts, index))
        database = self._databases[number]
        key = database.key(index - self._database_starts[number])
        return f"{database.file}, key {key!r}"

    def listing(self) -> Iterator[bytes]:
        for database in self._databases:
            yield database.joined_keys
        yield from super().listing()


class Lmdb(LmdbRecords):
    """The images in LMDB databases, in key order. It needs the `lmdb` extra.

    Where the values are image files, each database is a class, as in LSUN: `bedroom_train_lmdb` is the class "bedroom"
    of the split "train". Caffe's Datum records carry their own labels, and hold raw planes, floats or an image file.
    Three planes are BGR and are delivered as RGB; any other number is delivered as it is.

    Nothing is written, not even a lock file, so a database must not change while it is open.

    Args:
        path: a database, a list of them, or a folder of them.
        split: which databases to take, by their names, where a folder has several splits; "all" joins them.

    >>> pf.Lmdb("lsun", split="train").classes  # doctest: +SKIP
    ['bedroom', 'tower']
    """

    def __init__(self, path: Paths, split: str | None = None) -> None:
        super().__init__(path, split)
        # By the majority of a few, so that one damaged record does not decide.
        first_records = self._read_records(np.arange(min(len(self), _RECORDS_INSPECTED)))
        self.holds_datums = sum(map(is_datum, first_records)) > len(first_records) / 2
        if not self.holds_datums:
            categories = [database.category for database in self._databases]
            self.classes = self._classes_of_all_splits(list(dict.fromkeys(categories)))
            database_labels = [self.classes.index(category) for category in categories]
            self._columns["label"] = np.repeat(database_labels, np.diff(self._database_starts))

    def _classes_of_all_splits(self, own: list[str]) -> list[str]:
        """The classes of a folder's databases, so that a split that lacks one numbers the rest as the others do."""
        if len(self._found) > 1 or not all(category_of(database.file) for database in self._databases):
            return own
        [(location, files)] = self._found.items()
        training = training_categories(files, location)
        if own == training or len(files) == len(self._databases):
            return own
        return training_first(training, [list(dict.fromkeys(filter(None, map(category_of, files))))])

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("label",)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        if not self.holds_datums:
            return InBytes(self._read_records(indices))
        datums = self._parse_records(parse_datum, indices)
        return located([_image_of(datum) for datum in datums])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if self.holds_datums and names:
            labels = self._parse_records(lambda record: parse_datum(record).label, indices)
            return {"label": np.array(labels, np.int64)}
        return super().fields(names, indices, images)


def _image_of(datum: Datum) -> NDArray[np.generic] | memoryview:
    """A Datum's image file, or an (H, W, C) view of its planes."""
    if datum.planes is None:
        return datum.data
    is_bgr = len(datum.planes) == 3
    planes = datum.planes[::-1] if is_bgr else datum.planes
    return planes.transpose(1, 2, 0)
