"""Make a source's fields from a table's rows."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.folders.file_fields import is_kind_name
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.tables.boxes import class_texts, declared_sizes, find_box_columns, read_boxes
from pixfeed.sources.tables.cells import Cells
from pixfeed.sources.tables.columns import (
    LabelChoice,
    field_name,
    field_values,
    find_column,
    find_label_columns,
    is_text_name,
    named_column,
    usual_label_columns,
)
from pixfeed.sources.tables.labels import Labels, parse_class_numbers, parse_label_columns, parse_labels
from pixfeed.sources.tables.masks import find_run_column, find_run_order, has_runs
from pixfeed.sources.tables.numbers import is_number
from pixfeed.sources.tables.pictures import find_mask_column, mask_paths, picture_paths
from pixfeed.sources.tables.samples import Samples
from pixfeed.sources.tables.splits import texts_in_splits
from pixfeed.storage.urls import shown
from pixfeed.support.columns import Column, Ragged, starts_of

_LAST_MASK_CLASS = 254  # 255 marks padding


class Choices(NamedTuple):
    """The user's options, as `Table` describes them."""

    label: LabelChoice
    classes: list[str] | None
    separator: str | None
    keep: list[str]
    box_format: str | None
    run_order: str | None


class TableFields:
    """The samples' paths, columns and classes. A sample is a row, or an image's rows of boxes, masks or tags."""

    def __init__(self, samples: Samples, table: Path | None, choices: Choices) -> None:
        self.paths = samples.paths
        self.columns: dict[str, Column] = {}
        self.classes: list[str] = []
        self.mask_paths: list[str] = []
        self.picture_paths: dict[str, list[str]] = {}  # of the kept columns that name other pictures
        self.boxes_are_shares = False
        self.declared_sizes: NDArray[np.float64] | None = None
        self.run_order = choices.run_order
        self._samples = samples
        self._table = table
        self._choices = choices
        self._owners = np.arange(len(self.paths))  # each row's sample
        self._first_rows = self._owners  # each sample's
        self._home = table.parent if table else samples.image_folder
        self._is_metadata = table is not None and table.stem.lower() == "metadata"

        kept = {name: named_column(samples.columns, name, "keep") for name in choices.keep}
        self._unused = {
            position: cells
            for position, cells in samples.all_columns.items()
            if position != samples.split_column and position not in kept.values()
        }
        self._add_annotations()
        if self.mask_paths:
            self._take_one_mask_each()
        if not kept and choices.label is not False and (self._is_metadata or not (self.columns or self.mask_paths)):
            kept = {cells.name or _nameless(position): position for position, cells in self._unused.items()}
        for name, position in kept.items():
            self._add_kept(name, samples.columns[position], is_asked_for=bool(choices.keep))

    def _add_annotations(self) -> None:
        named = self._add_mask_files(self._named_label_columns())
        for position in named or ():
            self._unused.pop(position, None)
        box_columns, box_format = find_box_columns(self._unused)
        run_column = find_run_column(self._unused)
        if (not box_columns and run_column is None) or len(named or ()) > 1:
            self._add_labels(named)
            return

        self._unused = {key: cells for key, cells in self._unused.items() if key not in (*box_columns, run_column)}
        self._group_by_image()
        class_column = next(iter(self._object_class_columns() if named is None else named), None)
        if class_column is not None:
            self._unused.pop(class_column, None)
        if run_column is not None:
            self._add_masks(run_column, class_column)
        if box_columns:
            self._add_boxes(box_columns, box_format, class_column)

    def _add_mask_files(self, named: list[int] | None) -> list[int] | None:
        """Take a column of masks' paths, which the user may have `named` as the label. Returns the other labels."""
        columns = self._samples.columns
        are_paths = named and all(is_image_name(shown(text)) for text in columns[named[0]].texts)
        position = named[0] if named and are_paths else None
        if position is None and self._choices.label is not False:
            position = find_mask_column(self._unused)
        if position is None:
            return named
        self._unused.pop(position, None)
        self.mask_paths = mask_paths(columns[position], self.paths, self._samples.image_folder, self._home)
        return named and [other for other in named if other != position]

    def _named_label_columns(self) -> list[int] | None:
        """The columns that the user has named as labels, or None if the choice is left open."""
        label = self._choices.label
        if label is None or label is True:
            return None
        if label is False:
            return []
        names = [label] if isinstance(label, str | int) else list(label)
        return [named_column(self._samples.columns, name, "label") for name in names]

    def _likely_label_columns(self) -> list[int]:
        """The columns of labels, where the user has named none."""
        choices = self._choices
        candidates = self._unused
        if self.mask_paths:  # then `classes` are the masks', and only a usual name makes a label
            candidates = {position: candidates[position] for position in usual_label_columns(candidates)}
        are_described = choices.classes is not None or choices.separator is not None
        return find_label_columns(candidates, are_described, is_needed=not self._is_metadata and not choices.keep)

    def _object_class_columns(self) -> list[int]:
        """The column with the class of each box or mask. Of a name and a number, the name says more."""
        preferred = find_column(self._unused, "classname", "labelname", "class", "label", "category", "classid")
        if preferred is not None:
            return [preferred]
        other = find_column(self._unused, "name", "celltype", "type", "")
        return usual_label_columns(self._unused) or ([] if other is None else [other])

    def _group_by_image(self) -> None:
        number_of: dict[str, int] = {}
        self._owners = np.array([number_of.setdefault(path, len(number_of)) for path in self._samples.paths])
        self._first_rows = np.unique(self._owners, return_index=True)[1]
        self.paths = list(number_of)

    def _take_one_mask_each(self) -> None:
        """Where an image has several rows, they must name the same mask."""
        if "mask" in self.columns:
            raise ValueError("it has both run lengths and the paths of masks; name one of those columns in keep=")
        row = _first_change(self._owners.tolist(), self.mask_paths)
        if row is not None:
            raise ValueError(f"it gives {Path(self._samples.paths[row]).name} several masks")
        self.mask_paths = [self.mask_paths[row] for row in self._first_rows]
        self.classes = self.classes or self._choices.classes or []

    def _split_texts(self, position: int) -> list[list[str]]:
        return texts_in_splits(self._table, position, self._samples.all_columns[position])

    def _add_labels(self, named: list[int] | None) -> None:
        choices = self._choices
        positions = self._likely_label_columns() if named is None else named
        columns = [self._samples.columns[position] for position in positions]
        for position in positions:
            self._unused.pop(position, None)
        if not columns:
            return
        if len(columns) > 1 or (named and not isinstance(choices.label, str | int)):
            labels = parse_label_columns(columns, choices.classes)
        else:
            labels = parse_labels(
                columns[0], choices.classes, choices.separator, lambda: self._split_texts(positions[0])
            )
        self.classes = labels.classes
        self.columns["label"] = labels.values
        if named is None and not choices.separator and is_text_name(columns[0].name):
            self.columns[field_name(columns[0].name)] = columns[0].texts
        if choices.separator and labels.values.ndim == 2:
            self._group_by_image()
            merged = np.zeros((len(self.paths), labels.values.shape[1]), np.float32)
            np.maximum.at(merged, self._owners, labels.values)
            self.columns["label"] = merged
        elif named is None and labels.values.dtype.kind == "i":
            self._refuse_two_labels(columns[0])

    def _refuse_two_labels(self, cells: Cells) -> None:
        row = _first_change(self.paths, cells.texts)
        if row is not None:
            remedy = "give separator='|' to make them its tags, or name the column with label= to keep each row"
            raise ValueError(f"line {cells.lines[row]} gives {Path(self.paths[row]).name} a second label; {remedy}")

    def _object_classes(self, position: int, rows: list[int]) -> Labels:
        cells = self._samples.columns[position].take(rows)
        return parse_class_numbers(cells, self._choices.classes, lambda: self._split_texts(position))

    def _add_boxes(self, positions: list[int], named_format: str | None, class_column: int | None) -> None:
        choices = self._choices
        columns = self._samples.columns
        boxes = read_boxes([columns[position] for position in positions], named_format, choices.box_format)
        labels = Labels(np.zeros(len(boxes.rows), np.int64), choices.classes or [])
        if boxes.class_cells:
            splits = self._split_texts(positions[0])
            labels = parse_class_numbers(boxes.class_cells, choices.classes, lambda: list(map(class_texts, splits)))
            if class_column is not None:  # it is the image's, and not its boxes'
                self._unused[class_column] = self._samples.all_columns[class_column]
        elif class_column is not None:
            labels = self._object_classes(class_column, boxes.rows.tolist())
            if len(boxes.rows) == len(self.paths) == len(self._owners) == len(set(boxes.rows.tolist())):
                self.columns["label"] = labels.values  # with one box in each image, its class is the image's too

        owners = self._owners[boxes.rows]
        order = owners.argsort(kind="stable")
        starts = starts_of(np.bincount(owners, minlength=len(self.paths)))
        shift = len(self.classes) - len(labels.classes) if self.classes else 0  # for the masks' background
        self.columns["boxes"] = Ragged(boxes.corners[order], starts)
        self.columns["box_labels"] = Ragged(labels.values[order] + shift, starts)
        self.classes = self.classes or labels.classes
        self.boxes_are_shares = boxes.are_shares
        sizes = declared_sizes({key: cells for key, cells in columns.items() if key not in positions}, boxes)
        self.declared_sizes = None if sizes is None else sizes[self._first_rows]

    def _add_masks(self, position: int, class_column: int | None) -> None:
        """The column "mask" gets each image's runs and their values, which `Table` draws once it knows the size."""
        cells = self._samples.columns[position]
        rows = [row for row, text in enumerate(cells.texts) if has_runs(text)]
        values = [1] * len(rows) if class_column is None else self._mask_values(class_column, rows)
        objects: list[list[tuple[str, int]]] = [[] for _ in self.paths]
        for row, value in zip(rows, values, strict=True):
            objects[self._owners[row]].append((cells.texts[row], value))
        self.columns["mask"] = objects
        self.run_order = self.run_order or find_run_order(cells, self._samples.paths)

    def _mask_values(self, position: int, rows: list[int]) -> list[int]:
        """Each row's class number in the mask, where 0 is the background."""
        labels = self._object_classes(position, rows)
        values = labels.values
        self.classes = labels.classes
        are_numbered = all(map(is_number, self._samples.columns[position].take(rows).distinct()))
        if are_numbered and values.min(initial=1) == 0:
            raise ValueError("its masks have a class 0, which is the background's; number them from 1, or name them")
        if not are_numbered and labels.classes[0].lower() != "background":
            self.classes = ["background", *labels.classes]
            values = values + 1
        if values.max(initial=0) > _LAST_MASK_CLASS:
            raise ValueError(f"its masks have class numbers beyond {_LAST_MASK_CLASS}; give label=False to unite them")
        numbers: list[int] = values.tolist()
        return numbers

    def _add_kept(self, name: str, cells: Cells, is_asked_for: bool) -> None:
        """Deliver a column. Where an image has several rows, they must agree in it."""
        if len(self.paths) < len(cells.texts):
            row = _first_change(self._owners.tolist(), cells.texts)
            if row is not None and is_asked_for:
                raise ValueError(f"line {cells.lines[row]} gives its image a second {name}, so that cannot be kept")
            if row is not None:
                return
            cells = cells.take(self._first_rows.tolist())
        paths = picture_paths(cells, self.paths, self._samples.image_folder, self._home, is_asked_for)
        if paths:
            is_free = is_kind_name(name) and not (name == "mask" and self.mask_paths)
            self.picture_paths[name if is_free else field_name(name)] = paths
        else:
            self.columns[field_name(name)] = field_values(cells)


def _first_change(images: Iterable[Hashable], values: list[str]) -> int | None:
    """The first row that gives its image another value than an earlier row did, if any does."""
    value_of: dict[Hashable, str] = {}
    for row, (image, value) in enumerate(zip(images, values, strict=True)):
        if value_of.setdefault(image, value) != value:
            return row
    return None


def _nameless(position: int) -> str:
    """The field for a column with no name. Text after an image's name is its caption."""
    return "text" if position == 1 else f"column_{position}"
