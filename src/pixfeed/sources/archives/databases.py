"""Find LMDB databases and read their values in place, without writing anything."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample, NoSuchSplit, extra, printable
from pixfeed.sources.archives.patterns import Places
from pixfeed.sources.base import Source
from pixfeed.sources.watching import MappedFile
from pixfeed.support.columns import parted, starts_of

Parsed = TypeVar("Parsed")

_environments: "weakref.WeakValueDictionary[tuple[int, ...], Any]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


def find_databases(path: Path) -> list[Path]:
    """The data files of the database at `path`, or else of those in its folders."""
    if path.is_file():
        return [path] if path.suffix.lower() in (".mdb", ".lmdb") else []
    return [path / "data.mdb"] if (path / "data.mdb").is_file() else sorted(path.glob("[!.]*/data.mdb"))


def _environment(file: Path) -> Any:
    """The library lets a process open a database only once, so sources share it."""
    lmdb = extra("lmdb", "lmdb", "reading LMDB")
    status = file.stat()
    with _opening:
        environment = _environments.get(key := (status.st_dev, status.st_ino))
        if environment is None:
            try:
                environment = lmdb.open(str(file), subdir=False, readonly=True, lock=False, readahead=False)
            except lmdb.Error as error:
                raise ValueError(printable(f"{file} cannot be opened as an LMDB database: {error}")) from error
            # Reading past the end of a mapped file would kill the process.
            if (environment.info()["last_pgno"] + 1) * environment.stat()["psize"] > status.st_size:
                raise ValueError(f"{printable(file)} is truncated: it is shorter than its own header says")
            _environments[key] = environment
    return environment


def first_value(file: Path) -> memoryview:
    with _environment(file).begin() as transaction:
        return memoryview(next(transaction.cursor().iternext(keys=False), b""))


def _category_and_split(file: Path) -> tuple[str, str | None]:
    name = file.absolute().parent.name if file.name == "data.mdb" else file.stem
    *category, last = name.removesuffix("_lmdb").split("_")
    return (
        ("_".join(category) or last, last) if last in ("train", "val", "test") else ("_".join([*category, last]), None)
    )


def _of_split(files: list[Path], split: str | None, place: object) -> list[Path]:
    splits = [_category_and_split(file)[1] for file in files]
    if split not in splits if split else len(set(splits)) > 1:
        found = ", ".join(sorted({repr(name) for name in splits}))
        raise NoSuchSplit(f"{printable(place)} has databases of the splits {found}; name one of them with split=")
    return [file for file, own in zip(files, splits, strict=True) if split in (None, own)]


class _Database:
    def __init__(self, file: Path) -> None:
        self.file, self._environment = file.absolute(), _environment(file)
        self.mapped = MappedFile(self.file)
        self.category = _category_and_split(self.file)[0]
        keys, ends = bytearray(), [0]
        with self._environment.begin() as transaction:
            for key in transaction.cursor().iternext(values=False):
                keys += key
                ends.append(len(keys))
        self.keys, self._ends = bytes(keys), np.array(ends)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def key(self, number: int) -> bytes:
        return self.keys[self._ends[number] : self._ends[number + 1]]

    def values(self, numbers: list[int]) -> list[memoryview]:
        """Views of the mapped file. Nothing writes to it, so they are good for as long as this object is."""
        if not self._environment:
            self._environment = _environment(self.file)
            self.mapped = MappedFile(self.file)
        with self._environment.begin(buffers=True) as transaction:
            return [transaction.get(self.key(number), memoryview(b"")) for number in numbers]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_environment": None}


class Records(Source):
    """The values of one or more databases, in key order."""

    is_mapped = True

    def __init__(self, path: Places, split: str | None = None) -> None:
        files = []
        for place in [path] if isinstance(path, str | os.PathLike) else path:
            if not (found := find_databases(Path(place).expanduser())):
                raise FileNotFoundError(f"no LMDB database at {printable(place)}: expected a folder with a data.mdb")
            files += _of_split(found, split, place)
        self._databases = [_Database(file) for file in files]
        counts = [len(database) for database in self._databases]
        if not counts or not all(counts):
            raise ValueError(f"{printable(files[counts.index(0)]) if counts else 'the list of databases'} is empty")
        self._starts = starts_of(counts)
        super().__init__(sum(counts), {})

    def _values(self, indices: NDArray[np.int64]) -> list[memoryview]:
        values = [memoryview(b"")] * len(indices)
        for owner, rows, numbers in parted(self._starts, indices):
            self._databases[owner].mapped.check(int(rows[0]))
            for row, value in zip(rows.tolist(), self._databases[owner].values(numbers.tolist()), strict=True):
                values[row] = value
        return values

    def _parsed(self, parse: Callable[[memoryview], Parsed], indices: NDArray[np.int64]) -> list[Parsed]:
        records = []
        for row, value in enumerate(self._values(indices)):
            try:
                records.append(parse(value))
            except ValueError as error:
                raise BadSample(row, str(error)) from None
        return records

    def name(self, index: int) -> str:
        owner = int(self._starts.searchsorted(index, "right")) - 1
        database = self._databases[owner]
        return f"{database.file}, key {database.key(index - self._starts[owner])!r}"

    def listing(self) -> Iterator[bytes]:
        yield from (database.keys for database in self._databases)
        yield from super().listing()
