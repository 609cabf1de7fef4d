"""The keywords that an Albumentations `Compose` hands to its transforms, as a sample's fields, and back.

`translation/albumentations/targets.py` describes those keywords, and goes the other way.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.forms import with_axes_of
from pixfeed.fields.schema import Schema
from pixfeed.translation.albumentations.targets import BOX_COLUMNS, box_scales

_PICTURE_KINDS = {"image": "photo", "mask": "mask", "masks": "mask"}
_OTHER_PICTURES = ("images", "volume", "volumes", "mask3d", "masks3d")
_IMAGE_TYPES = (np.uint8, np.float32)

# A plan moves one list of objects, so all the tables of boxes are joined. Each box has its row's number beside it.
_BOXES = "<boxes>"
_BOX_ROWS = "<box rows>"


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

    def _given(self, keywords: dict[str, Any], *targets: str) -> dict[str, NDArray[Any]]:
        """Return the keywords that are such targets. An empty list of masks or of keypoints is left as it is."""
        return {
            name: value
            for name, value in keywords.items()
            if self._targets.get(name) in targets and value is not None and len(value)
        }

    def can_stand_for(self, keywords: dict[str, Any]) -> bool:
        """Tell whether steps would treat these keywords as Albumentations does."""
        image = keywords.get("image")
        if not isinstance(image, np.ndarray) or image.dtype not in _IMAGE_TYPES:
            return False
        if self._given(keywords, *_OTHER_PICTURES) or any(
            name in keywords and name not in self._targets for name in ("bboxes", "keypoints")
        ):
            return False
        pictures = [*self._given(keywords, "image", "mask").values()]
        pictures += [stack[0] for stack in self._given(keywords, "masks").values()]
        return all(isinstance(one, np.ndarray) and one.shape[:2] == image.shape[:2] for one in pictures)

    def sample_of(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return the sample for the steps. A stack of masks is one mask with many channels."""
        sample: dict[str, Any] = {name: plain_image(one) for name, one in self._given(keywords, "image").items()}
        sample |= self._given(keywords, "mask")
        for name, stack in self._given(keywords, "masks").items():
            channels = np.moveaxis(np.asarray(stack), 0, 2)
            sample[name] = channels.reshape(*channels.shape[:2], -1)
        for name, table in self._given(keywords, "keypoints").items():
            sample[name] = table[:, :2]
        if "bboxes" in self._targets:
            corners = [table[:, :BOX_COLUMNS] for table in self._given(keywords, "bboxes").values()]
            sample[_BOXES] = np.concatenate([np.zeros((0, BOX_COLUMNS)), *corners]) * box_scales(sample["image"])
            sample[_BOX_ROWS] = np.arange(len(sample[_BOXES]))
        return sample

    def keywords_of(self, sample: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords after the steps, each in the form that it had `before`."""
        keywords = dict(before)
        for name, image in self._given(before, "image").items():
            keywords[name] = with_axes_of(image, sample[name])
        for name in self._given(before, "mask"):
            keywords[name] = sample[name]
        for name, stack in self._given(before, "masks").items():
            channels = sample[name].reshape(*sample[name].shape[:2], len(stack), *stack[0].shape[2:])
            keywords[name] = np.ascontiguousarray(np.moveaxis(channels, 2, 0))
        for name, table in self._given(before, "keypoints").items():
            moved = np.column_stack([sample[name], table[:, 2:]])
            keywords[name] = moved[~np.isnan(moved[:, 0])]

        first_row = 0
        for name, table in self._given(before, "bboxes").items():
            rows = sample[_BOX_ROWS] - first_row
            is_own = (rows >= 0) & (rows < len(table))
            corners = sample[_BOXES][is_own] / box_scales(sample["image"])
            keywords[name] = np.column_stack([corners, table[rows[is_own], BOX_COLUMNS:]])
            first_row += len(table)
        return keywords
