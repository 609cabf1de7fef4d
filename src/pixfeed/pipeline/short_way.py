"""A Pipeline's short way, for a sample whose pictures are arrays and whose fields are of the usual kinds.

It gives just what the runner would, at a small part of the cost. It explains nothing: whatever is unusual or wrong is
left to the runner.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.bare_points import CONTINUOUS, INDICES, VISIBLE_INDICES
from pixfeed.fields.box_formats import in_format
from pixfeed.fields.follow import EMPTY, FILTERED, KEPT, OUTSIDE
from pixfeed.fields.masks_so_far import deciding_name
from pixfeed.fields.names import HIDDEN_FIELDS, PLAN_FIELDS
from pixfeed.fields.schema import Schema
from pixfeed.fields.undeclared import refuse_geometry
from pixfeed.pipeline.call_masks import CallMask
from pixfeed.pipeline.call_plan import CallPlan, Followed
from pixfeed.pipeline.plans_ahead import PlansAhead
from pixfeed.pipeline.series import Series

_NEAREST_KINDS = ("mask", "binary_mask", "depth")
_POINT_RULES = {"points": CONTINUOUS, "index_points": INDICES, "visible_index_points": VISIBLE_INDICES}
_KINDS = {"photo", *_NEAREST_KINDS, *_POINT_RULES, "boxes", "keypoints", "object", "plain", "undeclared"}
_CAUSES = {EMPTY: "empty", OUTSIDE: "outside", FILTERED: "filtered"}


class _Unusual(Exception):
    """The sample is for the runner."""


def short_way_for(names: tuple[str, ...], schema: Schema, needs: Collection[str]) -> "ShortWay | None":
    """Return the way for samples that have these fields beside the image, if there is one. `needs` are the steps'."""
    kinds = {name: schema.kind(name).name for name in names}
    counts = Counter(kinds.values())
    shapes = [counts["boxes"], counts["keypoints"]]
    is_usual = (
        counts.keys() <= _KINDS
        and kinds.keys().isdisjoint((*PLAN_FIELDS, *HIDDEN_FIELDS))
        and max(shapes) <= 1
        and (any(shapes) or not counts["object"])
        and not ("boxes" in needs and counts["keypoints"] > counts["boxes"])
        and not schema.dtypes
        and not schema.complete_skeleton
    )
    return ShortWay(kinds, schema) if is_usual else None


class ShortWay:
    """For samples with fields of these `kinds`, by name."""

    def __init__(self, kinds: dict[str, str], schema: Schema) -> None:
        def named(*wanted: str) -> list[str]:
            return [name for name, kind in kinds.items() if kind in wanted]

        self._schema = schema
        self._photos = named("photo")
        self._masks = {name: kinds[name] == "mask" for name in named(*_NEAREST_KINDS)}  # whether it may hold classes
        self._deciding_mask = deciding_name(kinds, schema)
        self._points = {name: _POINT_RULES[kinds[name]] for name in named(*_POINT_RULES)}
        self._boxes = next(iter(named("boxes")), None)
        self._keypoints = next(iter(named("keypoints")), None)
        self._per_object = named("boxes", "keypoints", "object")
        self._undeclared = named("undeclared")
        self.is_hopeless = False  # whether the steps have turned out to need the runner for such samples

    def run(
        self,
        plans: PlansAhead,
        image: NDArray[Any],
        sample: Mapping[str, Any],
        series: Series,
        call: int,
        dropped: Counter[str],
    ) -> dict[str, Any] | None:
        """Return the sample after the steps, with `image` in place of its own; or None if it is for the runner."""
        masks = {}
        for name, has_classes in self._masks.items():
            mask = sample[name]
            if not (_is_picture(mask) and mask.shape[:2] == image.shape[:2]):
                return None
            masks[name] = CallMask(mask, has_classes, self._schema.mask_fill)
        plan = plans.plan(image, series, call, masks[self._deciding_mask] if self._deciding_mask else None)
        if plan is None:
            return None
        if not plan.is_one_image or (self._per_object and plan.decides_by_targets):
            self.is_hopeless = True
            return None
        result = dict(sample)
        fates = None
        try:
            if self._undeclared:
                self._check_undeclared(image, sample)
            if self._per_object:
                fates = self._move_objects(plan, result)
            for name, rule in self._points.items():
                points = _numbers(sample[name])
                _require(points.shape[1:] == (2,))
                result[name] = plan.points(points, rule)
            for name, mask in masks.items():
                result[name] = plan.mask(mask)
            for name in self._photos:
                photo = sample[name]
                _require(_is_picture(photo) and (photo.dtype, np.atleast_3d(photo).shape) == (image.dtype, image.shape))
                result[name] = _made(plan.image(photo))
            result["image"] = _made(plan.image(image))
        except (_Unusual, BadSample):
            return None
        if fates is not None:
            dropped.update(_CAUSES[fate] for fate in fates.tolist() if fate != KEPT)
        return result

    def _check_undeclared(self, image: NDArray[Any], sample: Mapping[str, Any]) -> None:
        heights, widths = np.array(image.shape[:2])[:, None]
        for name in self._undeclared:
            refuse_geometry(name, [sample[name]], heights * 0, heights, widths)

    def _move_objects(self, plan: CallPlan, sample: dict[str, Any]) -> NDArray[np.uint8] | None:
        """Replace the sample's per-object fields. Returns the objects' fates, if any is dropped."""
        values = {name: np.asarray(sample[name]) for name in self._per_object}
        _require(all(one.ndim and (len(one) or one.ndim > 1 or one.dtype != np.float64) for one in values.values()))
        count, *other_counts = set(map(len, values.values()))
        _require(not other_counts)

        boxes = points = None
        if self._boxes:
            boxes = _numbers(values[self._boxes])
            _require(boxes.shape[1:] == (4,) and _are_finite(boxes))
            _require(not np.count_nonzero(boxes[:, 2:] < boxes[:, :2]))
        if self._keypoints:
            points = _numbers(values[self._keypoints])
            _require(points.ndim == 3 and points.shape[2] == 3 and _are_finite(points))
        followed = plan.objects(count, boxes, points)
        if boxes is not None and self._boxes:
            values[self._boxes] = in_format(boxes.astype(np.float32), self._schema.box_format)
        if points is not None and self._keypoints:
            values[self._keypoints] = self._finished_keypoints(points, followed)

        is_kept = followed.fates == KEPT
        for name, value in values.items():
            sample[name] = value.compress(is_kept, axis=0)
        if not np.count_nonzero(followed.fates):
            return None
        _require(all(isinstance(sample[name], str | int | float) for name in self._undeclared))
        return followed.fates

    def _finished_keypoints(self, points: NDArray[np.float64], followed: Followed) -> NDArray[np.float32]:
        """Unlabel those that have left the picture, and swap left and right in a mirrored one."""
        is_labelled = points[..., 2] > 0
        is_lost = is_labelled & (followed.point_fates != KEPT)
        if np.count_nonzero(is_lost):
            points[is_lost, 2] = 0
            if not self._boxes:
                followed.fates[is_lost.any(axis=1) & (is_lost == is_labelled).all(axis=1)] = OUTSIDE
        skeleton = self._schema.skeleton
        count = points.shape[1]
        try:
            if skeleton:
                skeleton.check_count(count)
        except ValueError:
            raise _Unusual from None
        if count > 1 and np.linalg.det(followed.transform) < 0:
            if skeleton is None or skeleton.pairs is None:
                raise _Unusual
            points = points[:, skeleton.mirror_order(count)]
        return points.astype(np.float32)


def _require(condition: object) -> None:
    if not condition:
        raise _Unusual


def _made(picture: NDArray[Any] | None) -> NDArray[Any]:
    if picture is None:
        raise _Unusual
    return picture


def _is_picture(value: Any) -> bool:
    if type(value) is not np.ndarray:
        return False
    return value.ndim in (2, 3) and value.size > 0 and value.dtype.kind in "biuf" and value.dtype.isnative


def _numbers(value: Any) -> NDArray[np.float64]:
    """Return a C-contiguous copy."""
    array = np.asarray(value)
    _require(array.dtype.kind in "iuf")
    return array.astype(np.float64, order="C")


def _are_finite(values: NDArray[np.float64]) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # which is quicker than `all` on so few
