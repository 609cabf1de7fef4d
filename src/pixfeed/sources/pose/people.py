"""What the pose sources share, so that they give the same samples."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.columns import Column, Ragged

CROP = 368  # a stored scale is the person's height over this


def person_fields(
    keypoints: Ragged, centres: NDArray[np.float32], scales: NDArray[np.float32], sizes: NDArray[np.int64]
) -> dict[str, Column]:
    """From points that are pixel numbers, and each sample's width and height. Joints off the image are unlabelled."""
    points = keypoints.values.astype(np.float32)
    places, visibility = points[..., :2], points[..., 2]
    visibility[(visibility > 0) & ~((places >= 0) & (places < sizes[keypoints.owners, None])).all(axis=2)] = 0
    places[...] = np.where(visibility[..., None] > 0, places + 0.5, 0)
    return {
        "keypoints": Ragged(points, keypoints.starts),
        "person_center": centres + np.float32(0.5),
        "person_height": scales * np.float32(CROP),
    }
