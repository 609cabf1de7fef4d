"""Find LMDB databases and read their values in place, without writing anything.

An LMDB database maps keys to values, both bytes, and keeps them in key order in one file, which is read through a
memory map. That file is `data.mdb` in the database's folder, or stands alone. By custom the name says what it holds:

    bedroom_train_lmdb/data.mdb     the category "bedroom" of the split "train"
"""

import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import NoSuchSplit, extra, printable
from pixfeed.sources.watching import MappedFile

_DATA_FILE = "data.mdb"
_SPLIT_NAMES = ("train", "val", "test")

# The library lets a process open a database only once, so sources share its "environments", by device and inode.
_environments: "weakref.WeakValueDictionary[tuple[int, int], Any]" = weakref.WeakValueDictionary()
_environments_lock = threading.Lock()


class Database:
    """One open database, whose records are numbered in key order."""

    def __init__(self, file: Path) -> None:
        self._environment = _shared_environment(file)
        self.file = file.absolute()
        self.mapped_file = MappedFile(self.file)
        self.category, _ = _category_and_split(self.file)
        # LMDB finds a record only by its key. They are kept in one block, since there may be millions.
        keys = bytearray()
        key_starts = [0]
        with self._environment.begin() as transaction:
            for key in transaction.cursor().iternext(values=False):
                keys += key
                key_starts.append(len(keys))
        self.joined_keys = bytes(keys)
        self._key_starts = np.array(key_starts)

    def __len__(self) -> int:
        return len(self._key_starts) - 1

    def key(self, number: int) -> bytes:
        return self.joined_keys[self._key_starts[number] : self._key_starts[number + 1]]

    def values(self, numbers: list[int]) -> list[memoryview]:
        """These records' values, as views of the mapped file. Nothing writes to it, so they last as long as this."""
        if not self._environment:  # it was pickled
            self._environment = _shared_environment(self.file)
            self.mapped_file = MappedFile(self.file)
        with self._environment.begin(buffers=True) as transaction:
            return [transaction.get(self.key(number), memoryview(b"")) for number in numbers]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_environment": None}


def find_databases(path: Path) -> list[Path]:
    """The data file of the database at `path`, or else those of the databases in its folders."""
    if path.is_file():
        return [path] if path.suffix.lower() in (".mdb", ".lmdb") else []
    if (path / _DATA_FILE).is_file():
        return [path / _DATA_FILE]
    return sorted(path.glob(f"[!.]*/{_DATA_FILE}"))


def databases_of_split(files: list[Path], split: str | None, folder: object) -> list[Path]:
    """Those of the data files whose names say `split`. Without one, all must be of the same. `folder` is for errors."""
    file_splits = [_category_and_split(file)[1] for file in files]
    is_clear = split in file_splits if split else len(set(file_splits)) == 1
    if not is_clear:
        found = ", ".join(sorted({repr(name) for name in file_splits}))
        raise NoSuchSplit(f"{printable(folder)} has databases of the splits {found}; name one of them with split=")
    return [file for file, file_split in zip(files, file_splits, strict=True) if split in (None, file_split)]


def first_value(file: Path) -> memoryview:
    """A copy of a database's first value, or no bytes if it is empty."""
    with _shared_environment(file).begin() as transaction:
        values = transaction.cursor().iternext(keys=False)
        return memoryview(next(values, b""))


def _category_and_split(file: Path) -> tuple[str, str | None]:
    """What a database's name says that it holds. One that is named only for its split has that as its category too."""
    name = file.absolute().parent.name if file.name == _DATA_FILE else file.stem
    name = name.removesuffix("_lmdb")
    category, _, last_word = name.rpartition("_")
    if last_word in _SPLIT_NAMES:
        return category or last_word, last_word
    return name, None


def _shared_environment(file: Path) -> Any:
    """The library's handle on a database. It is closed when the last source that uses it is gone."""
    lmdb = extra("lmdb", "lmdb", "reading LMDB")
    status = file.stat()
    identity = (status.st_dev, status.st_ino)
    with _environments_lock:
        environment = _environments.get(identity)
        if environment is not None:
            return environment
        try:
            environment = lmdb.open(str(file), subdir=False, readonly=True, lock=False, readahead=False)
        except lmdb.Error as error:
            raise ValueError(printable(f"{file} cannot be opened as an LMDB database: {error}")) from error
        page_count = environment.info()["last_pgno"] + 1
        page_size = environment.stat()["psize"]
        if page_count * page_size > status.st_size:  # reading past the end of a mapped file would kill the process
            raise ValueError(f"{printable(file)} is truncated: it is shorter than its own header says")
        _environments[identity] = environment
        return environment
