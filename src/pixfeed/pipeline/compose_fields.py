"""The keywords that an Albumentations `Compose` hands to its transforms, as a sample's fields, and back.

`translation/albumentations/targets.py` describes those keywords, and goes the other way.
"""

from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.forms import with_axes_of
from pixfeed.fields.schema import Schema
from pixfeed.translation.albumentations.targets import BOX_COLUMNS, box_scales

_PICTURE_KINDS = {"image": "photo", "mask": "mask", "masks": "mask"}
_OTHER_PICTURES = ("images", "volume", "volumes", "mask3d", "masks3d")
_TABLES = ("bboxes", "keypoints")
_IMAGE_TYPES = {np.dtype(np.uint8), np.dtype(np.float32)}

# A plan moves one list of objects, so all the tables of boxes are joined. Each box has its row's number beside it.
_BOXES = "<boxes>"
_BOX_ROWS = "<box rows>"
_NO_BOXES = np.zeros((0, BOX_COLUMNS))


class ComposeFields:
    """Knows which of a Compose's keywords are which targets."""

    def __init__(self, compose: Any) -> None:
        self._targets = {target: target for target in (*_PICTURE_KINDS, *_OTHER_PICTURES)}
        self._targets |= {target: target for target in compose.processors}
        self._targets |= compose.additional_targets
        keypoints = compose.processors.get("keypoints")
        drops_points = keypoints and keypoints.params.remove_invisible
        self._points_kind = "visible_index_points" if drops_points else "index_points"

    def schema(self, given: Schema) -> Schema:
        """Return a schema that knows these fields."""
        kinds = _PICTURE_KINDS | {"keypoints": self._points_kind}
        declared = {name: kinds[target] for name, target in self._targets.items() if target in kinds}
        del declared["image"]
        return replace(given, declared={**given.declared, **declared, _BOXES: "boxes", _BOX_ROWS: "object"})

    def sorted(self, keywords: dict[str, Any]) -> "SortedKeywords":
        """Sort a call's keywords by their targets. An empty list of masks or of keypoints is left as it is."""
        given = SortedKeywords(keywords, has_boxes="bboxes" in self._targets)
        for name, value in keywords.items():
            target = self._targets.get(name)
            if target is None:
                given.has_others |= name in _TABLES
            elif value is not None and len(value):
                if target in given.by_target:
                    given.by_target[target][name] = value
                else:
                    given.has_others = True
        return given


class SortedKeywords:
    """One call's keywords: `by_target` for the targets that steps know, and whether it `has_others`."""

    def __init__(self, keywords: dict[str, Any], has_boxes: bool) -> None:
        self._keywords = keywords
        self._has_boxes = has_boxes
        self.by_target: dict[str, dict[str, NDArray[Any]]] = {
            "image": {},
            "mask": {},
            "masks": {},
            "bboxes": {},
            "keypoints": {},
        }
        self.has_others = False

    def suit_steps(self) -> bool:
        """Tell whether steps would treat them as Albumentations does."""
        image = self._keywords.get("image")
        if self.has_others or not is_usual_image(image):
            return False
        images, masks, stacks, _, _ = self.by_target.values()
        size = image.shape[:2]
        for picture in (*images.values(), *masks.values(), *(stack[0] for stack in stacks.values())):
            if not isinstance(picture, np.ndarray) or picture.shape[:2] != size:
                return False
        return True

    def sample(self) -> dict[str, Any]:
        """Return the sample for the steps. A stack of masks is one mask with many channels."""
        images, masks, stacks, boxes, points = self.by_target.values()
        sample: dict[str, Any] = dict(masks)
        for name, image in images.items():
            sample[name] = plain_image(image)
        for name, stack in stacks.items():
            channels = np.moveaxis(np.asarray(stack), 0, 2)
            sample[name] = channels.reshape(*channels.shape[:2], -1)
        for name, table in points.items():
            sample[name] = table[:, :2]
        if self._has_boxes:
            corners = [table[:, :BOX_COLUMNS] for table in boxes.values()]
            sample[_BOXES] = np.concatenate([_NO_BOXES, *corners]) * box_scales(sample["image"])
            sample[_BOX_ROWS] = np.arange(len(sample[_BOXES]))
        return sample

    def after(self, sample: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords for the sample that the steps have made, each in the form that it had before."""
        images, masks, stacks, boxes, points = self.by_target.values()
        keywords = dict(self._keywords)
        for name, image in images.items():
            keywords[name] = with_axes_of(image, sample[name])
        for name in masks:
            keywords[name] = sample[name]
        for name, stack in stacks.items():
            channels = sample[name].reshape(*sample[name].shape[:2], len(stack), *stack[0].shape[2:])
            keywords[name] = np.ascontiguousarray(np.moveaxis(channels, 2, 0))
        for name, table in points.items():
            moved = np.concatenate([sample[name], table[:, 2:]], axis=1)
            keywords[name] = moved[~np.isnan(moved[:, 0])]
        if boxes:
            keywords |= _box_tables(boxes, sample[_BOXES] / box_scales(sample["image"]), sample[_BOX_ROWS])
        return keywords


def is_usual_image(image: Any) -> TypeGuard[NDArray[Any]]:
    """Tell whether it is an array of one of the types that all Albumentations' transforms take."""
    return isinstance(image, np.ndarray) and image.dtype in _IMAGE_TYPES


def are_plain_pictures(keywords: dict[str, Any]) -> bool:
    """Tell whether a call has only a usual image, or that and a mask of its size."""
    image = keywords.get("image")
    if not is_usual_image(image):
        return False
    if len(keywords) == 1:
        return True
    mask = keywords.get("mask")
    return len(keywords) == 2 and type(mask) is np.ndarray and mask.shape[:2] == image.shape[:2]


def _box_tables(
    tables: dict[str, NDArray[Any]], corners: NDArray[Any], rows: NDArray[np.int64]
) -> dict[str, NDArray[Any]]:
    """Share the kept boxes out among the tables, given the row that each had when those were joined."""
    moved = {}
    first_row = 0
    start = 0
    for name, table in tables.items():
        end = int(rows.searchsorted(first_row + len(table)))
        other_columns = table[rows[start:end] - first_row, BOX_COLUMNS:]
        moved[name] = np.concatenate([corners[start:end], other_columns], axis=1)
        first_row += len(table)
        start = end
    return moved
