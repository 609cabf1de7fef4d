"""Bare points, and the primary person of a pose sample. They move, and are never dropped for leaving the picture."""

from collections.abc import Mapping

import numpy as np

from pixfeed.fields.bare_points import CONTINUOUS, INDICES, MIRRORS_PIXELS, VISIBLE_INDICES, moved_points
from pixfeed.fields.kind import FieldKind, Follower, Movement, RowValues
from pixfeed.fields.kinds.objects import object_shapes
from pixfeed.support.columns import Column, Ragged
from pixfeed.support.tensors import as_array


class Points(FieldKind):
    """(..., 2) points. Those that are (objects, K, 2) lose the objects that are dropped."""

    name = "points"
    follows_pixels = True
    holds_coordinates = True
    needs_objects = True
    can_be_joined = False

    _rule = CONTINUOUS

    def depends_on(self, kinds: Mapping[str, FieldKind]) -> list[str]:
        return object_shapes(kinds)

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        objects = movement.objects
        assert objects is not None
        given = []
        for row in range(len(movement.plan.rows)):
            image = row // movement.plan.copies
            points = as_array(column[image]).astype(np.float64)
            if points.shape == (0,):
                points = points.reshape(0, 2)
            if points.shape[-1:] != (2,):
                cause = f"its {name} have shape {points.shape}, but points are (..., 2): x and y"
                raise movement.draft.original.error(cause, image)
            is_kept = objects.is_kept(row)
            if points.ndim == 3 and len(points) == len(is_kept):
                points = points[is_kept]
            given.append(points)
        starts = np.cumsum([0, *(points.size // 2 for points in given)])
        flat = np.concatenate([points.reshape(-1, 2) for points in given])
        moved = Ragged(moved_points(movement.draft, flat, starts, self._rule).astype(np.float32), starts).split()
        return RowValues(name, [points.reshape(before.shape) for points, before in zip(moved, given, strict=True)])


class PixelPoints(Points):
    """torchvision's KeyPoints, which a flip takes to `width - 1 - x`."""

    name = "pixel_points"
    is_public = False

    _rule = MIRRORS_PIXELS


class IndexPoints(Points):
    """Albumentations' keypoints, which flips and warps take to be the indices of pixels."""

    name = "index_points"
    is_public = False

    _rule = INDICES


class VisibleIndexPoints(IndexPoints):
    """The same, but NaN once they have been outside the picture."""

    name = "visible_index_points"

    _rule = VISIBLE_INDICES


class PersonCentre(FieldKind):
    """The x and y of the person that a pose sample is about."""

    name = "person_center"
    is_public = False
    follows_pixels = True
    holds_coordinates = True
    needs_objects = True

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        assert movement.objects is not None
        return RowValues(name, movement.objects.person_centres().astype(np.float32))


class PersonHeight(FieldKind):
    """It grows as the picture does at the person's centre."""

    name = "person_height"
    is_public = False
    follows_pixels = True
    needs_objects = True

    def depends_on(self, kinds: Mapping[str, FieldKind]) -> list[str]:
        return [name for name, kind in kinds.items() if isinstance(kind, PersonCentre)]

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        assert movement.objects is not None
        return RowValues(name, movement.objects.person_heights().astype(np.float32))
