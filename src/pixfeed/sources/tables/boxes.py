"""Boxes in a table: a row for each box, or a cell with all of an image's, as Hugging Face's `objects` are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.tables.cells import Cells, Columns, is_missing
from pixfeed.sources.tables.columns import find_column, parse_json
from pixfeed.sources.tables.numbers import is_number, parse_numbers

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")

_COORDINATE_NAMES = {
    "xmin ymin xmax ymax": "xyxy",
    "x1 y1 x2 y2": "xyxy",
    "x0 y0 x1 y1": "xyxy",
    "left top right bottom": "xyxy",
    "xcenter ycenter w h": "cxcywh",
    "xcenter ycenter width height": "cxcywh",
    "cx cy w h": "cxcywh",
    "x y w h": "xywh",
    "x y width height": "xywh",
    "xmin ymin w h": "xywh",
    "xmin ymin width height": "xywh",
    "left top width height": "xywh",
}
_PREFIXES = ("", "bbox", "box")
_CELL_NAMES = ("objects", "bbox", "bboxes", "box", "boxes")
_CLASS_KEYS = ("category", "categories", "category_id", "label", "labels", "class")
_LARGEST_SHARE = 1.01  # of the image's size; rounding takes some a little beyond 1
_BOXES_THAT_SHOW_CORNERS = 8


@dataclass(frozen=True)
class Boxes:
    """A table's boxes, in the order of its rows."""

    corners: NDArray[np.float32]  # xyxy
    rows: NDArray[np.int64]  # the row that each is from
    are_shares: bool  # whether they run from 0 to 1, and not in pixels
    class_cells: Cells | None  # each box's, where the cell that holds the boxes has them too


def find_box_columns(columns: Columns) -> tuple[list[int], str | None]:
    """The positions of the columns that hold boxes, if any do, and their format, if their names tell it."""
    for names, box_format in _COORDINATE_NAMES.items():
        for prefix in _PREFIXES:
            found = [find_column(columns, prefix + name) for name in names.split()]
            if None not in found:
                return [position for position in found if position is not None], box_format
    position = find_column(columns, *_CELL_NAMES)
    if position is not None and _holds_boxes(columns[position]):
        return [position], None
    # With no header, four numbers and then a name are keras-retinanet's rows.
    are_numbers = [all(map(is_number, cells.distinct())) for cells in columns.values() if not cells.name]
    if are_numbers == [True, True, True, True, False]:
        return list(columns)[:4], "xyxy"
    return [], None


def read_boxes(columns: list[Cells], named_format: str | None, box_format: str | None) -> Boxes:
    """The boxes in the columns that `find_box_columns` gave. `box_format` is the user's, and goes first."""
    class_cells = None
    if len(columns) == 1:
        numbers, rows, class_cells = _boxes_in_cells(columns[0])
    else:
        numbers = np.stack([parse_numbers(cells) for cells in columns], axis=1)
        rows = np.flatnonzero(~np.isnan(numbers).all(axis=1))  # an empty row stands for an image with no objects
        numbers = numbers[rows]
    are_shares = bool(len(numbers) and (numbers <= _LARGEST_SHARE).all() and (numbers % 1).any())
    box_format = box_format or _plain_format(numbers, named_format, are_shares)
    if box_format == "cxcywh":
        numbers[:, :2] -= numbers[:, 2:] / 2
    if box_format != "xyxy":
        numbers[:, 2:] += numbers[:, :2]
    is_box = (numbers[:, 2:] >= numbers[:, :2]).all(axis=1)
    if not is_box.all():
        line = columns[0].lines[rows[is_box.argmin()]]
        remedy = f"if they are not {box_format}, give box_format="
        raise ValueError(f"line {line} has a box that lacks a number, or ends before it starts; {remedy}")
    return Boxes(numbers.astype(np.float32), rows, are_shares, class_cells)


def declared_sizes(columns: Columns, boxes: Boxes) -> NDArray[np.float64] | None:
    """Each row's image's height and width, if the table has them, and its boxes depend on them."""
    height = find_column(columns, "imageheight", "imgheight", "height")
    width = find_column(columns, "imagewidth", "imgwidth", "width")
    if height is None or width is None or boxes.are_shares:
        return None
    sizes = np.nan_to_num(np.stack([parse_numbers(columns[height]), parse_numbers(columns[width])], axis=1))
    extents = boxes.corners[:, 2:] - boxes.corners[:, :2]
    are_the_boxes_own = np.allclose(sizes[boxes.rows, ::-1], extents, atol=1)
    return None if are_the_boxes_own else sizes


def class_texts(texts: list[str]) -> list[str]:
    """The distinct classes in cells that hold objects."""
    return list(dict.fromkeys(name for text in texts for name in _objects(text)[1]))


def _plain_format(numbers: NDArray[np.float64], named_format: str | None, are_shares: bool) -> str:
    """The format, where the user has given none. Unless names tell, it is COCO's, if nothing speaks against that."""
    if named_format in ("xyxy", "cxcywh"):
        return named_format
    if are_shares:
        raise ValueError("its boxes run from 0 to 1, and may start at their centres or corners; give box_format=")
    could_be_corners = (numbers[:, 2:] > numbers[:, :2]).all()
    if named_format is None and could_be_corners and len(numbers) >= _BOXES_THAT_SHOW_CORNERS:
        raise ValueError("its boxes could be two corners, or a corner and a size; give box_format='xyxy' or 'xywh'")
    return "xywh"


def _holds_boxes(cells: Cells) -> bool:
    return any(_objects(text)[0] for text in cells.distinct())


def _objects(text: str) -> tuple[list[Any], list[str]]:
    """The boxes in a cell, and their classes if it has them. It holds a box, a list of them, or records of them."""
    value = parse_json(
        text if text.startswith(("[", "{")) else f"[{','.join(text.strip('()').replace(',', ' ').split())}]"
    )
    if isinstance(value, list) and value and all(isinstance(record, dict) for record in value):
        value = {key: [record.get(key) for record in value] for key in value[0]}
    classes: list[Any] = []
    if isinstance(value, dict):
        classes = next((value[key] for key in _CLASS_KEYS if isinstance(value.get(key), list)), [])
        value = next((value[key] for key in _CELL_NAMES if key in value), None)
    if not isinstance(value, list) or not value:
        return [], []
    return (value if isinstance(value[0], list) else [value]), [str(name) for name in classes]


def _boxes_in_cells(cells: Cells) -> tuple[NDArray[np.float64], NDArray[np.int64], Cells | None]:
    """The numbers of all boxes, the row of each, and their classes if the cells have those."""
    all_boxes = []
    all_classes = []
    rows = []
    for row, text in enumerate(cells.texts):
        boxes, classes = _objects(text)
        is_empty = is_missing(text) or "[]" in text
        are_whole = all(isinstance(box, list) and len(box) == 4 for box in boxes) and len(classes) in (0, len(boxes))
        if not are_whole or not (boxes or is_empty):
            cells.refuse(text, f"has {text[:40]!r} where boxes of four numbers, each with its class, should be")
        all_boxes += boxes
        all_classes += classes or [""] * len(boxes)
        rows += [row] * len(boxes)
    class_cells = cells.take(rows)._replace(texts=all_classes) if any(all_classes) else None
    return np.array(all_boxes, np.float64).reshape(-1, 4), np.array(rows, np.int64), class_cells
