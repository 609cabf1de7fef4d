"""List Parquet files: their row groups, labels and classes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pixfeed.errors import printable
from pixfeed.sources.archives.parquet_labels import flattened, names_among
from pixfeed.sources.archives.parquet_schema import ColumnRoles, find_roles, import_arrow, import_parquet
from pixfeed.sources.archives.shard_splits import other_splits
from pixfeed.sources.remote.files import RemoteFile
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import many_at_once
from pixfeed.sources.watching import ListedFile, listed_file

SUFFIXES = (".parquet",)
_FOOTER_BYTES = 1 << 16  # how much of a file's end is compared, to tell whether it has changed


@dataclass(frozen=True)
class ListedParquet:
    """One file of a data set. It is opened anew for each read, so that it can be pickled and threads can share it."""

    listed_file: ListedFile | RemoteFile
    roles: ColumnRoles
    group_sizes: list[int]  # in rows
    digest: bytes  # by which to tell later whether it is still the same table
    metadata: Any = None  # a remote file's footer, which would cost a request for each read

    @property
    def path(self) -> Path:
        return self.listed_file.path

    def read_column(self, group: int, name: str) -> Any:
        """One column of one row group, as an Arrow array. Raises FileChanged if this is no longer the same table."""
        with _opened(self.listed_file, self.metadata) as reader:
            self.listed_file.check(self._still_matches)  # after opening, so that no replacement slips by
            return reader.read_row_group(group, [name], use_threads=False).column(0)

    def _still_matches(self) -> bool:
        try:
            with import_parquet().ParquetFile(self.path) as reader:
                return _digest(self.path, _read_labels(reader, self.roles)) == self.digest
        except (import_arrow().ArrowException, OSError, IndexError):
            return False


def _opened(file: ListedFile | RemoteFile, metadata: Any = None) -> Any:
    """Arrow's reader. It reads a remote file on this thread, which has the loader's cache and can be cancelled."""
    if isinstance(file, RemoteFile):
        return import_parquet().ParquetFile(file.open(is_buffered=False), metadata=metadata, pre_buffer=False)
    return import_parquet().ParquetFile(file.path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    arrow = import_arrow()
    try:
        yield
    except (arrow.ArrowException, ValueError, OSError) as error:
        raise ValueError(printable(f"{path} cannot be read as images in Parquet: {error}")) from error


def list_files(paths: list[Path], image: str | None, label: str | None) -> tuple[list[ListedParquet], list[Any]]:
    """Some files, and their labels. There are none if every row's is null, as in a test split."""
    list_one = partial(_list_file, image=image, label=label)
    files: list[ListedParquet] = []
    labels = []
    for file, label_chunks in many_at_once(list_one, paths) if is_remote(paths[0]) else map(list_one, paths):
        with _reading(file.path):
            if files and file.roles != files[0].roles:
                raise ValueError(f"its columns or classes differ from those of {files[0].path.name}")
            file_labels = [value for chunk in label_chunks for value in chunk.to_pylist()]
            labels += file_labels
            if labels and file_labels.count(None) != (len(file_labels) if labels[0] is None else 0):
                raise ValueError(f"some rows have no {file.roles.label}")
        files.append(replace(file, roles=files[0].roles) if files else file)  # one copy of the classes serves all
    return files, labels if labels and labels[0] is not None else []


def classes_of_files(files: list[ListedParquet], labels: list[Any]) -> list[str]:
    """The names that these files give their labels, or else their objects."""
    if labels:
        return files[0].roles.classes or names_among(labels)
    return files[0].roles.classes or classes_of_boxes(files)


def classes_of_boxes(files: list[ListedParquet]) -> list[str]:
    objects = files[0].roles.objects
    if objects is None or not objects.has_text_categories:
        return objects.classes if objects else []
    names = set()
    for file in files:
        with _reading(file.path):
            for group in range(len(file.group_sizes)):
                cells = file.read_column(group, objects.name).to_pylist()
                names.update(names_among([objects.categories(cell) for cell in cells]))
    return sorted(names)


def classes_in(image: str | None, label: str | None, paths: list[Path]) -> list[str]:
    """The classes of another split's files. The first one's metadata is enough, if it has them."""
    with _reading(paths[0]), _opened(listed_file(paths[0])) as reader:
        if label and label not in reader.schema_arrow.names:
            return []
        declared = find_roles(reader.schema_arrow, image, label).classes
    return declared or classes_of_files(*list_files(paths, image, label))


def count_classes(paths: list[Path], labels: list[Any], image: str | None, label: str | None) -> int:
    """How many classes there are, for lists of numbers that have no names: the most that any split needs."""
    largest = max(flattened(labels), default=0)
    for other_paths in other_splits(paths, SUFFIXES).values():
        with suppress(ValueError):  # it has no such column
            _, other_labels = list_files(other_paths, image, label)
            largest = max([largest, *flattened(other_labels)])
    return int(largest) + 1


def _list_file(path: Path, image: str | None, label: str | None) -> tuple[ListedParquet, list[Any]]:
    """Read a file's layout and its labels. `image` and `label` are the user's choices of columns, if any."""
    with _reading(path), _opened(file := listed_file(path)) as reader:
        roles = find_roles(reader.schema_arrow, image, label)
        label_chunks = _read_labels(reader, roles)
        group_sizes = [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
        if isinstance(file, RemoteFile):
            return ListedParquet(file, roles, group_sizes, b"", reader.metadata), label_chunks
        return ListedParquet(file, roles, group_sizes, _digest(path, label_chunks)), label_chunks


def _read_labels(reader: Any, roles: ColumnRoles) -> list[Any]:
    """An open file's labels, as Arrow's chunks; none if it has no such column."""
    if not roles.label:
        return []
    return list(reader.read([roles.label], use_threads=False).column(0).chunks)


def _digest(path: Path, label_chunks: list[Any]) -> bytes:
    """A digest of a file's labels, and of its end, which says where its row groups are."""
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - _FOOTER_BYTES, 0))
        footer = stream.read()
    labels = ascii([chunk.to_pylist() for chunk in label_chunks]).encode()
    return hashlib.sha256(footer + labels).digest()
