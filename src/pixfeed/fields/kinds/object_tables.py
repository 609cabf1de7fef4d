"""Hugging Face's `objects`: a sample's objects as a dict of lists or a list of dicts, with their boxes under "bbox"."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.kind import FieldKind, Follower, Movement
from pixfeed.fields.kinds.objects import object_shapes
from pixfeed.fields.names import Fields
from pixfeed.support.columns import Column

# A source delivers these as `instance_masks` and `keypoints`. In a table they would stay behind when pixels move.
_OTHER_GEOMETRY = ("segmentation", "keypoints")


class _MovedTables(Follower):
    def __init__(self, name: str, column: Column, movement: Movement, has_extents: bool) -> None:
        assert movement.objects is not None
        assert movement.objects.boxes is not None
        self._name = name
        self._column = column
        self._copies = movement.draft.copies
        self._stale_keys = _OTHER_GEOMETRY if movement.draft.moves_pixels else ()
        self._objects = movement.objects
        self._boxes = movement.objects.boxes.copy()
        if has_extents:
            self._boxes[:, 2:] -= self._boxes[:, :2]

    def collect(self, rows: range) -> Fields:
        tables = [
            _with_boxes(self._column[row // self._copies], self._objects.is_kept(row), boxes.tolist())
            for row, boxes in zip(rows, self._objects.kept(self._boxes, rows), strict=True)
        ]
        return {self._name: [_without(table, self._stale_keys) for table in tables]}


def _without(table: Any, keys: tuple[str, ...]) -> Any:
    if isinstance(table, list):
        return [_without(one, keys) for one in table]
    return table and {key: value for key, value in table.items() if key not in keys}


def _with_boxes(table: Any, is_kept: NDArray[np.bool_], boxes: list[list[float]]) -> Any:
    """A sample's table with only the objects that are kept, and with their new boxes."""
    if not len(is_kept):
        return table
    places = np.flatnonzero(is_kept).tolist()
    if isinstance(table, list):
        return [table[place] | {"bbox": box} for place, box in zip(places, boxes, strict=True)]
    each_objects = [key for key, values in table.items() if isinstance(values, list) and len(values) == len(is_kept)]
    return table | {key: [table[key][place] for place in places] for key in each_objects} | {"bbox": boxes}


class ObjectTable(FieldKind):
    """It repeats the sample's `boxes` in its own format, so it takes their new places and loses the same objects."""

    is_public = False
    follows_pixels = True
    needs_objects = True
    can_be_joined = False

    def __init__(self, box_format: str) -> None:
        self.name = f"{box_format}_objects"
        self._has_extents = box_format == "xywh"

    def depends_on(self, kinds: Mapping[str, FieldKind]) -> list[str]:
        return object_shapes(kinds)

    def follow(self, name: str, column: Column, movement: Movement) -> Follower | None:
        if name not in movement.wanted:
            return None
        return _MovedTables(name, column, movement, self._has_extents)
