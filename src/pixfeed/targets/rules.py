"""What each field is, which decides how it follows the pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pixfeed.arguments import one_of, whole
from pixfeed.targets.skeleton import Skeleton, checked_skeleton

LAYERS = ("image", "mask", "binary_mask")  # interpolated; nearest with `mask_fill`; nearest with zeros
KINDS = (*LAYERS, "object", "plain")
SHAPES = ("boxes", "keypoints", "instance_masks")  # the first of these that a sample has says where its objects are
PERSON = ("person_center", "person_height")
GEOMETRY = ("image_size", "source_size", "transform")  # made from the plan

_BUILT_IN = {
    "mask": "mask",
    "mask_all": "binary_mask",
    **dict.fromkeys((*SHAPES, "box_labels", "iscrowd", "difficult"), "object"),
    **dict.fromkeys(PERSON, "person"),
}


@dataclass(frozen=True)
class Rules:
    skeleton: Skeleton | None = None
    mask_fill: int = 255
    declared: Mapping[str, str] = field(default_factory=dict)

    def kind(self, name: str) -> str:
        return self.declared.get(name) or _BUILT_IN.get(name, "plain")


def checked_rules(skeleton: Any, mask_fill: int, field_kinds: Mapping[str, str] | None) -> Rules:
    if not isinstance(field_kinds, Mapping | None):
        raise TypeError(f"field_kinds must be a dict such as {{'depth': 'image'}}, not {field_kinds!r}")
    declared = {name: one_of(f"field_kinds[{name!r}]", kind, KINDS) for name, kind in (field_kinds or {}).items()}
    if reserved := declared.keys() & {"image", "index", *GEOMETRY}:
        raise ValueError(f"pixfeed makes the field {reserved.pop()!r} itself, so field_kinds cannot name it")
    fill = whole("mask_fill", int(mask_fill) if isinstance(mask_fill, bool) else mask_fill, -(2**63), 2**63 - 1)
    return Rules(checked_skeleton(skeleton), fill, declared)
