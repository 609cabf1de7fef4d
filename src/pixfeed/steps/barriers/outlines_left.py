"""Notice when users' code changes a sample's objects and leaves their outlines as they were.

Boxes and masks are made from the outlines after later steps, which would undo the change. But much code knows nothing
of outlines. So unless they were asked for they are emptied, and the boxes and masks go on by themselves.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pixfeed.fields.kind import FieldKind


def no_outlines(count: int) -> list[NDArray[np.float32]]:
    """The polygons of so many objects that have none."""
    return [np.zeros((0, 2), np.float32) for _ in range(count)]


class OutlineSnapshot:
    """A sample's outlines, with what is made from them, before a function that may work in place."""

    def __init__(self, sample: Mapping[str, Any], kinds: Mapping[str, FieldKind]) -> None:
        names = {kinds[name].name: name for name in sample}  # by kind
        self._name = names.get("polygons", "")
        self._paths = [np.array(path) for path in sample.get(self._name, ())]
        self._boxes = {}
        self._masks = {}
        if any(map(len, self._paths)):
            box_names = [names[kind] for kind in ("boxes", "oriented_boxes") if kind in names]
            self._boxes = {name: np.array(sample[name]) for name in box_names}
            if masks := names.get("instance_masks"):  # they are too large to copy
                self._masks = {masks: (sample[masks], np.count_nonzero(sample[masks]))}

    def settle(self, result: dict[str, Any], movement: str, asked_for: Collection[str]) -> None:
        """Empty the result's outlines if they are outdated, or raise ValueError. `movement` is the image's, if any."""
        paths = result.get(self._name)
        if paths is None or not any(map(len, self._paths)):
            return
        if len(paths) != len(self._paths) or not all(map(np.array_equal, paths, self._paths)):
            return
        changed = [f"the image {movement}"] if movement else [repr(name) for name in self._changed_masks(result)]
        boxes = [name for name in self._boxes if name in result]
        if boxes and self._name not in asked_for:
            if changed or not all(np.array_equal(result[name], self._boxes[name]) for name in boxes):
                result[self._name] = no_outlines(len(result[boxes[0]]))
        elif changed:
            raise ValueError(f"the function changed {changed[0]}, and not {self._name!r}. Change or remove those too")

    def _changed_masks(self, result: Mapping[str, Any]) -> list[str]:
        return [
            name
            for name, (masks, pixels) in self._masks.items()
            if result.get(name) is not None
            and (np.count_nonzero(result[name]) != pixels or not _are_alike(result[name], masks))
        ]


def _are_alike(masks: Any, others: Any) -> bool:
    return masks is others or np.array_equal(np.asarray(masks) != 0, others != 0)
