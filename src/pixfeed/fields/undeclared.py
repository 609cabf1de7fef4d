"""Refuse a field that looks as if it should follow the pixels or the objects, until the user says what it is."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.errors import BadSample
from pixfeed.fields.names import CLIP_AXES
from pixfeed.support.columns import Column, Ragged

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GEOMETRY_WORD = re.compile(
    r"(b|bnd|bounding|r)?box(es)?|(key)?points?|kps|kpts|landmarks?|joints?|polygons?|segmentations?|contours?|rle"
)
_CORNER_NAME = re.compile(r"[xy]_?(min|max)", re.IGNORECASE)
_ROW_LENGTHS = range(2, 7)  # from a point's x and y to a box with its class and score
_SMALLEST_RASTER = 5
_MATRICES = ((3, 3), (4, 4))  # as of cameras and poses
_MOST_STRETCH = 2  # between the shape of a raster and its image's
_NEVER_PER_OBJECT = ("image_id", "index", "size", "orig_size", "image_size", "source_size", "transform", "captions")


@functools.lru_cache(4096)
def _names_geometry(name: object) -> bool:
    return any(_GEOMETRY_WORD.fullmatch(word.lower()) for word in _WORDS.findall(str(name)))


def _holds_numbers(value: Any) -> bool:
    """Whether it is a container with numbers in it, at any depth."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(isinstance(inner, int | float | np.number) or _holds_numbers(inner) for inner in value)
    shape = getattr(value, "shape", ())
    return bool(shape) and 0 not in shape and getattr(value.dtype, "kind", "f") in "iuf"


def _is_raster(value: Any, height: int, width: int) -> bool:
    """Whether two of its axes have about the image's shape, at any scale and either way round."""
    if isinstance(value, Image.Image):
        return True
    shape = tuple(getattr(value, "shape", ()))
    if len(shape) < 2:
        return False
    candidates = [shape[:2], shape[-2:]]
    if len(shape) == CLIP_AXES:
        candidates.append(shape[1:3])
    for sides in candidates:
        if sides == (height, width):
            return True
        if min(sides) >= _SMALLEST_RASTER:
            stretch = max(sides) / min(sides) / (max(height, width) / min(height, width))
            if 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH:
                return True
    return False


def _is_table_of_coordinates(value: Any) -> bool:
    shape = tuple(getattr(value, "shape", ()))
    return len(shape) in (2, 3) and shape[-1] in _ROW_LENGTHS and shape[-2:] not in _MATRICES and _holds_numbers(value)


def _geometry_in(name: object, value: Any, height: int, width: int) -> str | None:
    """What it seems to be, or to hold: a "raster" or "coordinates"."""
    if _CORNER_NAME.fullmatch(str(name)) or (_names_geometry(name) and _holds_numbers(value)):
        return "raster" if _is_raster(value, height, width) and min(np.shape(value)) > 6 else "coordinates"
    if isinstance(value, Mapping):
        inner = list(value.items())
    elif isinstance(value, list | tuple):
        inner = [("", first) for first in value[:1]]
    elif _is_raster(value, height, width):
        return "raster"
    else:
        return "coordinates" if _is_table_of_coordinates(value) else None
    return next(filter(None, (_geometry_in(key, one, height, width) for key, one in inner)), None)


def _remedy(name: str, value: Any, found: str) -> str:
    leave = "Or say 'plain' to leave it as it is, or leave it out of fields"
    is_nested = isinstance(value, Mapping) or (isinstance(value, list | tuple) and isinstance(value[0], Mapping))
    if is_nested:
        return (
            "Give what it holds as fields of their own, such as 'boxes' (x1, y1, x2, y2): an earlier Map can, "
            f"and so does torchvision's wrap_dataset_for_transforms_v2. Or give field_kinds={{{name!r}: 'plain'}} to "
            "leave it as it is, or leave it out of fields"
        )
    if found == "raster":
        kinds = f"field_kinds={{{name!r}: 'mask'}}, 'photo', 'depth', 'flow' or 'image'"
        return f"If it covers the image, at any whole scale, give {kinds}. {leave}"
    return f"Give field_kinds={{{name!r}: 'boxes'}} for x1, y1, x2, y2 in pixels, 'keypoints' or 'points'. {leave}"


def refuse_geometry(
    name: str, column: Column, samples: NDArray[np.int64], heights: NDArray[np.int64], widths: NDArray[np.int64]
) -> None:
    """Refuse an undeclared field that looks like coordinates or a raster. It is for steps that move pixels."""
    rows = len(column) if isinstance(column, list | Ragged) else 1  # in an array, all rows have one shape
    for row in range(rows):
        value = column[row]
        if isinstance(value, str | bytes):
            continue
        if found := _geometry_in(name, value, int(heights[row]), int(widths[row])):
            cause = f"the steps move the image's pixels, and the field {name!r} would not follow them"
            raise BadSample(int(samples[row]), f"{cause}. {_remedy(name, value, found)}")


def refuse_per_object(name: str, column: Column, counts: NDArray[np.int64], sample: int) -> None:
    """Refuse an undeclared field that has a value for each object. It is for when `sample` gains or loses objects.

    `counts` has each row's number of objects.
    """
    if name in _NEVER_PER_OBJECT:
        return
    if all(_has_length(column[row], count) for row, count in enumerate(counts.tolist())):
        cause = f"the field {name!r} has a value for each object, and the steps change which objects there are"
        remedy = f"Give field_kinds={{{name!r}: 'object'}}, or 'plain' to leave it as it is"
        raise BadSample(sample, f"{cause}. {remedy}")


def _has_length(value: Any, count: int) -> bool:
    if isinstance(value, Mapping):
        return any(_has_length(inner, count) for inner in value.values())
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return is_sequence and len(value) == count
