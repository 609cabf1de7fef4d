"""What each field is, which decides how it follows the pixels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pixfeed.fields.skeleton import Skeleton, checked_skeleton
from pixfeed.support.arguments import one_of, whole

LAYERS = ("image", "photo", "mask", "binary_mask")  # fields that cover the image
SHAPES = ("boxes", "keypoints", "instance_masks")  # the first of these that a sample has says where its objects are
OBJECTS = (*SHAPES, "object")  # fields with a value for each object
POINTS = ("points", "pixel_points")  # the second are torchvision's KeyPoints, which a flip takes to width - 1 - x
KINDS = (*LAYERS, *OBJECTS, "points", "plain")  # that users may name
PERSON = ("person_center", "person_height")
GEOMETRY = ("image_size", "source_size", "transform")  # made from the plan

BUILT_IN = {
    "mask": "mask",
    "mask_all": "binary_mask",
    **{name: name for name in SHAPES},
    **dict.fromkeys(("box_labels", "iscrowd", "difficult"), "object"),
    **dict.fromkeys(PERSON, "person"),
}


@dataclass(frozen=True)
class Rules:
    skeleton: Skeleton | None = None
    mask_fill: int | None = None  # the user's
    declared: Mapping[str, str] = field(default_factory=dict)  # the user's `field_kinds`
    inferred: Mapping[str, str] = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)  # that the steps ask for, by kind
    # A source's fill for a mask, by its name and the number of Maps before it. With none, each mask is judged alone.
    usual_mask_fill: Callable[[str, int], int] | None = None
    maps_passed: int = 0
    has_people: bool = False  # whether it is a pose source, whose `mask` weights the loss

    def kind(self, name: str) -> str:
        return self.declared.get(name) or self.inferred.get(name) or BUILT_IN.get(name, "plain")

    def named(self, kind: str, names: Iterable[str]) -> str | None:
        """The first of these fields that is of that kind."""
        return next((name for name in names if self.kind(name) == kind), None)

    def with_inferred(self, kinds: Mapping[str, str]) -> "Rules":
        """What was inferred earlier stands."""
        return replace(self, inferred={**kinds, **self.inferred}) if kinds else self


def checked_rules(skeleton: Any, mask_fill: int | None, field_kinds: Mapping[str, str] | None) -> Rules:
    if not isinstance(field_kinds, Mapping | None):
        raise TypeError(f"field_kinds must be a dict such as {{'depth': 'image'}}, not {field_kinds!r}")
    declared = {}
    for name, kind in (field_kinds or {}).items():
        one_of(f"field_kinds[{name!r}]", kind, KINDS)
        if name == "image" or (name in ("index", *GEOMETRY) and kind != "plain"):
            raise ValueError(f"pixfeed makes the field {name!r} itself, so field_kinds cannot name it")
        declared[name] = name if kind == "object" and name in SHAPES else kind
    if mask_fill is not None:
        mask_fill = whole(
            "mask_fill", int(mask_fill) if isinstance(mask_fill, bool) else mask_fill, -(2**63), 2**63 - 1
        )
    return Rules(checked_skeleton(skeleton), mask_fill, declared)
