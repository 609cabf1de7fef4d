"""The outlines and keypoints in Hugging Face's `objects`, which most sets have copied from COCO's files.

    {"bbox": [[302, 109, 73, 52]], "segmentation": [[[302, 109, 375, 109, 375, 161]]], "keypoints": [[310, 120, 2]]}

`annotated.outlines` describes an outline's forms. Points may also be lists of their own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.outlines import Outlines
from pixfeed.support.columns import Lazy, Ragged

OUTLINE_KEY = "segmentation"
KEYPOINTS_KEY = "keypoints"

_VISIBLE = 2


def instance_masks(outlines: list[list[Any]], starts: NDArray[np.int64], images: Images) -> Lazy:
    """Masks for the workers to draw. `outlines` has those of each sample's objects. Raises BadSample."""
    held = Outlines()
    for row, sample_outlines in enumerate(outlines):
        try:
            for outline in sample_outlines:
                held.add(_as_in_coco(outline))
        except (KeyError, TypeError, ValueError) as error:
            raise BadSample(row, f"its {OUTLINE_KEY} is neither polygons nor run lengths: {error}") from error
    return held.lazy_masks(Ragged(np.arange(starts[-1]), starts), images)


def _as_in_coco(outline: Any) -> Any:
    """An outline whose polygons are flat lists of coordinates."""
    if not isinstance(outline, list) or not outline or not isinstance(outline[0], list):
        return outline
    if all(len(point) == 2 and not isinstance(point[0], list) for point in outline):
        outline = [outline]
    return [np.ravel(polygon).tolist() for polygon in outline]


def keypoints_of(values: Any) -> NDArray[np.float32] | None:
    """One object's (K, 3) keypoints, or None if their form is unclear, as that of a flat list of pairs is."""
    try:
        points = np.array(values, np.float32)
    except (TypeError, ValueError):
        return None
    if points.ndim == 2 and points.shape[1] == 2:
        points = np.column_stack([points, _VISIBLE * points.any(axis=1)]).astype(np.float32)
    if points.ndim == 0 or points.ndim > 2 or points.size % 3 or (points.ndim == 2 and points.shape[1] != 3):
        return None
    points = points.reshape(-1, 3)
    if not np.isin(points[:, 2], (0, 1, _VISIBLE)).all():
        return None
    points[:, :2] += 0.5 * (points[:, 2:] > 0)  # COCO gives the number of a pixel, and here it is its centre
    return points


def keypoint_count(samples: list[list[Any]]) -> int:
    """How many keypoints these samples' objects have; 0 unless all that have any have the same number."""
    found = [keypoints_of(values) for sample in samples for values in sample if values]
    counts = {0 if points is None else len(points) for points in found}
    return counts.pop() if len(counts) == 1 else 0


def keypoints(samples: list[list[Any]], starts: NDArray[np.int64], count: int) -> Ragged:
    """The keypoints of each sample's objects. One that has none gets unlabelled ones. Raises BadSample."""
    all_points = np.zeros((starts[-1], count, 3), np.float32)
    for row, sample in enumerate(samples):
        for place, values in enumerate(sample, start=int(starts[row])):
            points = keypoints_of(values) if values else all_points[place]
            if points is None or len(points) != count:
                raise BadSample(row, f"its {KEYPOINTS_KEY} are not {count} points, as those of the first samples are")
            all_points[place] = points
    return Ragged(all_points, starts)
