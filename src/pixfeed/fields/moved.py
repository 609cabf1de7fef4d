"""A job's objects and people after the steps so far, for each output row."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.follow import KEPT, OUTSIDE, Moving, follow
from pixfeed.fields.given import Given
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Targets
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Column, Ragged
from pixfeed.support.tensors import as_array

_NO_SKELETON = (
    "the steps mirror it, so its left and right keypoints must trade places, and nothing says which they are. Give "
    'skeleton="coco", "mpii" or a list of pairs such as [(1, 2), (3, 4)]; or skeleton=[] if there are no pairs'
)


class Moved:
    """Every object is here, with its fate, since one that has left the picture may still paint a map."""

    def __init__(self, given: Given, draft: Draft) -> None:
        self._given, self._copies, now = given, draft.copies, draft.images()
        self._sources = np.arange(len(given.counts)).repeat(draft.copies)
        self._sizes = np.stack([now.width, now.height], axis=1)
        self._positions = Ragged(np.arange(given.numbers.starts[-1]), given.numbers.starts).take(self._sources)
        self.starts, count = self._positions.starts, len(self._positions.values)
        self.transforms, self.fates = np.empty((len(self._sources), 3, 3)), np.zeros(count, np.uint8)
        self._boxes = self._coordinates(given.boxes)
        self._points = self._coordinates(given.keypoints)
        point_count = 0 if self._points is None else self._points.shape[1]
        self._point_fates = np.zeros((count, point_count), np.uint8)
        self._draft = draft
        self._follow(
            transforms=self.transforms,
            starts=self.starts,
            fates=self.fates,
            boxes=self._boxes,
            visibilities=np.ones(count),
            points=self._points,
            point_count=point_count,
            point_fates=self._point_fates,
        )
        if self._boxes is None and self._points is not None:
            labelled = self._points[..., 2] > 0
            self.fates[labelled.any(axis=1) & ~(labelled & (self._point_fates == KEPT)).any(axis=1)] = OUTSIDE

    def _follow(self, **fields: NDArray[Any] | int | None) -> None:
        """Run the kernel, with these fields of a Moving."""
        moving = np.zeros((), Moving.dtype)
        for name, value in fields.items():
            moving[name] = address_of(value) if isinstance(value, np.ndarray) else value or 0
        requests = self._draft.geometry()
        original = self._draft.original
        sizes = original.height[self._sources], original.width[self._sources]
        follow(moving, requests, len(requests), len(self._sources), *sizes)

    def _coordinates(self, field: Ragged | None) -> NDArray[np.float64] | None:
        return None if field is None else np.ascontiguousarray(field.values[self._positions.values], np.float64)

    def points(self, name: str, column: Column, mirrors_pixels: bool) -> list[NDArray[np.float32]]:
        """Each row's (..., 2) points. Those that are (objects, K, 2) lose the objects that are dropped."""
        transforms = np.empty_like(self.transforms)
        self._follow(transforms=transforms, starts=np.zeros_like(self.starts), mirrors_pixels=mirrors_pixels)
        moved = []
        for row, (sample, matrix) in enumerate(zip(self._sources.tolist(), transforms, strict=True)):
            points = as_array(column[sample]).astype(np.float64)
            points = points.reshape(0, 2) if points.shape == (0,) else points
            if points.shape[-1:] != (2,):
                raise BadSample(sample, f"its {name} have shape {points.shape}, but points are (..., 2): x and y")
            fates = self.fates[self.starts[row] : self.starts[row + 1]]
            if points.ndim == 3 and len(points) == len(fates):
                points = points[fates == KEPT]
            projected = points @ matrix[:, :2].T + matrix[:, 2]
            moved.append((projected[..., :2] / projected[..., 2:]).astype(np.float32))
        return moved

    def first_to_lose_objects(self) -> int | None:
        """The first sample of which an object is dropped."""
        dropped = self.fates != KEPT
        return int(self._sources[self._positions.owners[dropped.argmax()]]) if dropped.any() else None

    @cached_property
    def _determinants(self) -> NDArray[np.float64]:
        first, second, third = self.transforms.transpose(1, 0, 2)
        determinants: NDArray[np.float64] = (first * np.cross(second, third)).sum(axis=1)
        return determinants

    def field(self, name: str, skeleton: Skeleton | None) -> NDArray[Any]:
        """An object field for every object, kept or not. A keypoint that has been outside the picture is unlabelled."""
        kind = self._given.kinds[name]
        if kind == "boxes" and self._boxes is not None:
            return self._boxes.astype(np.float32)
        if kind == "keypoints":
            return self._keypoints(self._point_fates != KEPT, skeleton).astype(np.float32)
        values: NDArray[Any] = self._given.objects[name].values[self._positions.values]
        return values

    def joints(self, skeleton: Skeleton | None) -> NDArray[np.float64]:
        """Keypoints to paint. Those outside the picture count, but not those that padding has brought back into it."""
        assert self._points is not None
        places, sizes = self._points[..., :2], self._sizes[self._positions.owners, None]
        inside = ((places >= 0) & (places <= sizes)).all(axis=2)
        return self._keypoints(self._point_fates > np.where(inside, KEPT, OUTSIDE), skeleton)

    def _keypoints(self, lost: NDArray[np.bool_], skeleton: Skeleton | None) -> NDArray[np.float64]:
        assert self._points is not None
        points, owners = self._points.copy(), self._positions.owners
        points[lost & (points[..., 2] > 0), 2] = 0
        mirrored = (self._determinants < 0)[owners]
        if skeleton and len(points):
            try:
                skeleton.check_count(points.shape[1])
            except ValueError as error:
                raise BadSample(int(owners[0]) // self._copies, str(error)) from None
        if points.shape[1] > 1 and mirrored.any():
            if skeleton is None or skeleton.pairs is None:
                raise BadSample(int(owners[mirrored.argmax()]) // self._copies, _NO_SKELETON)
            points[mirrored] = points[mirrored][:, skeleton.mirror_order(points.shape[1])]
        return points

    def person(self, name: str) -> NDArray[np.float64]:
        given = self._given.person
        centres = given.get("person_center", np.zeros((len(self._given.counts), 2)))[self._sources]
        moved = (self.transforms[:, :, :2] * centres[:, None]).sum(axis=2) + self.transforms[:, :, 2]
        if name == "person_center":
            return np.asarray(moved[:, :2] / moved[:, 2:])
        return np.asarray(given[name][self._sources] * np.sqrt(abs(self._determinants / moved[:, 2] ** 3)))

    def people(self) -> NDArray[np.float64] | None:
        """Each row's primary person: as the sample says, or else its first object, or else the whole picture."""
        if len(self._given.person) == 2:
            return np.column_stack([self.person("person_center"), self.person("person_height")])
        if self._boxes is not None:
            extents = self._boxes
        elif self._points is not None:
            places, labelled = self._points[..., :2], self._points[..., 2:] > 0
            extents = np.hstack(
                [places.min(1, where=labelled, initial=1e300), places.max(1, where=labelled, initial=-1e300)]
            )
        else:
            return None
        usable = Ragged(extents, self.starts).where((self.fates == KEPT) & (extents[:, 3] >= extents[:, 1]))
        boxes = np.hstack([np.zeros(self._sizes.shape), self._sizes])
        boxes[usable.counts > 0] = usable.values[usable.starts[:-1][usable.counts > 0]]
        heights = np.where(boxes[:, 3] - boxes[:, 1] >= 1, boxes[:, 3] - boxes[:, 1], self._sizes[:, 1])
        return np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, heights])

    def for_steps(self) -> Targets:
        targets = Targets(people=self.people())
        return (
            targets
            if self._boxes is None
            else replace(targets, boxes=Ragged(self._boxes, self.starts).where(self.fates == KEPT))
        )
