"""The formats of boxes. Inside pixfeed they are always corners in pixels, and are converted only at its edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CORNERS = "xyxy"
NORMALISED = "cxcywhn"
BOX_FORMATS = (CORNERS, "xywh", "cxcywh", NORMALISED)


def corners_of(boxes: NDArray[Any], box_format: str) -> NDArray[Any]:
    """From (..., 4) boxes in one of the formats in pixels."""
    if box_format == CORNERS:
        return boxes
    places = boxes[..., :2]
    sizes = boxes[..., 2:]
    starts = places if box_format == "xywh" else places - sizes / 2
    return np.concatenate([starts, starts + sizes], axis=-1)


def in_format(corners: Any, box_format: str, image_sizes: Any = None) -> Any:
    """Convert (n, 4) corners, or any nest of lists of those. NORMALISED needs each image's height and width."""
    if box_format == CORNERS:
        return corners
    if isinstance(corners, list):
        sizes = [None] * len(corners) if image_sizes is None else image_sizes
        return [in_format(inner, box_format, size) for inner, size in zip(corners, sizes, strict=True)]
    starts = corners[:, :2]
    ends = corners[:, 2:]
    boxes = np.hstack([starts if box_format == "xywh" else (starts + ends) / 2, ends - starts])
    if box_format == NORMALISED:
        height, width = image_sizes
        boxes = (boxes / [width, height, width, height]).astype(np.float32)
    return boxes
