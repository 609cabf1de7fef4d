"""Work out what a field is from its type, or from torchvision's names for the values of each object."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pixfeed.fields import typed
from pixfeed.fields.names import KIND_BY_NAME, OBJECT_SHAPES

OBJECT_NAMES = ("labels", "area", "masks")

_MOST_CLASSES_IN_VIEW = 64  # a picture with more levels than this is a photo or a depth map


def inferred_kinds(sample: Mapping[str, Any]) -> dict[str, str]:
    """The kinds that a sample's values show. Fields that it leaves out go by their names."""
    kinds = {}
    for name, value in sample.items():
        if isinstance(value, typed.TypedBoxes):
            kinds[name] = "boxes"
        elif isinstance(value, typed.TypedPixelPoints):
            kinds[name] = "pixel_points"
        elif isinstance(value, typed.TypedPhoto) and name != "image":
            kinds[name] = "photo"
    boxes = next((name for name in sample if kinds.get(name, name) == "boxes"), None)
    has_objects = boxes is not None or any(name in sample and name not in kinds for name in OBJECT_SHAPES)
    if _axes(sample.get("masks")) == 3 and (has_objects or _axes(sample.get("labels"))):
        kinds["masks"] = "instance_masks"
        has_objects = True
    for name, value in sample.items():
        if isinstance(value, typed.TypedMask) and name not in kinds and name not in KIND_BY_NAME:
            is_each_objects = boxes is not None and value.ndim == 3 and len(value) == len(sample[boxes]) != 1
            kinds[name] = "instance_masks" if is_each_objects else "mask"
        elif name in ("labels", "area") and has_objects and _axes(value):
            kinds.setdefault(name, "object")
    return kinds


def _axes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + (_axes(value[0]) if value else 0)
    return int(getattr(value, "ndim", 0))


def is_paired_mask(sample: Mapping[str, Any]) -> bool:
    """Whether the "label" is a mask, as in an (image, mask) pair: a few whole numbers that cover the image."""
    image = sample["image"]
    label = sample.get("label")
    if not (isinstance(image, np.ndarray) and isinstance(label, np.ndarray) and label.dtype.kind in "biuf"):
        return False
    height, width = image.shape[:2]
    if label.shape not in ((height, width), (1, height, width), (height, width, 1)):
        return False
    levels = np.unique(label)
    return len(levels) <= _MOST_CLASSES_IN_VIEW and bool((levels == np.rint(levels)).all() and levels.max() <= 255)
