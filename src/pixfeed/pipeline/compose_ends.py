"""The two ends of a Compose, which check and convert its targets on their way in and out.

They are Albumentations' own, so its formats, labels and errors are too. Only their slowest checks are spared where
those plainly pass, since they would take several times as long as all the rest of a call.
"""

import copy
from typing import Any

import numpy as np
from albumentations.core.bbox_utils import BboxProcessor
from albumentations.core.keypoints_utils import KeypointsProcessor
from numpy.typing import NDArray

from pixfeed.translation.albumentations.targets import BOX_COLUMNS, KEYPOINT_COLUMNS

Table = NDArray[Any]
Size = dict[str, int]  # the image's "height" and "width"

# By format, what takes a row of four numbers to its corners.
_TO_CORNERS = {
    "pascal_voc": np.eye(4),
    "coco": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "yolo": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
}
_FROM_CORNERS = {name: np.linalg.inv(matrix) for name, matrix in _TO_CORNERS.items()}


class _Boxes(BboxProcessor):  # type: ignore[misc]
    def filter(self, data: Table, shape: Size) -> Table:
        """Each transform's boxes have been filtered already."""
        return data if len(data) else np.zeros((0, BOX_COLUMNS), np.float32)

    def check_and_convert(self, data: Table, shape: Size, direction: str = "to") -> Table:
        box_format = self.params.format
        if box_format in _TO_CORNERS and data.ndim == 2 and data.shape[1] >= BOX_COLUMNS and len(data):
            sides = 1 if box_format == "yolo" else np.array([shape["width"], shape["height"]] * 2)
            if direction == "from":
                table = data.copy()
                table[:, :BOX_COLUMNS] = (data[:, :BOX_COLUMNS] * sides) @ _FROM_CORNERS[box_format]
                return table
            table = data.astype(np.float32)
            corners = table[:, :BOX_COLUMNS]
            corners[:] = (corners @ _TO_CORNERS[box_format]) / sides
            if all(0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1 for x1, y1, x2, y2 in corners.tolist()):
                return table
        return super().check_and_convert(data, shape, direction)  # type: ignore[no-any-return]


class _Keypoints(KeypointsProcessor):  # type: ignore[misc]
    def filter(self, data: Table, shape: Size) -> Table:
        return data if _are_inside(data, shape) and "depth" not in shape else super().filter(data, shape)

    def convert_to_albumentations(self, data: Table, shape: Size) -> Table:
        if self.params.format == "xy" and data.ndim == 2 and data.shape[1] >= 2:
            table = np.zeros((len(data), KEYPOINT_COLUMNS), np.float32)
            table[:, :2] = data[:, :2]
            if _are_inside(table, shape):
                return np.concatenate([table, data[:, 2:]], axis=1) if data.shape[1] > 2 else table
        return super().convert_to_albumentations(data, shape)  # type: ignore[no-any-return]

    def convert_from_albumentations(self, data: Table, shape: Size) -> Table:
        if self.params.format == "xy" and data.size:
            return np.concatenate([data[:, :2], data[:, KEYPOINT_COLUMNS:]], axis=1)
        return super().convert_from_albumentations(data, shape)  # type: ignore[no-any-return]


def _are_inside(points: Table, shape: Size) -> bool:
    """Tell whether there are some, and all lie in the image. There are few, so Python is quicker than NumPy."""
    height = shape["height"]
    width = shape["width"]
    return points.size > 0 and all(0 <= x < width and 0 <= y < height for x, y in points[:, :2].tolist())


_QUICKER = {BboxProcessor: _Boxes, KeypointsProcessor: _Keypoints}


def quick_ends(compose: Any) -> Any:
    """Return a copy of a Compose for its `preprocess` and `postprocess`, between which boxes must be filtered."""
    ends = copy.copy(compose)
    ends.processors = {name: copy.copy(processor) for name, processor in compose.processors.items()}
    for processor in ends.processors.values():
        processor.__class__ = _QUICKER.get(type(processor), type(processor))
    return ends
