"""The forms in which a batch's targets are handed over: the boxes' format, the masks' type, `area` and `target`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.fields.box_formats import BOX_FORMATS, CORNERS, NORMALISED, in_format
from pixfeed.fields.names import Fields
from pixfeed.fields.schema import Schema
from pixfeed.sources.base import Source
from pixfeed.support.arguments import one_of
from pixfeed.support.dtypes import dtype_name
from pixfeed.support.tensors import is_tensor

BACKGROUND = "background"

_MASK_TYPES = ("int64", "int32", "int16", "uint8", "bool", "float32")
_BACKGROUND_NAMES = (BACKGROUND, "bg")  # in any case, and between any underscores
# The keys of torchvision's dicts. Its models and its COCO evaluator want these types, and `image_id` as a plain value.
_TYPES = {
    "boxes": np.float32,
    "labels": np.int64,
    "masks": np.uint8,
    "keypoints": np.float32,
    "area": np.float32,
    "iscrowd": np.int64,
}
_DEFAULTS = {"labels": 1, "iscrowd": 0}  # where samples do not say: all objects are of one class, and none is a crowd
_CLASS_WORDS = re.compile("label|class|categor|cls", re.IGNORECASE)


def _each(function: Callable[[NDArray[Any]], Any], values: Any) -> Any:
    """Apply a function to an array, or to each in any nest of lists."""
    return [_each(function, inner) for inner in values] if isinstance(values, list) else function(values)


def _areas(corners: NDArray[Any]) -> Any:
    return (corners[:, 2:] - corners[:, :2]).prod(axis=1)


def _for_each_box(value: int, corners: NDArray[Any]) -> NDArray[np.int64]:
    return np.full(len(corners), value)


@dataclass(frozen=True)
class TargetForms:
    """What is done to finished fields, in which boxes are corners and classes have the source's numbers."""

    boxes: str  # the field that has them
    box_format: str
    masks: tuple[str, ...]  # the fields that get `mask_dtype`
    mask_dtype: str | None
    target_fields: Mapping[str, tuple[str, ...]]  # each key of `target` takes the first of its fields that is there
    classes: Sequence[str]  # the source's

    @property
    def has_background(self) -> bool:
        """Whether the source's class 0 is the background already."""
        return bool(self.classes) and self.classes[0].strip("_").lower() in _BACKGROUND_NAMES

    @property
    def target_classes(self) -> list[str]:
        """The name of each of the labels in `target`."""
        is_shifted = self.target_fields.get("labels") != ("labels",) and not self.has_background
        return [BACKGROUND, *self.classes] if is_shifted and self.classes else list(self.classes)

    def wanted_for(self, names: Sequence[str], known: Collection[str], is_open: bool) -> tuple[str, ...]:
        """The fields that the steps must give, for these to be handed over. If it `is_open`, any may turn up."""
        wanted = [*names, *(name for candidates in self.target_fields.values() for name in candidates)]
        if "area" in wanted and "area" not in known:
            wanted.append(self.boxes)
        if self.box_format == NORMALISED and (is_open or self.boxes in wanted):
            wanted.append("image_size")
        return tuple(name for name in dict.fromkeys(wanted) if is_open or name in known)

    def converted(self, fields: Fields, wants_area: bool) -> Fields:
        """A batch's fields in the forms that were asked for. `target` has a column for each key, for `as_dicts`."""
        fields = dict(fields)
        for name in fields.keys() & self.masks:
            fields[name] = _each(partial(self._cast_mask, name), fields[name])
        if self.boxes not in fields:
            return fields
        if (wants_area or "area" in self.target_fields) and "area" not in fields:
            fields["area"] = _each(_areas, fields[self.boxes])
        fields[self.boxes] = in_format(fields[self.boxes], self.box_format, fields.get("image_size"))
        if self.makes_target(fields):
            fields["target"] = self._target_columns(fields)
        return fields

    def makes_target(self, fields: Fields) -> bool:
        """Users' code may have made a field of that name itself."""
        return bool(self.target_fields) and "target" not in fields

    def to_show(self, fields: Fields) -> Fields:
        """The objects of a batch that has yet to be converted, if `show` could not read them afterwards."""
        if self.boxes not in fields or not (self.target_fields or self.box_format != CORNERS):
            return {}
        drawn = {"boxes": self.boxes, "box_labels": "box_labels", "keypoints": "keypoints"}
        drawn["instance_masks"] = self.target_fields.get("masks", ["instance_masks"])[0]
        return {shown: fields[name] for shown, name in drawn.items() if name in fields}

    def _cast_mask(self, name: str, mask: Any) -> Any:
        if is_tensor(mask):  # a GPU has made it
            import torch

            cast = mask.to(getattr(torch, str(self.mask_dtype)))
        else:
            cast = mask.astype(self.mask_dtype, copy=False)
        if not np.can_cast(dtype_name(mask.dtype), dtype_name(cast.dtype)) and (cast != mask).any():
            raise ValueError(f"{name} has the value {mask[cast != mask][0]}, which is no {self.mask_dtype}")
        return cast

    def _target_columns(self, fields: Fields) -> Fields:
        columns = {}
        for key, candidates in self.target_fields.items():
            name = next((name for name in candidates if name in fields), None)
            if name == "image_id":
                columns[key] = np.asarray(fields[name]).ravel().tolist()
            elif name == "box_labels":
                columns[key] = _each(self._after_background, fields[name])
            elif name:
                columns[key] = _each(partial(np.asarray, dtype=_TYPES[key]), fields[name])
            elif key in _DEFAULTS:
                columns[key] = _each(partial(_for_each_box, _DEFAULTS[key]), fields[self.boxes])
        return columns

    def _after_background(self, labels: NDArray[Any]) -> NDArray[np.int64]:
        """torchvision's models take class 0 for the background, and would learn never to find it."""
        if labels.dtype.kind not in "biuf" or labels.ndim != 1:
            raise ValueError(f"target needs a class number for each box, and box_labels has {labels!r:.80}")
        numbers = labels.astype(np.int64) + (0 if self.has_background else 1)
        if (numbers < 1).any():
            first = f"class 0, {printable(self.classes[0])!r}," if self.has_background else "a negative class"
            raise ValueError(
                f"an object has {first} which torchvision's models take for the background. Give the source classes= "
                "with just the objects' classes, none of them first under that name; target then adds the background"
            )
        return numbers


def as_dicts(columns: Fields, has_views: bool) -> list[Any]:
    """The field `target` from its columns: a dict for each image, in lists that are nested as the images' are."""
    image_ids = columns.get("image_id")
    by_object = {key: column for key, column in columns.items() if key != "image_id"}

    def rows_of(nested: Fields) -> list[Fields]:
        return [dict(zip(nested, values, strict=True)) for values in zip(*nested.values(), strict=True)]

    def of_sample(values: Fields, number: int) -> Any:
        if isinstance(values["boxes"], list):  # its crops
            return [of_sample(crop, number) for crop in rows_of(values)]
        return values if image_ids is None else values | {"image_id": image_ids[number]}

    def of_view(view: Fields) -> list[Any]:
        return [of_sample(values, number) for number, values in enumerate(rows_of(view))]

    return list(map(of_view, rows_of(by_object))) if has_views else of_view(by_object)


def checked_forms(
    source: Source,
    schema: Schema,
    names: Collection[str],
    known: Collection[str],
    is_open: bool,
    box_format: str,
    mask_dtype: Any,
    target_keys: Sequence[str] | None,
) -> TargetForms:
    """From the Loader's arguments of the last three names, for batches of these `names` among the `known` fields."""
    if one_of("box_format", box_format, BOX_FORMATS) == CORNERS:
        box_format = schema.box_format
    elif schema.box_format not in (CORNERS, box_format):
        raise ValueError(f"a transform converts boxes to {schema.box_format!r}, so leave out box_format={box_format!r}")
    if box_format == NORMALISED and "image_size" in source.field_names:
        raise ValueError(f'{box_format=} needs the field "image_size", and {source} has its own; rename that')
    if mask_dtype is not None:
        mask_dtype = one_of("mask_dtype", dtype_name(mask_dtype), _MASK_TYPES)

    boxes = _of_kind("boxes", schema, known)
    made = [name for name in ("target", "area") if name in names and name not in known]
    if made and boxes not in known and not is_open:
        remedy = 'For segmentation, give fields=("image", "mask") and mask_dtype="int64"'
        raise ValueError(f"the field {made[0]!r} is made from boxes, and {source} has none. {remedy}")
    if target_keys is not None and "target" not in made:
        raise ValueError('target_keys chooses what the field "target" holds, so give fields=("image", "target") too')

    target_fields = _target_fields(source, schema, known, is_open, target_keys) if "target" in made else {}
    masks = [name for name in (*known, "mask") if mask_dtype and schema.kind(name).name in ("mask", "binary_mask")]
    return TargetForms(boxes, box_format, tuple(masks), mask_dtype, target_fields, source.classes)


def _of_kind(kind: str, schema: Schema, known: Collection[str]) -> str:
    """The name of the field of this kind; or, if there is none yet, the name that would make one so."""
    return next((name for name in known if schema.kind(name).name == kind), kind)


def _target_fields(
    source: Source, schema: Schema, known: Collection[str], is_open: bool, keys: Sequence[str] | None
) -> dict[str, tuple[str, ...]]:
    if keys is not None and (isinstance(keys, str) or "boxes" not in keys):
        raise ValueError(f'target_keys must have "boxes" among them, such as ("boxes", "labels"), not {keys!r}')
    candidates: dict[str, tuple[str, ...]] = {
        "boxes": (_of_kind("boxes", schema, known),),
        "labels": ("box_labels", "labels"),
        "masks": (_of_kind("instance_masks", schema, known), "masks"),
        "keypoints": (_of_kind("keypoints", schema, known),),
        **{key: (key,) for key in ("area", "iscrowd", "image_id")},
    }
    chosen = {}
    for key in candidates if keys is None else keys:
        names = candidates[one_of("each of target_keys", key, candidates)]
        present = [name for name in names if name in known]
        if keys is not None and key in ("masks", "keypoints") and not present and not is_open:
            raise ValueError(f"target_keys names {key!r}, and {source} has none")
        if key == "labels" and not present and (others := [name for name in known if _CLASS_WORDS.search(name)]):
            cause = f'target takes its labels from the field "box_labels", and {source} has only {others[0]!r}'
            raise ValueError(f'{printable(cause)}. Rename that, or leave "labels" out of target_keys')
        chosen[key] = tuple(present[:1]) or names
    return chosen
