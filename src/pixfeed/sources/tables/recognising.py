"""Tell whether a folder holds images with a table that describes them, as Kaggle's and Hugging Face's do."""

import csv
import os
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.base import Concat, Source
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import images_under, is_image_name
from pixfeed.sources.options import construct
from pixfeed.sources.split_names import in_split, is_in_split, split_of, words_of
from pixfeed.sources.survey import Opener, Survey
from pixfeed.sources.tables.columns import find_column, usual_label_columns
from pixfeed.sources.tables.images import folders_of_split
from pixfeed.sources.tables.layout import names_images, read_columns
from pixfeed.sources.tables.rows import Row, read_rows
from pixfeed.sources.tables.samples import locate_layout
from pixfeed.sources.tables.table import TABLE_SUFFIXES, Table

_DEEPEST = 2  # as data/train/metadata.csv is
_MOST_TABLES = 12  # more are sidecars
_RESULT_WORDS = {"submission", "predictions", "results"}
_USUAL_STEMS = ("train", "val", "test", "labels", "metadata")


def recognise_table(survey: Survey) -> Opener | None:
    """An opener, if tables name the folder's images and say more of them than their folders do."""
    candidates = [table for table in survey.files(*TABLE_SUFFIXES) if _may_describe(survey, table)]
    if len(candidates) > _MOST_TABLES:
        return None
    tables = [table for table in candidates if _describes_images(survey, table)]
    if not tables:
        texts = list(islice((file for file in survey.files(".txt") if _may_describe(survey, file)), _MOST_TABLES + 1))
        if len(texts) <= _MOST_TABLES:
            tables = [file for file in texts if _lists_images(file) and _describes_images(survey, file)]
    return partial(_open_tables, survey, tables) if tables else None


def _may_describe(survey: Survey, table: Path) -> bool:
    """Whether a table lies where a whole split's would, and not in a class's folder, and holds no results."""
    folders = table.relative_to(survey.root).parts[:-1]
    is_placed = all(split_of(name) or name.lower() in ("data", "images", "annotations", "labels") for name in folders)
    return is_placed and len(folders) <= _DEEPEST and _RESULT_WORDS.isdisjoint(words_of(table.stem))


def _describes_images(survey: Survey, table: Path) -> bool:
    """Whether a table's first rows name images. Beside folders of classes, it must also cut across those."""
    rows = _first_rows(table)
    try:
        layout = locate_layout(rows, table, None, None)
        names, columns = read_columns(layout)
    except (ValueError, OSError, csv.Error):
        # Its fault is worth reporting if it is plainly meant to be the images' table.
        mentions_images = any(is_image_name(cell) for _, cells in rows for cell in cells)
        return mentions_images and table.stem.lower() in _USUAL_STEMS and not survey.may_be_classes()
    has_only_ids = names.texts[0].isdecimal() and not names_images(names.name)
    if not columns or has_only_ids:
        return False
    if not survey.may_be_classes():
        return True
    is_hugging_faces = table.stem == "metadata" and names.name == "file_name"
    if is_hugging_faces and find_column(columns, "text", "caption", "objects") is not None:
        return True
    folders = [os.path.dirname(layout.finder.find(name) or "") for name in names.texts]
    labels = (columns[position].texts for position in usual_label_columns(columns))
    return any(len(set(zip(folders, texts, strict=True))) > len(set(folders)) for texts in labels)


def _lists_images(file: Path) -> bool:
    """Whether most of a text file's first lines have an image's name. A README may mention a few."""
    rows = [" ".join(cells).split() for _, cells in _first_rows(file)]
    return len(rows) > 1 and 2 * sum(any(map(is_image_name, words)) for words in rows) >= len(rows)


def _first_rows(file: Path) -> list[Row]:
    """The rows at a file's start; none if it cannot be read."""
    try:
        return read_rows(file, only_first=True)
    except (ValueError, OSError, csv.Error):
        return []


def _open_tables(survey: Survey, tables: list[Path], **options: Any) -> Source:
    split = options.get("split")
    if split and words_of(split)[1:] == ["images"]:  # the name of the split's folder, as Kaggle has it
        return _open_tables(survey, tables, **options | {"split": words_of(split)[0]})
    named = [table for table in tables if split_of(survey.relative(table))]
    if split is None:
        of_one_split = in_split(named, None, survey.root, survey.relative)
        return construct(Table, _only_table(survey, of_one_split or tables), options)
    if split == "all" and named:
        splits = dict.fromkeys(split_of(survey.relative(table)) for table in named)
        return Concat([_open_tables(survey, tables, **options | {"split": name}) for name in splits])

    own = [table for table in named if is_in_split(survey.relative(table), split)]
    others = [table for table in tables if table not in named] or named[:1]
    try:
        return construct(Table, _only_table(survey, own or others), options)
    except NoSuchSplit:
        if own:  # its path says the split, and its rows say none
            return construct(Table, _only_table(survey, own), options | {"split": None})
    for folder in folders_of_split(survey.root, split):  # a competition's test images have no table
        if paths := images_under(folder):
            return construct(Files, paths, {name: value for name, value in options.items() if name != "split"})
    listed = ", ".join(map(survey.relative, tables))
    raise NoSuchSplit(printable(f"{survey.root} has no split {split!r} in its folders, or in {listed}"))


def _only_table(survey: Survey, tables: list[Path]) -> Path:
    """The one table, or the one with a usual name, such as train.csv beside train_folds.csv."""
    usual = [table for table in tables if " ".join(words_of(table.stem)) in _USUAL_STEMS] or tables
    if len(usual) > 1:
        listed = ", ".join(map(survey.relative, tables))
        remedy = f"Open one, as in pf.Table({str(usual[0])!r})"
        raise ValueError(printable(f"{survey.root} has several tables that name its images: {listed}. {remedy}"))
    return usual[0]
