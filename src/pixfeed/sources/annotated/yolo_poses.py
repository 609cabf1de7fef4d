"""Tell rows with keypoints from polygons, in a YOLO data set that does not say which it has.

Both are a class and then many numbers. But all rows of poses are equally long, their visibilities are 0, 1 or 2, and
their points lie in the box that their first four numbers give.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.annotated.yolo_configuration import KeypointShape
from pixfeed.sources.annotated.yolo_labels import BOX_VALUES, has_visibilities, read_numbers

_FILES_CONSULTED = 200
_BOX_SLACK = 1.2  # joints may lie a little outside their box
_NEARLY_ALL = 0.9


def infer_keypoint_shape(label_files: Iterable[Path]) -> KeypointShape:
    """The shape that the rows show. Points with no visibilities are an error, since only the user can be sure."""
    files = list(islice(label_files, _FILES_CONSULTED))
    rows = [row for file in files for row in read_numbers(file) if len(row) > BOX_VALUES]
    if not rows:
        return KeypointShape()
    [(length, _)] = Counter(map(len, rows)).most_common(1)
    alike = [row for row in rows if len(row) == length]
    if 2 * sum(map(_is_pose_with_visibilities, alike)) > len(rows):
        return KeypointShape((length - BOX_VALUES) // 3, 3)
    if length % 2 == 0 and len(alike) > _NEARLY_ALL * len(rows) and _are_poses_without_visibilities(alike):
        points = (length - BOX_VALUES) // 2
        problem = f"the rows of {files[0]} and its like seem to be boxes with {points} keypoints, but may be polygons"
        raise ValueError(printable(f"{problem}. Give kpt_shape=({points}, 2), or kpt_shape=() for polygons"))
    return KeypointShape()


def _is_pose_with_visibilities(row: list[float]) -> bool:
    if not has_visibilities(row):
        return False
    could_be_polygon = len(row) % 2 == 0 and 2 not in row  # one with corners on the image's edges
    return not could_be_polygon or _points_are_in_box(row, 3)


def _are_poses_without_visibilities(rows: list[list[float]]) -> bool:
    # A small polygon's points are all near its first, but then so is its second, which would be the box's size.
    inside_count = sum(_points_are_in_box(row, 2) for row in rows)
    far_size_count = sum(not _is_in_box(row, row[2], row[3]) for row in rows)
    return inside_count > _NEARLY_ALL * len(rows) and 2 * far_size_count > len(rows)


def _points_are_in_box(row: list[float], values_per_point: int) -> bool:
    """Whether all the labelled points are."""
    points = zip(row[BOX_VALUES::values_per_point], row[BOX_VALUES + 1 :: values_per_point], strict=True)
    return all(_is_in_box(row, x, y) for x, y in points if x > 0 or y > 0)


def _is_in_box(row: list[float], x: float, y: float) -> bool:
    return abs(x - row[0]) <= _BOX_SLACK * row[2] / 2 and abs(y - row[1]) <= _BOX_SLACK * row[3] / 2
