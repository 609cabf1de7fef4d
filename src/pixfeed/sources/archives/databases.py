"""Find LMDB databases and read their values in place, without writing anything.

An LMDB database maps keys to values, both bytes, and keeps them in key order in one file, which is read through a
memory map. That file is `data.mdb` in the database's folder, or stands alone. By custom the name says what it holds:

    bedroom_train_lmdb/data.mdb     the category "bedroom" of the split "train"
"""

import re
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import extra, printable
from pixfeed.sources.archives.patterns import matching_files
from pixfeed.sources.file_access import is_file
from pixfeed.sources.folders.scanning import glob
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.split_names import in_split, split_of
from pixfeed.sources.watching import MappedFile
from pixfeed.support.fork_safety import fork_safe_lock

DATABASE_SUFFIXES = (".mdb", ".lmdb")

_DATA_FILE = "data.mdb"
_LOCK_FILE = "lock.mdb"
_ENDING = re.compile(r"[_.-]l?m?db$")
_SEPARATOR = re.compile(r"([_. -])")

# The library lets a process open a database only once, so sources share its "environments", by device and inode.
_environments: "weakref.WeakValueDictionary[tuple[int, int], Any]" = weakref.WeakValueDictionary()
_environments_lock = fork_safe_lock()


class Database:
    """One open database, whose records are numbered in key order."""

    def __init__(self, file: Path) -> None:
        self._environment = _shared_environment(file)
        self.file = file.absolute()
        self.mapped_file = MappedFile(self.file)
        self.category = category_of(self.file) or _name_of(self.file)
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
    if is_file(path):
        return [path] if path.suffix.lower() in DATABASE_SUFFIXES else []
    if is_file(path / _DATA_FILE):
        return [path / _DATA_FILE]
    return glob(path, f"*/{_DATA_FILE}")


def databases_under(path: Path) -> list[Path]:
    """As `find_databases`; but a folder that has none there may have them at any depth, or as files of their own."""
    if found := find_databases(path):
        return found
    files = map(Path, matching_files(str(path), DATABASE_SUFFIXES) if path.is_dir() else [])
    return [file for file in files if file.is_file() and file.name != _LOCK_FILE]


def databases_of_split(files: list[Path], split: str | None, location: Path) -> list[Path]:
    """Those of the data files at `location` whose names say `split`. Without one, all must be of the same."""
    return in_split(files, split, location, lambda file: _name_for_split(file, location))


def _name_for_split(file: Path, location: Path) -> str:
    """The part of a database's path that says its split. Its category is no part: that may be "train_station"."""
    folders = file.relative_to(location).parent.parts if file != location else ()
    _, split_word = _category_and_split(file)
    if file.name == _DATA_FILE:
        folders = folders[:-1]
    return "/".join([*folders, split_word or _name_of(file)])


def first_value(file: Path) -> memoryview:
    """A copy of a database's first value, or no bytes if it is empty."""
    with _shared_environment(file).begin() as transaction:
        values = transaction.cursor().iternext(keys=False)
        return memoryview(next(values, b""))


def category_of(file: Path) -> str:
    """What a database's name says that it holds. It is empty for one that is named only for its split."""
    category, _ = _category_and_split(file)
    return category


def _name_of(file: Path) -> str:
    name = file.absolute().parent.name if file.name == _DATA_FILE else file.stem
    return _ENDING.sub("", name) if split_of(name) else name.removesuffix("_lmdb")


def _category_and_split(file: Path) -> tuple[str, str]:
    """A database's name without the last of its parts that names a split, and that part."""
    parts = _SEPARATOR.split(_name_of(file))
    places = [place for place, part in enumerate(parts) if split_of(part)]
    if not places:
        return "".join(parts), ""
    place = places[-1]
    others = parts[: place - 1] + parts[place + 1 :] if place else parts[2:]
    return "".join(others), parts[place]


def training_categories(files: list[Path], location: Path) -> list[str]:
    """The categories of those of the data files at `location` that are for training."""
    training = [file for file in files if split_of(_name_for_split(file, location)) == "train"]
    return list(dict.fromkeys(filter(None, map(category_of, training))))


def _shared_environment(file: Path) -> Any:
    """The library's handle on a database. It is closed when the last source that uses it is gone."""
    lmdb = extra("lmdb", "lmdb", "reading LMDB")
    if is_remote(file):
        remedy = "Download it, or pack it and upload the pack"
        raise ValueError(f"{printable(file)} is remote, and LMDB reads only local files. {remedy}")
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
