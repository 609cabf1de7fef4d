"""The digests that a source may have in a loader's state of version 1.

A digest covers the samples' names and their labels. Version 1 numbered each split's classes alone, took any column of
a table for classes, and took any folder for a class. So the same samples may have other labels today, and their state
is recognised by working out the labels that they had then.
"""

import copy
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pixfeed.sources.archives.lmdb import Lmdb
from pixfeed.sources.archives.member_folders import top_folders
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.tar import Tar
from pixfeed.sources.base import Concat, Source, Subset
from pixfeed.sources.folders.evidence import MOST_PARTS
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.scanning import scan_folder
from pixfeed.sources.tables.table import Table

# Gives the labels that a source had by one way of reading it, or None if that way does not apply to it.
Reading: TypeAlias = Callable[[Source], Any]

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MOST_COLUMNS = 64


def released_digests(source: Source) -> Iterator[str]:
    """A digest for each way in which version 1 may have labelled these samples."""
    readings: list[Reading] = [_numbered_alone, _unlabelled, _by_top_folders]
    readings += [partial(_in_one_class, number) for number in range(MOST_PARTS)]
    for reading in readings:
        yield _relabelled(source, reading).digest()

    tables = {part: part._written_columns() for part in _parts(source) if isinstance(part, Table)}
    for position in range(min(max(map(len, tables.values()), default=0), _MOST_COLUMNS)):
        yield _relabelled(source, partial(_by_column, tables, position)).digest()


def _parts(source: Source) -> Iterator[Source]:
    """The plain sources that subsets and sums are made of."""
    if isinstance(source, Subset):
        yield from _parts(source.source)
    elif isinstance(source, Concat):
        for part in source.sources:
            yield from _parts(part)
    else:
        yield source


def _relabelled(source: Source, reading: Reading) -> Source:
    """A copy with other labels, which serves only to be listed."""
    if isinstance(source, Subset):
        subset = copy.copy(source)
        subset.source = _relabelled(source.source, reading)
        return subset
    if isinstance(source, Concat):
        concat = copy.copy(source)
        concat.sources = [_relabelled(part, reading) for part in source.sources]
        return concat

    labels = reading(source) if isinstance(source, Files | Tar | Parquet | Lmdb) else None
    if labels is None:
        return source
    relabelled = copy.copy(source)
    relabelled._columns = {"label": np.asarray(labels)} if len(labels) else {}
    return relabelled


def _numbered_alone(source: Source) -> Any:
    """Class numbers that take no account of the other splits."""
    labels = source.labels() if source.classes and "label" in source._columns else None
    if labels is None or labels.ndim != 1 or not np.isin(labels, range(len(source.classes))).all():
        return None
    names = [source.classes[label] for label in labels.astype(np.int64).tolist()]
    if isinstance(source, ImageFolder):
        return _numbers(names, scan_folder(source.root).folders)
    if isinstance(source, Lmdb):
        return _numbers(names, names)
    return _numbers(names, sorted(set(names))) if isinstance(source, Table | Tar | Parquet) else None


def _unlabelled(source: Source) -> Any:
    return ()


def _by_top_folders(source: Source) -> Any:
    """The outermost folders that tell the images apart were classes, even if they were splits."""
    if not isinstance(source, Files | Tar):
        return None
    folders = top_folders([source.name(index).rpartition(", member ")[2] for index in range(len(source))])
    return _numbers(folders, sorted(set(folders)))


def _in_one_class(number: int, source: Source) -> Any:
    """A folder that holds all the images, such as `images`, was their class, among the folders beside it."""
    return np.full(len(source), number) if isinstance(source, Files) else None


def _by_column(tables: dict[Table, list[list[str]]], position: int, source: Source) -> Any:
    """Whole cells were numbers if all of them looked so, and otherwise classes."""
    if not isinstance(source, Table) or position >= len(tables[source]):
        return None
    cells = [unicodedata.normalize("NFKC", cell) for cell in tables[source][position]]
    if all(map(_NUMBER.fullmatch, cells)):
        values = np.array([float(cell.replace(",", ".")) for cell in cells])
        return values if (values == values.round()).all() else values.astype(np.float32)
    return _numbers(cells, sorted(set(cells)))


def _numbers(names: list[str], classes: Sequence[str]) -> list[int]:
    number_of = {name: number for number, name in enumerate(dict.fromkeys(classes))}
    return [number_of.get(name, -1) for name in names]
