"""A job's objects and people as the samples give them, checked and laid out in flat arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.columns import Column, Lazy, Ragged, sliced, starts_of
from pixfeed.errors import RowError
from pixfeed.targets.rules import PERSON, Rules

_EMPTY = {"boxes": np.zeros((0, 4)), "keypoints": np.zeros((0, 0, 3)), "box_labels": np.zeros(0, np.int64)}
_FORMS = {
    "boxes": "(n, 4): x1, y1, x2, y2",
    "keypoints": "(n, K, 3): x, y and visibility (0 none, 1 hidden, 2 visible)",
}


def _has_form(name: str, shape: tuple[int, ...]) -> bool:
    if name not in _FORMS:
        return bool(shape)
    return len(shape) == _EMPTY[name].ndim and shape[-1] == _EMPTY[name].shape[-1]


def _flat(name: str, column: Column) -> Ragged:
    if isinstance(column, Ragged):
        return column
    arrays = [np.asarray(column[row]) for row in range(len(column))]
    filled = [(row, array) for row, array in enumerate(arrays) if array.shape[:1] != (0,)]
    for row, array in filled:
        if not _has_form(name, array.shape):
            form = _FORMS.get(name, f"one value for each object; if it is not, give field_kinds={{{name!r}: 'plain'}}")
            raise RowError(row, f"its {name} have shape {array.shape}, but must be {form}")
        if array.shape[1:] != filled[0][1].shape[1:]:
            raise RowError(row, f"its {name} have shape {array.shape}, but another sample's {filled[0][1].shape}")
    if filled:
        return Ragged(np.concatenate([array for _, array in filled]), starts_of([len(array) for array in arrays]))
    says_nothing = arrays[0].ndim == 1 and arrays[0].dtype == np.float64  # as an empty list does
    empty = _EMPTY.get(name, arrays[0]) if says_nothing or not _has_form(name, arrays[0].shape) else arrays[0]
    return Ragged(empty, np.zeros(len(arrays) + 1, np.int64))


def _refuse(wrong: Any, values: Ragged, problem: str) -> None:
    if wrong.any():
        raise RowError(int(values.owners[wrong.argmax()]), problem.format(values.values[wrong.argmax()].tolist()))


class Given:
    """`objects` has each object field but the instance masks. `numbers` counts each sample's objects from 0."""

    def __init__(self, columns: Mapping[str, Column], rules: Rules, count: int) -> None:
        names = [name for name in columns if rules.kind(name) == "object"]
        self.objects = {name: _flat(name, columns[name]) for name in names if name != "instance_masks"}
        counts = {name: values.counts for name, values in self.objects.items()}
        if "instance_masks" in names and not isinstance(masks := columns["instance_masks"], Lazy):
            counts["instance_masks"] = np.array([len(masks[row]) for row in range(count)])
        first, self.counts = next(iter(counts.items()), ("", np.zeros(count, np.int64)))
        for name, own in counts.items():
            if (differs := own != self.counts).any():
                row = int(differs.argmax())
                raise RowError(row, f"it has {self.counts[row]} {first}, but {own[row]} {name}; each object needs both")
        starts = starts_of(self.counts)
        self.numbers = Ragged(np.arange(starts[-1]) - starts[:-1].repeat(self.counts), starts)
        self._check_values()
        self.person = {
            name: self._person(name, columns[name], count)
            for name in PERSON
            if name in columns and rules.kind(name) == "person"
        }

    def _check_values(self) -> None:
        if (boxes := self.objects.get("boxes")) is not None:
            corners = boxes.values
            _refuse(~np.isfinite(corners).all(axis=1), boxes, "its box {} is not finite")
            backwards = (corners[:, 2:] < corners[:, :2]).any(axis=1)
            _refuse(backwards, boxes, "its box {} ends before it starts; boxes are x1, y1, x2, y2, not x, y, w, h")
        if (keypoints := self.objects.get("keypoints")) is not None:
            lost = ~np.isfinite(keypoints.values).all(axis=2) & (keypoints.values[..., 2] != 0)
            _refuse(lost.any(axis=1), keypoints, "one of its keypoints is not finite; give such a one visibility 0")

    @staticmethod
    def _person(name: str, column: Column, count: int) -> NDArray[Any]:
        values = np.asarray(sliced(column, 0, count), np.float64)
        if values.shape[1:] != ((2,) if name == "person_center" else ()):
            raise RowError(0, f"its {name} has shape {values.shape[1:]}; a centre is x and y, and a height one number")
        return values
