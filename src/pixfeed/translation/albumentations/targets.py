"""A sample's fields as the keywords that Albumentations' transforms take inside a Compose, and back.

There, boxes are corners from 0 to 1, and keypoints are x, y, z, angle and scale in pixel indices. Further columns go
along with each, so a last one can say which it was.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.names import CLIP_AXES
from pixfeed.support.tensors import as_array, is_tensor

if TYPE_CHECKING:
    from pixfeed.fields.kind import FieldKind

BOX_COLUMNS = 4
KEYPOINT_COLUMNS = 5

# The type of target that stands for each kind of field.
_TARGETS = {
    "photo": "image",
    "mask": "mask",
    "binary_mask": "mask",
    "depth": "mask",
    "image": "mask",
    "instance_masks": "masks",
    "boxes": "bboxes",
    "keypoints": "keypoints",
    "points": "keypoints",
    "object": None,  # it only goes along with the boxes
}
_TO_PIXEL_CENTRE = 0.5


def can_follow(kind: FieldKind) -> bool:
    """Tell whether Albumentations has a target for a kind of field."""
    return kind.name in _TARGETS


def box_scales(image: NDArray[Any]) -> NDArray[np.int64]:
    """Return what takes a box's corners from shares of an image's sides to its pixels."""
    height, width = image.shape[1:3] if image.ndim == CLIP_AXES else image.shape[:2]
    return np.array([width, height, width, height])


def as_read(image: NDArray[Any]) -> NDArray[Any]:
    """Return (H, W, C) pixels as OpenCV and Pillow give them to users' code: grey ones have no axis of channels."""
    return image[..., 0] if image.shape[2:] == (1,) else image


class Targets(NamedTuple):
    """A sample's image and other `fields`, with the name of the kind of each of those.

    A transform that `is_last` may put the channels first for the model, as a `Lambda` often does.
    """

    fields: Mapping[str, Any]
    kinds: Mapping[str, str]
    is_last: bool = False

    def _target(self, name: str) -> str | None:
        target = _TARGETS[self.kinds.get(name, "photo")]
        return f"{target}s" if target in ("image", "mask") and self.fields[name].ndim == CLIP_AXES else target

    @property
    def _keys(self) -> dict[str, str]:
        """The keyword of each field. The first of each type has that type's name, since transforms decide by it."""
        keys: dict[str, str] = {}
        for name in sorted(self.fields, key=lambda name: name not in ("image", "mask")):
            target = self._target(name)
            if target and (target != "masks" or len(self.fields[name])):  # it cannot move a stack of no masks
                keys[name] = f"{name} as {target}" if target in keys.values() else target
        return keys

    @property
    def additional(self) -> dict[str, str]:
        """What the transform must be told of, as `additional_targets`."""
        return {key: target for name, key in self._keys.items() if (target := self._target(name)) and key != target}

    def keywords(self) -> dict[str, Any]:
        """Return what to call the transform with."""
        keywords = {}
        for name, key in self._keys.items():
            value = self.fields[name]
            target = self._target(name)
            if target == "image":
                value = as_read(value)
            elif target == "bboxes":
                value = _numbered(value / box_scales(self.fields["image"]), BOX_COLUMNS)
            elif target == "keypoints":
                value = _numbered(value[..., :2].reshape(-1, 2) - _TO_PIXEL_CENTRE, KEYPOINT_COLUMNS)
            keywords[key] = value
        return keywords

    def fields_from(self, result: Mapping[str, Any], box_processor: Any) -> dict[str, Any]:
        """Return the fields after the transform. Objects go with their boxes, which it may have dropped or repeated."""
        fields = dict(self.fields)
        for name, key in self._keys.items():
            if self._target(name) == "image":
                fields[name] = self._pixels(result[key], fields[name])
            elif self._target(name) == "mask" and self.is_last:
                fields[name] = _with_channels_last(as_array(result[key]), fields["image"].shape[:2])
            else:
                fields[name] = np.asarray(result[key])
        width, height = box_scales(fields["image"])[:2].tolist()

        kept = None
        for name, kind in self.kinds.items():
            if kind == "boxes":
                boxes = fields[name]
                if box_processor:
                    boxes = box_processor.filter(boxes, {"height": height, "width": width})
                kept = boxes[:, -1].astype(np.int64)
                fields[name] = (boxes[:, :BOX_COLUMNS] * box_scales(fields["image"])).astype(np.float32)
            elif _TARGETS[kind] == "keypoints":
                fields[name] = _moved_points(self.fields[name], fields[name])
            elif kind == "instance_masks" and not len(fields[name]):
                fields[name] = np.zeros((0, height, width), self.fields[name].dtype)
        for name, kind in self.kinds.items():
            if kept is not None and kind in ("object", "keypoints", "instance_masks"):
                fields[name] = fields[name][kept]
        return fields

    def _pixels(self, result: Any, given: NDArray[Any]) -> Any:
        """Return what the transform has made of an image, in a form that steps and batches take."""
        is_double = str(getattr(result, "dtype", "")).endswith("float64")  # which NumPy makes of bytes in any division
        if is_double:
            result = result.float() if is_tensor(result) else result.astype(np.float32)
        if self.is_last and isinstance(result, np.ndarray):
            result = _with_channels_last(result, given.shape[:2])
        return plain_image(result, channels=given.shape[-1])


def _with_channels_last(picture: NDArray[Any], size: tuple[int, ...]) -> NDArray[Any]:
    """Return a picture of this height and width with those as its first axes, if they were its last."""
    has_channels_first = picture.shape[1:] == size != picture.shape[:2]
    return np.moveaxis(picture, 0, -1) if has_channels_first else picture


def _numbered(coordinates: NDArray[Any], columns: int) -> NDArray[np.float32]:
    """Return coordinates in so many columns, and their numbers in one more."""
    table = np.zeros((len(coordinates), columns + 1), np.float32)
    table[:, : coordinates.shape[1]] = coordinates
    table[:, -1] = np.arange(len(table))
    return table


def _moved_points(before: NDArray[Any], table: NDArray[Any]) -> NDArray[np.float32]:
    """Return points in their old shape. One that is gone is unlabelled, or NaN if it has no visibility."""
    points = before.reshape(-1, before.shape[-1]).astype(np.float32)
    numbers, rows = np.unique(table[:, -1].astype(np.int64), return_index=True)
    is_gone = ~np.isin(np.arange(len(points)), numbers)
    points[is_gone] = 0 if before.shape[-1] > 2 else np.nan
    points[numbers, :2] = table[rows, :2] + _TO_PIXEL_CENTRE
    return points.reshape(before.shape)
