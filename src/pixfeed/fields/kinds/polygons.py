"""Objects' outlines, and the turned rectangles round them. `fields.outlines` does the work."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.kind import Follower, Movement
from pixfeed.fields.kinds.objects import PerObject, refuse
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.names import Fields
from pixfeed.fields.objects import is_to_be_made
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Ragged


class _KeptPaths(Follower):
    def __init__(self, name: str, objects: MovedObjects) -> None:
        self._name = name
        self._objects = objects
        self._paths = objects.paths()

    def collect(self, rows: range) -> Fields:
        kept = self._objects.kept_numbers(rows)
        paths = self._paths.take(kept.values)
        arrays = Ragged(paths.values.astype(np.float32), paths.starts).split()
        return {self._name: [arrays[first:end] for first, end in zip(kept.starts, kept.starts[1:], strict=False)]}


class Polygons(PerObject):
    """A sample's are a list, with a (k, 2) path for each object. They are cut to the picture after each step."""

    name = "polygons"

    def flatten(self, name: str, column: Column, images: Images) -> None:
        """`Objects` reads them itself, since they have a level more than other values."""

    def follow(self, name: str, column: Column, movement: Movement) -> Follower | None:
        assert movement.objects is not None
        return _KeptPaths(name, movement.objects) if name in movement.wanted else None


class OrientedBoxes(PerObject):
    """The smallest rectangles round the outlines. Where an object has no outline, its own corners stand in for one."""

    name = "oriented_boxes"
    holds_coordinates = True

    _value_shape = (5,)
    _form = "(n, 5): cx, cy, width, height and degrees counter-clockwise"

    def flatten(self, name: str, column: Column, images: Images) -> Ragged | None:
        return None if is_to_be_made(column) else super().flatten(name, column, images)

    def _check(self, flat: Ragged, images: Images) -> None:
        is_wrong = ~(abs(flat.values) < 1e9).all(axis=1) | (flat.values[:, 2:4] < 0).any(axis=1)
        refuse(is_wrong, flat, images, "its oriented box {} is not finite, or has a negative side")

    def _moved(self, name: str, objects: MovedObjects, movement: Movement) -> NDArray[Any]:
        return objects.oriented_boxes().astype(np.float32)
