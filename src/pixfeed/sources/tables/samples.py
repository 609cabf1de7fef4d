"""Read a table's rows, each with the path of its image, and choose those of a split."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pixfeed.sources.file_access import is_folder
from pixfeed.sources.split_names import in_split, split_of
from pixfeed.sources.tables.cells import Cells, Columns
from pixfeed.sources.tables.images import (
    ImageFinder,
    UrlFinder,
    finder_by_file_name,
    finder_by_path,
    folders_of_split,
    likely_folders,
)
from pixfeed.sources.tables.layout import Layout, find_layout, read_columns
from pixfeed.sources.tables.rows import KNOWN_HEADER, Row, read_spaced_rows
from pixfeed.sources.tables.splits import find_split_column, split_name, splits_of_paths
from pixfeed.storage.urls import shown


@dataclass(frozen=True)
class Samples:
    """The rows of a table that were asked for."""

    paths: list[str]  # of each one's image
    columns: Columns  # without that of the images
    all_columns: Columns  # with the rows of the other splits too
    split_column: int | None
    image_folder: Path  # from which the table's paths start


def locate_layout(rows: list[Row], table: Path | None, images: Path | None, image: str | None) -> Layout:
    """The layout, with the first of the likely folders in which a row's image is found. A DataFrame is no `table`."""
    if not rows:
        raise ValueError("it is empty")
    may_be_spaced = rows[0][0] != KNOWN_HEADER and 2 * sum(len(cells) == 1 for _, cells in rows) > len(rows)
    spaced_rows = None
    searched = []
    for finder in _finders(table, images, image):
        if layout := find_layout(rows, finder, image):
            return layout
        if table and may_be_spaced:
            spaced_rows = spaced_rows or read_spaced_rows(table)
            if spaced_rows and (layout := find_layout(spaced_rows, finder, image)):
                return layout
        searched.append(str(finder.folder))
    folders = ", ".join(dict.fromkeys(searched))
    remedy = "give their folder with images=, or name a column of web addresses with image="
    raise ValueError(f"none of its rows names an image in {folders}; {remedy}")


def read_samples(
    all_rows: list[Row], table: Path | None, images: Path | None, image: str | None, split: str | None
) -> Samples:
    """The rows of a split. The last three arguments are `Table`'s."""
    layout = locate_layout(all_rows, table, images, image)
    home = images or (table.parent if table else None)  # it may have a folder of images for each split
    names, columns = read_columns(layout)
    found = find_split_column(columns)
    if found:
        split_column, splits = found
        rows = _rows_in_split(splits, split)
        finders = _finders_of_splits(names.take(rows), [splits[row] for row in rows], layout.finder, home)
        paths = _find_paths(names.take(rows), finders)
        return Samples(paths, _take(columns, rows), columns, split_column, layout.finder.folder)

    paths = _find_paths(names, [layout.finder] * len(names.texts))
    folders = splits_of_paths(paths, table.parent) if table and not split_of(table.name) else None
    if folders:
        rows = _rows_in_split(folders, split)
        return Samples([paths[row] for row in rows], _take(columns, rows), columns, None, layout.finder.folder)
    in_split([split_name(table) if table else ""], split, "it")
    return Samples(paths, columns, columns, None, layout.finder.folder)


def _finders(table: Path | None, images: Path | None, image: str | None) -> Iterator[ImageFinder]:
    if images:
        yield finder_by_path(images)
        yield finder_by_file_name(images, None)
        return
    home = table.parent if table else Path(os.getcwd())
    if table and is_folder(home):  # a web server need not list it
        yield from map(finder_by_path, likely_folders(table))
        yield finder_by_file_name(table.parent, split_of(table.name))
    else:
        yield ImageFinder(home, [])
    yield UrlFinder(home, is_column_named=image is not None)


def _rows_in_split(splits: list[str], split: str | None) -> list[int]:
    chosen = set(in_split(dict.fromkeys(splits), split, "it"))
    return [row for row, name in enumerate(splits) if name in chosen]


def _take(columns: Columns, rows: list[int]) -> Columns:
    return {position: cells.take(rows) for position, cells in columns.items()}


def _finders_of_splits(names: Cells, splits: list[str], usual: ImageFinder, home: Path | None) -> list[ImageFinder]:
    """A finder for each row. A split's own folder goes first, since the same names may be used in each."""
    finder_of = {}
    for split in set(splits):
        first_name = names.texts[splits.index(split)]
        folders = folders_of_split(home, split_of(split)) if home else ()
        own = (usual if folder == usual.folder else finder_by_path(folder) for folder in folders)
        finder_of[split] = next((finder for finder in own if finder.find(first_name)), usual)
    return [finder_of[split] for split in splits]


def _find_paths(names: Cells, finders: list[ImageFinder]) -> list[str]:
    paths = []
    for line, name, finder in zip(names.lines, names.texts, finders, strict=True):
        path = finder.find(name)
        if not path:
            raise ValueError(f"line {line} names the image {shown(name)!r}, which is not there, or not just once")
        paths.append(path)
    return paths
