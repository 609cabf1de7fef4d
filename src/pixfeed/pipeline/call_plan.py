"""The plan of one call, which moves an image and its targets with no job, stage or back end in between."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.between_arrays import run_between_arrays
from pixfeed.fields.bare_points import move_points
from pixfeed.fields.follow import Moving, follow
from pixfeed.pipeline.call_masks import CallMask, moved_mask
from pixfeed.pipeline.drawn import Drawn, Shape
from pixfeed.support.addresses import address_of


class Followed(NamedTuple):
    """What has become of some objects. `fields/follow.py` lists the fates."""

    fates: NDArray[np.uint8]
    point_fates: NDArray[np.uint8]
    transform: NDArray[np.float64]  # from the source to the output


class CallPlan:
    """A row of what the `head` of the steps has drawn, if they are cut in two, and a row of what the rest have.

    `shape` is that of the result. If a method returns None or raises, the caller must use the runner to learn why.
    """

    __slots__ = ("_head", "_head_row", "_shape", "_source", "_tail", "_tail_row")

    def __init__(
        self, source: NDArray[Any], shape: Shape, head: Drawn | None, head_row: int, tail: Drawn, tail_row: int
    ) -> None:
        self._shape = shape
        self._source = source
        self._head = head
        self._head_row = head_row
        self._tail = tail
        self._tail_row = tail_row

    @property
    def is_one_image(self) -> bool:
        """Whether the result is not several crops. Only then can targets follow."""
        return self._tail.draft.grouping == "single"

    @property
    def decides_by_targets(self) -> bool:
        """Whether it holds only for a sample with no objects."""
        return self._tail.decides_by_targets or (self._head is not None and self._head.decides_by_targets)

    def image(self, source: NDArray[Any]) -> NDArray[Any] | None:
        """Run all the steps on the planned image, or on another of its shape and type."""
        head = self._head
        tail = self._tail
        out = np.empty(self._shape, tail.dtype)
        expects = _overlap(head.expects, tail.expects) if head and head.expects else tail.expects
        head_table = head.table if head else None
        has_run = run_between_arrays(head_table, self._head_row, tail.table, self._tail_row, source, out, expects)
        return out if has_run else None

    def mask(self, mask: CallMask) -> NDArray[Any]:
        """Move a mask, by taking the nearest pixel's bytes. Raises BadSample."""
        head = self._head.masks.table_for(mask.array, mask.fill) if self._head else None
        tail = self._tail.masks.table_for(mask.array, mask.fill)
        return moved_mask(mask.array, self._shape[:2], head, self._head_row, tail, self._tail_row)

    def objects(self, count: int, boxes: NDArray[np.float64] | None, points: NDArray[np.float64] | None) -> Followed:
        """Move so many objects' (n, 4) boxes and (n, K, 3) keypoints, which must be C-contiguous, in place."""
        point_count = 0 if points is None else points.shape[1]
        followed = Followed(np.zeros(count, np.uint8), np.zeros((count, point_count), np.uint8), np.empty((3, 3)))
        starts = np.array((0, count))
        visibilities = np.empty(count)
        field_memory = self._field_memory()
        moving = np.zeros(1, Moving.dtype)
        moving["transforms"] = address_of(followed.transform)
        moving["starts"] = address_of(starts)
        moving["fates"] = address_of(followed.fates)
        moving["visibilities"] = address_of(visibilities)
        moving["field_memory"] = address_of(field_memory)
        if boxes is not None:
            moving["boxes"] = address_of(boxes)
        if points is not None:
            moving["points"] = address_of(points)
            moving["point_count"] = point_count
            moving["point_fates"] = address_of(followed.point_fates)
        requests = self._geometry()
        size = np.array(self._source.shape[:2])
        follow(moving, requests, len(requests), 1, size, size[1:], is_long=len(field_memory) > 0)
        return followed

    def points(self, points: NDArray[Any], rule: int) -> NDArray[np.float32]:
        """Return (n, 2) points after the steps, by one of the rules in `fields/bare_points.py`."""
        moved = np.array(points, np.float64, order="C")
        requests = self._geometry()
        size = np.array(self._source.shape[:2])
        starts = np.array((0, len(moved)))
        move_points(moved, starts, rule, requests, len(requests), 1, size, size[1:], self._field_memory())
        return moved.astype(np.float32)

    def _geometry(self) -> NDArray[np.int64]:
        requests: NDArray[np.int64] = self._tail.geometry[self._tail_row]
        if self._head is None:
            return requests.copy()
        return np.ascontiguousarray(np.concatenate([self._head.geometry[self._head_row], requests]))

    def _field_memory(self) -> NDArray[np.uint8]:
        """Points go through one field of displacements at a time, so the head's and the tail's may share memory."""
        memory = self._tail.draft.field_memory()
        return max(memory, self._head.draft.field_memory(), key=len) if self._head else memory


def _overlap(limits: tuple[float, float], others: tuple[float, float] | None) -> tuple[float, float]:
    return (max(limits[0], others[0]), min(limits[1], others[1])) if others else limits
