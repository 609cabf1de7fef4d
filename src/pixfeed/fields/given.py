"""A job's objects and people as the samples give them, checked and laid out in flat arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.rules import OBJECTS, PERSON, Rules
from pixfeed.support.columns import Column, Lazy, Ragged, sliced, starts_of
from pixfeed.support.tensors import as_array

_EMPTY = {"boxes": np.zeros((0, 4)), "keypoints": np.zeros((0, 0, 3))}
_FORMS = {
    "boxes": "(n, 4): x1, y1, x2, y2",
    "keypoints": "(n, K, 3): x, y and visibility (0 none, 1 hidden, 2 visible)",
}
_CLASS_NUMBERS = ("box_labels", "labels")


def _has_form(kind: str, shape: tuple[int, ...]) -> bool:
    if kind not in _FORMS:
        return bool(shape)
    return len(shape) == _EMPTY[kind].ndim and shape[-1] == _EMPTY[kind].shape[-1]


def _flat(name: str, kind: str, column: Column) -> Ragged:
    if isinstance(column, Ragged):
        return column
    arrays = [as_array(column[row]) for row in range(len(column))]
    filled = [(row, array) for row, array in enumerate(arrays) if array.shape[:1] != (0,)]
    for row, array in filled:
        if not _has_form(kind, array.shape):
            form = _FORMS.get(kind, f"one value for each object; if it is not, give field_kinds={{{name!r}: 'plain'}}")
            raise BadSample(row, f"its {name} have shape {array.shape}, but must be {form}")
        if array.shape[1:] != filled[0][1].shape[1:]:
            raise BadSample(row, f"its {name} have shape {array.shape}, but another sample's {filled[0][1].shape}")
    if filled:
        return Ragged(np.concatenate([array for _, array in filled]), starts_of([len(array) for array in arrays]))
    empty = arrays[0]
    says_nothing = empty.ndim == 1 and empty.dtype == np.float64  # as an empty list does
    if says_nothing or not _has_form(kind, empty.shape):
        empty = np.zeros(0, np.int64) if name in _CLASS_NUMBERS else _EMPTY.get(kind, empty)
    return Ragged(empty, np.zeros(len(arrays) + 1, np.int64))


def _refuse(wrong: Any, values: Ragged, problem: str) -> None:
    if wrong.any():
        raise BadSample(int(values.owners[wrong.argmax()]), problem.format(values.values[wrong.argmax()].tolist()))


class Given:
    """`objects` has each object field but the instance masks. `numbers` counts each sample's objects from 0."""

    def __init__(self, columns: Mapping[str, Column], rules: Rules, count: int) -> None:
        self.kinds = {name: rules.kind(name) for name in columns if rules.kind(name) in OBJECTS}
        self.objects = {
            name: _flat(name, kind, columns[name]) for name, kind in self.kinds.items() if kind != "instance_masks"
        }
        self.boxes = self._only("boxes")
        self.keypoints = self._only("keypoints")
        counts = {name: values.counts for name, values in self.objects.items()}
        for name in self.kinds.keys() - self.objects.keys():
            if not isinstance(masks := columns[name], Lazy):
                counts[name] = np.array([len(masks[row]) for row in range(count)])
        first, self.counts = next(iter(counts.items()), ("", np.zeros(count, np.int64)))
        for name, own in counts.items():
            if (differs := own != self.counts).any():
                row = int(differs.argmax())
                remedy = f"each object needs both. If not, give field_kinds={{{name!r}: 'plain'}}"
                raise BadSample(row, f"it has {self.counts[row]} {first}, but {own[row]} {name}; {remedy}")
        starts = starts_of(self.counts)
        self.numbers = Ragged(np.arange(starts[-1]) - starts[:-1].repeat(self.counts), starts)
        self._check_values()
        self.person = {
            name: self._person(name, columns[name], count)
            for name in PERSON
            if name in columns and rules.kind(name) == "person"
        }

    def _only(self, kind: str) -> Ragged | None:
        names = [name for name, own in self.kinds.items() if own == kind]
        if len(names) > 1:
            raise BadSample(0, f"{names[0]!r} and {names[1]!r} both hold {kind}, and only one such field can follow")
        return self.objects[names[0]] if names else None

    def _check_values(self) -> None:
        if (boxes := self.boxes) is not None:
            corners = boxes.values
            _refuse(~np.isfinite(corners).all(axis=1), boxes, "its box {} is not finite")
            backwards = (corners[:, 2:] < corners[:, :2]).any(axis=1)
            _refuse(backwards, boxes, "its box {} ends before it starts; boxes are x1, y1, x2, y2, not x, y, w, h")
        if (keypoints := self.keypoints) is not None:
            lost = ~np.isfinite(keypoints.values).all(axis=2) & (keypoints.values[..., 2] != 0)
            _refuse(lost.any(axis=1), keypoints, "one of its keypoints is not finite; give such a one visibility 0")

    @staticmethod
    def _person(name: str, column: Column, count: int) -> NDArray[Any]:
        values = np.asarray(sliced(column, 0, count), np.float64)
        if values.shape[1:] != ((2,) if name == "person_center" else ()):
            raise BadSample(0, f"its {name} has shape {values.shape[1:]}; a centre is x and y, and a height one number")
        return values
