"""torchvision's typed tensors as arrays that remember their type. It imports nothing of torchvision's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.fields.box_formats import corners_of
from pixfeed.support.tensors import as_array, is_tensor


class TypedBoxes(np.ndarray):
    """(n, 4) corners."""


class TypedMask(np.ndarray):
    """One mask, or one for each object."""


class TypedPhoto(np.ndarray):
    """A further image."""


class TypedPixelPoints(np.ndarray):
    """(..., 2) keypoints."""


_TYPES = {"BoundingBoxes": TypedBoxes, "Mask": TypedMask, "Image": TypedPhoto, "KeyPoints": TypedPixelPoints}


def tv_tensor_type(value: Any) -> str | None:
    """The name of the class in `torchvision.tv_tensors` that a value is an instance of."""
    for kind in type(value).__mro__:
        if kind.__module__.startswith("torchvision.tv_tensors"):
            return kind.__name__
    return None


def as_typed(value: Any) -> Any:
    """A tensor or a PIL image as an array, of one of the classes here if it has a type. Anything else as it is."""
    if isinstance(value, Image.Image):
        return np.asarray(value)
    if not is_tensor(value):
        return value
    name = tv_tensor_type(value)
    array = _corners(value) if name == "BoundingBoxes" else as_array(value)
    return array.view(_TYPES[name]) if name in _TYPES else array


def _corners(boxes: Any) -> NDArray[Any]:
    form = boxes.format.name
    if form not in ("XYXY", "XYWH", "CXCYWH"):
        raise ValueError(f"its boxes are rotated ({form}), and pixfeed moves only upright ones")
    if getattr(boxes, "clamping_mode", "soft") is None:
        raise ValueError("its boxes have clamping_mode=None, but pixfeed always cuts boxes to the picture")
    return corners_of(as_array(boxes), form.lower())
