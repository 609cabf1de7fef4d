"""Which kind each field is, and the options by which fields follow."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pixfeed.fields.box_formats import CORNERS
from pixfeed.fields.kind import FieldKind
from pixfeed.fields.kinds import flow, instance_masks, object_tables, objects, photo, plain, points, polygons, rasters
from pixfeed.fields.mask_fill import IGNORE
from pixfeed.fields.names import KIND_BY_NAME, OBJECT_SHAPES, PLAN_FIELDS
from pixfeed.fields.objects import Objects
from pixfeed.fields.skeleton import Skeleton, checked_skeleton
from pixfeed.plan.primitives import Images
from pixfeed.support.arguments import one_of, whole
from pixfeed.support.columns import Column

KINDS: dict[str, FieldKind] = {
    kind.name: kind
    for kind in (
        rasters.Raster(),
        photo.Photo(),
        rasters.Depth(),
        flow.Flow(),
        rasters.Mask(),
        rasters.BinaryMask(),
        objects.Boxes(),
        objects.Keypoints(),
        instance_masks.InstanceMasks(),
        polygons.Polygons(),
        polygons.OrientedBoxes(),
        objects.PerObject(),
        object_tables.ObjectTable("xywh"),
        object_tables.ObjectTable("xyxy"),
        points.Points(),
        points.PixelPoints(),
        points.IndexPoints(),
        points.VisibleIndexPoints(),
        points.PersonCentre(),
        points.PersonHeight(),
        plain.Plain(),
        plain.Undeclared(),
        plain.FinishedMaps(),
    )
}


@dataclass(frozen=True)
class Schema:
    """What is known of the fields. The user's options begin it, and the source and the steps add to it."""

    # The names of kinds, by field. What the user has declared overrules what was inferred, and that a field's name.
    declared: Mapping[str, str] = field(default_factory=dict)
    inferred: Mapping[str, str] = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)  # that the steps ask for, by kind
    box_format: str = CORNERS  # that they ask for, once all of them have run

    skeleton: Skeleton | None = None
    complete_skeleton: Callable[[Skeleton, int], Skeleton] | None = None  # from that and the number of keypoints

    mask_fill: int | None = None  # the user's
    mask_weights_loss: bool = False  # as the field "mask" of a pose sample does
    # The source's fill for a mask, by its name and by `maps_passed`. With none, each batch's masks are judged alone.
    survey_mask_fill: Callable[[str, int], int] | None = None
    maps_passed: int = 0  # how many Maps the samples have been through

    label_mixer: str | None = None  # a step that mixes labels, in words; then every batch's are probabilities
    class_count: int = 0  # the length of those
    label_smoothing: float = 0  # for the batches that no mixing step is chosen for

    def kind(self, name: str) -> FieldKind:
        return KINDS[self.declared.get(name) or self.inferred.get(name) or KIND_BY_NAME.get(name, "undeclared")]

    @property
    def image_kind(self) -> FieldKind:
        """The kind that the image itself is like."""
        return KINDS["photo"]

    def kinds(self, names: Iterable[str]) -> dict[str, FieldKind]:
        return {name: self.kind(name) for name in names}

    def is_undeclared(self, name: str) -> bool:
        return self.kind(name) is KINDS["undeclared"]

    def with_inferred(self, kinds: Mapping[str, str]) -> "Schema":
        """With these kinds too. What was inferred earlier stands."""
        return replace(self, inferred={**kinds, **self.inferred}) if kinds else self

    def with_finished_maps(self, names: Collection[str]) -> "Schema":
        """With these fields, which a step has drawn."""
        return replace(self, declared={**self.declared, **dict.fromkeys(names, "finished_maps")}) if names else self

    def usual_mask_fill(self, name: str, has_person: bool) -> int | None:
        """What a mask of class numbers is padded with, unless the user or a step says; None if nothing shows it."""
        if name == "mask" and (has_person or self.mask_weights_loss):
            return IGNORE
        return self.survey_mask_fill(name, self.maps_passed) if self.survey_mask_fill else None

    def objects_in(self, columns: Mapping[str, Column], images: Images) -> Objects:
        """The objects and people that these fields hold. Raises BadSample."""
        kinds = self.kinds(columns)
        values = {}
        for name, kind in kinds.items():
            flat = kind.flatten(name, columns[name], images)
            if flat is not None:
                values[name] = flat
        return Objects(values, columns, {name: kind.name for name, kind in kinds.items()}, images)


def checked_schema(skeleton: Any, mask_fill: int | None, field_kinds: Mapping[str, str] | None) -> Schema:
    """From the options that `Loader` and `Pipeline` share."""
    if not isinstance(field_kinds, Mapping | None):
        raise TypeError(f"field_kinds must be a dict such as {{'depth': 'depth'}}, not {field_kinds!r}")
    public = [name for name, kind in KINDS.items() if kind.is_public]
    declared = {}
    for name, kind in (field_kinds or {}).items():
        one_of(f"field_kinds[{name!r}]", kind, public)
        if name == "image" or (name in ("index", *PLAN_FIELDS) and kind != "plain"):
            raise ValueError(f"pixfeed makes the field {name!r} itself, so field_kinds cannot name it")
        is_shape = kind == "object" and name in OBJECT_SHAPES  # which is no less per object, and must still move
        declared[name] = name if is_shape else kind
    if isinstance(mask_fill, bool):
        mask_fill = int(mask_fill)
    if mask_fill is not None:
        mask_fill = whole("mask_fill", mask_fill, -(2**63), 2**63 - 1)
    return Schema(declared, skeleton=checked_skeleton(skeleton), mask_fill=mask_fill)
