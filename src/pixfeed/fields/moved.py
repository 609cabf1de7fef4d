"""Some samples' objects and people after the steps so far, for each output row."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.fields.bare_points import CONTINUOUS, moved_points
from pixfeed.fields.follow import EMPTY, FATES, FILTERED, KEPT, OUTSIDE, Moving, follow
from pixfeed.fields.objects import Objects
from pixfeed.fields.outlines.moved import MovedOutlines, moved_outlines
from pixfeed.fields.outlines.paths import or_else
from pixfeed.fields.outlines.rectangles import oriented_boxes_of
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Targets
from pixfeed.plan.requests import FLIP, KEEP_OBJECTS, NOTHING, RESCALE, TRANSPOSITION
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Ragged
from pixfeed.support.fork_safety import cached_property

_NO_SKELETON = (
    "the steps mirror it, so its left and right keypoints must trade places, and nothing says which they are. Give "
    'skeleton="coco", "mpii" or a list of pairs such as [(1, 2), (3, 4)]; or skeleton=[] if there are no pairs'
)
_BOX_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]  # the places of each one's x and y among a box's numbers
_KEEP_BOXES_TIGHT = (NOTHING, FLIP, TRANSPOSITION, RESCALE, KEEP_OBJECTS)  # the requests that neither turn nor cut


class MovedObjects:
    """Every object is here with its fate, kept or not, since one that has left the picture may still paint a map.

    The objects of all rows lie in flat arrays: those of row i are from `starts[i]` to `starts[i + 1]`.
    """

    def __init__(self, objects: Objects, draft: Draft) -> None:
        self._objects = objects
        self._draft = draft
        self.counts = objects.counts  # in each sample
        self._sample_rows = np.arange(len(self.counts)).repeat(draft.copies)  # where each row's sample is in `objects`
        now = draft.images()
        self._sizes = np.stack([now.width, now.height], axis=1)
        # For each row, its objects' places in the flat arrays of `objects`.
        self._places = Ragged(np.arange(objects.starts[-1]), objects.starts).take(self._sample_rows)
        self.starts = self._places.starts

        count = len(self._places.values)
        self._matrices = np.empty((len(self._sample_rows), 3, 3))  # which leave out any field of displacements
        self._fates = np.zeros(count, np.uint8)
        has_only_outlines = objects.outlines and not objects.has_own_boxes
        self.boxes = self._outlines.source_boxes if has_only_outlines else self._coordinates(objects.boxes)
        self._points = self._coordinates(objects.keypoints)
        point_count = 0 if self._points is None else self._points.shape[1]
        self._point_fates = np.zeros((count, point_count), np.uint8)
        self._follow(
            transforms=self._matrices,
            starts=self.starts,
            fates=self._fates,
            boxes=self.boxes,
            tight_boxes=self._outlines.tight_boxes if self._needs_outlines_for_boxes() else None,
            visibilities=np.ones(count),
            points=self._points,
            point_count=point_count,
            point_fates=self._point_fates,
            field_memory=draft.field_memory(),
        )
        if self.boxes is None and self._points is not None:
            is_labelled = self._points[..., 2] > 0
            is_left = is_labelled & (self._point_fates == KEPT)
            self._fates[is_labelled.any(axis=1) & ~is_left.any(axis=1)] = OUTSIDE

    def _needs_outlines_for_boxes(self) -> bool:
        if self._objects.outlines is None:
            return False
        kinds = self._draft.geometry()["kind"]
        return bool((kinds[..., None] != _KEEP_BOXES_TIGHT).all(axis=2).any())

    @cached_property
    def _outlines(self) -> MovedOutlines:
        assert self._objects.outlines is not None
        return moved_outlines(self._objects.outlines.paths, self._places, self._draft, not self._objects.has_own_boxes)

    def _coordinates(self, field: Ragged | None) -> NDArray[np.float64] | None:
        return None if field is None else np.ascontiguousarray(field.values[self._places.values], np.float64)

    def _follow(self, **fields: NDArray[Any] | int | None) -> None:
        """Run the kernel, with these fields of a Moving."""
        moving = np.zeros((), Moving.dtype)
        for name, value in fields.items():
            moving[name] = address_of(value) if isinstance(value, np.ndarray) else value or 0
        follow(moving, *self._draft.moves(), is_long=self._draft.has_fields)

    def _error(self, cause: str, number: int) -> BadSample:
        """For the sample that has this object."""
        return self._objects.images.error(cause, int(self._sample_rows[self._places.owners[number]]))

    @property
    def go_by_masks(self) -> bool:
        """Whether nothing but their instance masks can say which objects leave the picture."""
        return self.boxes is None and self._points is None

    @property
    def has_outlines(self) -> bool:
        return self._objects.outlines is not None

    def all_have_outlines(self, sample_row: int) -> bool:
        """Whether each of a sample's objects had one before the steps."""
        first, end = self._objects.starts[sample_row : sample_row + 2]
        return bool(np.diff(self._source_paths().starts[first : end + 1]).all())

    def _source_paths(self) -> Ragged:
        """Raises BadSample if there are no outlines, or one is damaged."""
        outlines = self._objects.outlines
        if outlines is None:
            raise self._objects.images.error("it has no 'polygons', from which to make masks or boxes")
        for sample_row, fault in outlines.faults.items():
            raise self._objects.images.error(fault, sample_row)
        return outlines.paths

    def paths(self) -> Ragged:
        """Every object's outline, cut to the picture. Raises BadSample."""
        self._source_paths()
        return self._outlines.paths

    def paths_to_draw(self) -> Ragged:
        """The same, but uncut if nothing has moved, since a cut may move an edge across a pixel's middle."""
        return self.paths() if self._draft.moves_pixels else self._source_paths().take(self._places.values)

    def oriented_boxes(self) -> NDArray[np.float64]:
        """Every object's. One with no outline gets its box. Raises BadSample."""
        paths = self.paths()
        assert self.boxes is not None
        is_missing = (paths.counts == 0) & (self._fates == KEPT)
        return oriented_boxes_of(or_else(paths, self.boxes[:, _BOX_CORNERS]) if is_missing.any() else paths)

    @property
    def keypoint_count(self) -> int | None:
        """For each object, if there are keypoints."""
        return None if self._points is None else int(self._points.shape[1])

    def fates_of(self, rows: range) -> NDArray[np.uint8]:
        """A view, through which instance masks may still drop objects."""
        return self._fates[self.starts[rows.start] : self.starts[rows.stop]]

    def is_kept(self, row: int) -> NDArray[np.bool_]:
        return np.asarray(self.fates_of(range(row, row + 1)) == KEPT)

    def kept(self, values: NDArray[Any], rows: range) -> list[NDArray[Any]]:
        """From a value for every object, an array for each of these rows with those of its kept objects."""
        starts = self.starts[rows.start : rows.stop + 1]
        in_rows = Ragged(values[starts[0] : starts[-1]], starts - starts[0])
        return in_rows.where(self.fates_of(rows) == KEPT).split()

    def kept_numbers(self, rows: range) -> Ragged:
        """For each of these rows, the places of its kept objects in the flat arrays."""
        starts = self.starts[rows.start : rows.stop + 1]
        return Ragged(np.arange(starts[0], starts[-1]), starts - starts[0]).where(self.fates_of(rows) == KEPT)

    def dropped(self, rows: range) -> Counter[str]:
        """How many objects of these rows had no area in the source, have left the picture, or were filtered out."""
        counts = np.bincount(self.fates_of(rows), minlength=len(FATES))
        return +Counter(empty=int(counts[EMPTY]), outside=int(counts[OUTSIDE]), filtered=int(counts[FILTERED]))

    def first_to_lose_objects(self) -> int | None:
        """The row, before the steps, of the first sample that loses an object, or that may yet."""
        if self.go_by_masks and self.counts.any() and self._draft.moves_pixels:
            return int(self.counts.argmax())
        is_dropped = self._fates != KEPT
        if not is_dropped.any():
            return None
        return int(self._sample_rows[self._places.owners[is_dropped.argmax()]])

    def values(self, name: str) -> NDArray[Any]:
        """A per-object field that the steps do not change, for every object."""
        values: NDArray[Any] = self._objects.values[name].values[self._places.values]
        return values

    @property
    def transforms(self) -> NDArray[np.float64]:
        """Each row's matrix from its source to its output. It is NaN where a field of displacements leaves none."""
        if not self._draft.has_fields:
            return self._matrices
        return np.where(self._draft.displaced_rows()[:, None, None], np.nan, self._matrices)

    @cached_property
    def _determinants(self) -> NDArray[np.float64]:
        """Of each row's transform. It is negative where the picture is mirrored."""
        first, second, third = self._matrices.transpose(1, 0, 2)
        determinants: NDArray[np.float64] = (first * np.cross(second, third)).sum(axis=1)
        return determinants

    def keypoints(self, skeleton: Skeleton | None) -> NDArray[np.float64]:
        """Every object's. A keypoint that has ever been outside the picture is unlabelled."""
        return self._keypoints_without(self._point_fates != KEPT, skeleton)

    def joints(self, skeleton: Skeleton | None) -> NDArray[np.float64]:
        """Keypoints to paint. Those outside the picture count, but not those that padding has brought back into it."""
        assert self._points is not None
        places = self._points[..., :2]
        sizes = self._sizes[self._places.owners, None]
        is_inside = ((places >= 0) & (places <= sizes)).all(axis=2)
        worst_allowed = np.where(is_inside, KEPT, OUTSIDE)
        return self._keypoints_without(self._point_fates > worst_allowed, skeleton)

    def _keypoints_without(self, is_lost: NDArray[np.bool_], skeleton: Skeleton | None) -> NDArray[np.float64]:
        """The keypoints with these unlabelled, and with left and right swapped in mirrored pictures."""
        assert self._points is not None
        points = self._points.copy()
        points[is_lost & (points[..., 2] > 0), 2] = 0
        count = points.shape[1]
        if skeleton and len(points):
            try:
                skeleton.check_count(count)
            except ValueError as error:
                raise self._error(str(error), 0) from None
        is_mirrored = (self._determinants < 0)[self._places.owners]
        if count > 1 and is_mirrored.any():
            if skeleton is None or skeleton.pairs is None:
                raise self._error(_NO_SKELETON, int(is_mirrored.argmax()))
            points[is_mirrored] = points[is_mirrored][:, skeleton.mirror_order(count)]
        return points

    @cached_property
    def _projected_centres(self) -> NDArray[np.float64]:
        """The primary person's centre in each row, as (x, y, depth). With none, the source's corner stands in."""
        centres = self._objects.person_centres
        if centres is None:
            centres = np.zeros((len(self.counts), 2))
        turned = (self._matrices[:, :, :2] * centres[self._sample_rows, None]).sum(axis=2)
        return np.asarray(turned + self._matrices[:, :, 2])

    def person_centres(self) -> NDArray[np.float64]:
        centres = self._objects.person_centres
        if centres is not None and self._draft.has_fields:
            starts = np.arange(len(self._sample_rows) + 1)
            return moved_points(self._draft, centres[self._sample_rows], starts, CONTINUOUS)
        return self._projected_centres[:, :2] / self._projected_centres[:, 2:]

    def person_heights(self) -> NDArray[np.float64]:
        assert self._objects.person_heights is not None
        area_scales = abs(self._determinants / self._projected_centres[:, 2] ** 3)
        return np.asarray(self._objects.person_heights[self._sample_rows] * np.sqrt(area_scales))

    def people(self) -> NDArray[np.float64] | None:
        """Each row's primary person, as centre x, centre y and height.

        That is the one that the sample names, or else its first object, or else the whole picture.
        """
        if self._objects.person_centres is not None and self._objects.person_heights is not None:
            return np.column_stack([self.person_centres(), self.person_heights()])
        extents = self._extents()
        if extents is None:
            return None
        usable = Ragged(extents, self.starts).where((self._fates == KEPT) & (extents[:, 3] >= extents[:, 1]))
        has_object = usable.counts > 0
        boxes = np.hstack([np.zeros(self._sizes.shape), self._sizes])
        boxes[has_object] = usable.values[usable.starts[:-1][has_object]]
        heights = boxes[:, 3] - boxes[:, 1]
        heights = np.where(heights >= 1, heights, self._sizes[:, 1])
        return np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, heights])

    def _extents(self) -> NDArray[np.float64] | None:
        """Every object's box, or else the box round its labelled keypoints."""
        if self.boxes is not None or self._points is None:
            return self.boxes
        places = self._points[..., :2]
        is_labelled = self._points[..., 2:] > 0
        lows = places.min(axis=1, where=is_labelled, initial=np.inf)
        highs = places.max(axis=1, where=is_labelled, initial=-np.inf)
        return np.hstack([lows, highs])

    def for_steps(self) -> Targets:
        """What a step may decide by."""
        is_kept = self._fates == KEPT
        boxes = None if self.boxes is None else Ragged(self.boxes, self.starts).where(is_kept)
        if self._points is None:
            return Targets(boxes, self.people())
        keypoints = self._points.copy()
        keypoints[self._point_fates != KEPT, 2] = 0
        return Targets(boxes, self.people(), Ragged(keypoints, self.starts).where(is_kept))
