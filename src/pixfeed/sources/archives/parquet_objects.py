"""The objects of a detection set, as Hugging Face keeps them in one column.

A cell is a struct of lists, or a list of structs:

    {"bbox": [[302, 109, 73, 52], [810, 100, 57, 28]], "category": [4, 0], "area": [3796, 1596]}

Nothing in the file says what a box's four numbers are. Some sets have COCO's x, y, width and height, and some corners.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.support.columns import Ragged, starts_of

BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "cxcywhn")
BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
CATEGORY_KEYS = ("category", "categories", "label", "labels", "category_id", "class", "classes", "class_id", "name")

_SLACK = 2  # pixels by which a box may stick out of its image
_SHARE_THAT_FITS = 0.9
_AREA_SLACK = 0.02


@dataclass(frozen=True)
class ObjectsColumn:
    """The column, and the keys of its cells."""

    name: str
    box_key: str
    category_key: str | None
    has_text_categories: bool
    classes: list[str]  # the names of the categories' numbers, if the metadata has them
    nested_keys: frozenset[str]  # those that may hold geometry
    has_outlines: bool

    def categories(self, cell: Any) -> list[Any]:
        """The category of each of a cell's objects."""
        return values_in(cell, self.category_key)

    def values_of_each(self, key: str, cells: list[Any], counts: NDArray[Any]) -> list[list[Any]]:
        """Each sample's values under a key, one for each of its `counts` boxes. Raises BadSample."""
        samples = []
        for row, (cell, count) in enumerate(zip(cells, counts.tolist(), strict=True)):
            values = values_in(cell, key) or [None] * count
            if len(values) != count:
                raise BadSample(row, f"its {self.name} do not have a {key} for each box")
            samples.append(values)
        return samples

    def boxes(self, cells: list[Any]) -> Ragged:
        """These samples' boxes, as they are stored. Raises BadSample."""
        boxes = [values_in(cell, self.box_key) for cell in cells]
        for row, sample_boxes in enumerate(boxes):
            if any(box is None or len(box) != 4 or None in box for box in sample_boxes):
                raise BadSample(row, f"its {self.name} have a {self.box_key} that is not four numbers")
        values = np.array([box for sample_boxes in boxes for box in sample_boxes], np.float64).reshape(-1, 4)
        return Ragged(values, starts_of([len(sample_boxes) for sample_boxes in boxes]))

    def format_shown_by(self, cells: list[Any], sizes: NDArray[Any]) -> str | None:
        """The one format in which these samples' boxes fit their images, whose widths and heights are `sizes`."""
        boxes = self.boxes(cells)
        if not len(boxes.values):
            return "xywh"
        if boxes.values.max() <= 1:  # shares of the image's size, which may be of any format
            return None
        limits = sizes[boxes.owners] + _SLACK
        fitting = {}
        for box_format in ("xywh", "xyxy"):
            corners = corners_of(boxes, box_format, sizes).values
            fits = ((corners[:, 2:] >= corners[:, :2]) & (corners[:, 2:] <= limits)).all(axis=1)
            if fits.mean() >= _SHARE_THAT_FITS:
                fitting[box_format] = corners
        if len(fitting) == 2 and np.array_equal(fitting["xywh"], fitting["xyxy"]):
            return "xywh"
        areas = np.array([area for cell in cells for area in values_in(cell, "area")], np.float64)
        if len(fitting) == 2 and areas.shape == (len(boxes.values),):
            fitting = {name: corners for name, corners in fitting.items() if _has_areas(corners, areas)}
        return next(iter(fitting)) if len(fitting) == 1 else None


def values_in(cell: Any, key: str | None) -> list[Any]:
    """One value for each of a cell's objects; none if they lack the key."""
    if isinstance(cell, dict):
        values = cell.get(key)
        return values if isinstance(values, list) else []
    return [one[key] for one in cell or () if one and key in one]


def _has_areas(corners: NDArray[Any], areas: NDArray[Any]) -> bool:
    return bool(np.allclose((corners[:, 2:] - corners[:, :2]).prod(axis=1), areas, rtol=_AREA_SLACK))


def corners_of(boxes: Ragged, box_format: str, sizes: NDArray[Any]) -> Ragged:
    """Boxes as x1, y1, x2, y2 in pixels. `sizes` has each row's width and height."""
    if box_format == "xyxy":
        return boxes
    values = boxes.values * np.tile(sizes[boxes.owners], 2) if box_format == "cxcywhn" else boxes.values
    extents = values[:, 2:]
    top_left = values[:, :2] if box_format == "xywh" else values[:, :2] - extents / 2
    return Ragged(np.hstack([top_left, top_left + extents]), boxes.starts)
