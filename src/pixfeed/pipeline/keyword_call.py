"""A Pipeline's call with keywords, which answers in the form that Albumentations does."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from pixfeed.fields.forms import in_form, with_axes_of
from pixfeed.fields.schema import Schema
from pixfeed.pipeline.series import Series
from pixfeed.support.fork_safety import cached_property
from pixfeed.translation.registry import takes_keywords
from pixfeed.translation.translate import translation_of

_OWN_KEYPOINT_AXES = 3  # (objects, joints, 3)
_NO_IMAGE = np.empty(0)
_NO_FORMAT = (
    "nothing says which format bboxes are in. Make the Pipeline of an A.Compose with bbox_params, or give them as "
    "boxes=, with x1, y1, x2, y2 in pixels"
)


def has_tables_for(transform: Any, names: Collection[str], value_of: Callable[[str], Any]) -> bool:
    """Tell whether some fields are boxes or keypoints under a Compose's names, and not in pixfeed's own form."""
    if not takes_keywords(type(transform)):
        return False
    tables = {name for processor in transform.processors.values() for name in processor.data_fields if name in names}
    if tables == {"keypoints"}:
        return np.ndim(value_of("keypoints")) != _OWN_KEYPOINT_AXES
    return bool(tables)


class KeywordCall:
    """Steps that hold a Compose answer through it. Otherwise the keywords are the fields of a sample."""

    def __init__(self, items: list[Any], schema: Schema) -> None:
        self._schema = schema
        self._items = items
        self._suits_compose: dict[tuple[str, ...], bool] = {}  # by the names of a call's keywords
        self._compose = None
        if any(takes_keywords(type(item)) for item in items):
            from pixfeed.pipeline.compose_call import compose_call_for  # not at the top: it imports Albumentations

            self._compose = compose_call_for(items, schema)

    @cached_property
    def _gives_tensors(self) -> bool:
        return translation_of(self._items, "array").form == "tensor"

    def has_tables(self, sample: Mapping[str, Any]) -> bool:
        """Tell whether a sample has boxes or keypoints in the form that the Compose takes."""
        return any(has_tables_for(item, sample, sample.__getitem__) for item in self._items)

    def as_compose(
        self, keywords: dict[str, Any], series: Series, call: int, dropped: Counter[str]
    ) -> dict[str, Any] | None:
        """Return the answer, unless there is no Compose, or there are files or targets that only pixfeed knows."""
        names = tuple(keywords)
        if names not in self._suits_compose:
            self._suits_compose[names] = all(map(self._is_for_compose, names))
        if self._compose and self._suits_compose[names] and isinstance(keywords.get("image", _NO_IMAGE), np.ndarray):
            return self._compose(keywords, series, call, dropped)
        if "bboxes" in keywords and self._schema.is_undeclared("bboxes"):
            raise ValueError(_NO_FORMAT)
        return None

    def _is_for_compose(self, name: str) -> bool:
        kind = self._schema.kind(name)
        covers_image = name != "mask" and (kind.is_raster or kind.holds_coordinates or kind.is_costly)
        return self._compose is not None and (self._compose.knows(name) or not covers_image)

    def in_given_forms(self, sample: dict[str, Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """Return a finished sample with grey pictures as they came, or with tensors if a transform makes those."""
        for name, given in keywords.items():
            value = sample.get(name)
            is_photo = name == "image" or self._schema.kind(name) is self._schema.image_kind
            if not isinstance(value, np.ndarray) or not (is_photo or self._schema.kind(name).is_raster):
                continue
            if self._gives_tensors:
                sample[name] = in_form(value, "tensor") if is_photo else in_form(value[..., None], "tensor")[0]
            elif is_photo:
                sample[name] = with_axes_of(given, value)
        return sample
