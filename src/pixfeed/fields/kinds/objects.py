"""Fields with a value for each object: boxes, keypoints, and values that only go along with those."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.kind import FieldKind, Follower, Movement
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.names import OBJECT_SHAPES, Fields
from pixfeed.fields.objects import is_blank
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Ragged, starts_of
from pixfeed.support.tensors import as_array

_CLASS_NUMBERS = ("box_labels", "labels")
_OUTLINES = ("polygons", "oriented_boxes")


def object_shapes(kinds: Mapping[str, FieldKind]) -> list[str]:
    """The fields that decide which objects are dropped: the first of their shapes, and their outlines."""
    found = [name for shape in OBJECT_SHAPES for name, kind in kinds.items() if kind.name == shape]
    return found[:1] + [name for name in found[1:] if kinds[name].name in _OUTLINES]


class _KeptValues(Follower):
    """A value for every object, of which only the kept objects' go into batches."""

    def __init__(self, name: str, values: NDArray[Any], objects: MovedObjects) -> None:
        self._name = name
        self._values = values
        self._objects = objects

    def collect(self, rows: range) -> Fields:
        return {self._name: self._objects.kept(self._values, rows)}


class PerObject(FieldKind):
    """A value for each object, such as its class, which is dropped with it and otherwise stays the same."""

    name = "object"
    follows_pixels = True
    is_per_object = True
    needs_objects = True

    _value_shape: tuple[int, ...] | None = None  # of one object's, with 0 for any length; None for any shape
    _form = "one value for each object; if it is not, give field_kinds={{{name!r}: 'plain'}}"

    def depends_on(self, kinds: Mapping[str, FieldKind]) -> list[str]:
        return object_shapes(kinds)

    def follow(self, name: str, column: Column, movement: Movement) -> Follower | None:
        if name not in movement.wanted:
            return None
        assert movement.objects is not None
        return _KeptValues(name, self._moved(name, movement.objects, movement), movement.objects)

    def _moved(self, name: str, objects: MovedObjects, movement: Movement) -> NDArray[Any]:
        """Every object's value after the steps, whether or not it is kept."""
        return objects.values(name)

    def flatten(self, name: str, column: Column, images: Images) -> Ragged | None:
        flat = column if isinstance(column, Ragged) else self._concatenated(name, column, images)
        self._check(flat, images)
        return flat

    def _check(self, flat: Ragged, images: Images) -> None:
        """Refuse values that cannot be right."""

    def _concatenated(self, name: str, column: Column, images: Images) -> Ragged:
        arrays = [as_array(column[row]) for row in range(len(column))]
        filled = {row: array for row, array in enumerate(arrays) if array.shape[:1] != (0,)}
        if not filled:
            return Ragged(self._no_values(name, arrays[0]), np.zeros(len(arrays) + 1, np.int64))
        first = next(iter(filled.values()))
        for row, array in filled.items():
            found = f"its {name} have shape {array.shape}"
            if not self._has_form(array.shape):
                raise images.error(f"{found}, but must be {self._form.format(name=name)}", row)
            if array.shape[1:] != first.shape[1:]:
                raise images.error(f"{found}, but another sample's {first.shape}", row)
        return Ragged(np.concatenate(list(filled.values())), starts_of([len(array) for array in arrays]))

    def _has_form(self, shape: tuple[int, ...]) -> bool:
        if self._value_shape is None:
            return bool(shape)
        return len(shape) == 1 + len(self._value_shape) and shape[-1] == self._value_shape[-1]

    def _no_values(self, name: str, empty: NDArray[Any]) -> NDArray[Any]:
        """An array of no objects: the sample's own, unless that lacks a proper shape and type."""
        is_empty_list = empty.ndim == 1 and empty.dtype == np.float64
        if self._has_form(empty.shape) and not is_empty_list:
            return empty
        if name in _CLASS_NUMBERS:
            return np.zeros(0, np.int64)
        return empty if self._value_shape is None else np.zeros((0, *self._value_shape))


def refuse(is_wrong: Any, flat: Ragged, images: Images, cause: str) -> None:
    """Raise for the first object that is wrong. `cause` may have a `{}` for its value."""
    if is_wrong.any():
        number = is_wrong.argmax()
        raise images.error(cause.format(flat.values[number].tolist()), int(flat.owners[number]))


class Boxes(PerObject):
    """Corners in pixels. After each step, a box is the one round its moved corners or outline, cut to the picture."""

    name = "boxes"
    holds_coordinates = True

    _value_shape = (4,)
    _form = "(n, 4): x1, y1, x2, y2"

    def flatten(self, name: str, column: Column, images: Images) -> Ragged | None:
        return None if is_blank(column) else super().flatten(name, column, images)

    def _check(self, flat: Ragged, images: Images) -> None:
        corners = flat.values
        refuse(~np.isfinite(corners).all(axis=1), flat, images, "its box {} is not finite")
        is_backwards = (corners[:, 2:] < corners[:, :2]).any(axis=1)
        refuse(is_backwards, flat, images, "its box {} ends before it starts; boxes are x1, y1, x2, y2, not x, y, w, h")

    def _moved(self, name: str, objects: MovedObjects, movement: Movement) -> NDArray[Any]:
        if objects.boxes is None:
            raise movement.draft.original.error(f"it has no {name}, and no 'polygons' from which to make them")
        return objects.boxes.astype(np.float32)

    def is_own_mirror_image(self, value: NDArray[Any], axis: int, length: int) -> bool:
        return bool(np.allclose(value[:, axis] + value[:, axis + 2], length))


class Keypoints(PerObject):
    """Points with a visibility. A mirror swaps left and right, and one that leaves the picture is unlabelled."""

    name = "keypoints"
    holds_coordinates = True

    _value_shape = (0, 3)
    _form = "(n, K, 3): x, y and visibility (0 none, 1 hidden, 2 visible)"

    def _check(self, flat: Ragged, images: Images) -> None:
        is_labelled = flat.values[..., 2] != 0
        is_lost = is_labelled & ~np.isfinite(flat.values).all(axis=2)
        refuse(is_lost.any(axis=1), flat, images, "one of its keypoints is not finite; give such a one visibility 0")

    def _moved(self, name: str, objects: MovedObjects, movement: Movement) -> NDArray[Any]:
        return objects.keypoints(movement.skeleton).astype(np.float32)
