"""What the pose sources share, so that they give the same samples for the same people."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.columns import Column, Ragged

PERSON_FIELDS = ("keypoints", "person_center", "person_height")
HEIGHT_AT_SCALE_ONE = 368  # in pixels; OpenPose's databases give a person's height as a multiple of this


def person_fields(
    keypoints: Ragged, centres: NDArray[np.float32], scales: NDArray[np.float32], image_sizes: NDArray[np.int64]
) -> dict[str, Column]:
    """The PERSON_FIELDS of some samples. Joints that lie off the image become unlabelled.

    `keypoints` has each sample's people, as (joints, 3) arrays. `centres` and `scales` are those of its primary person,
    and `image_sizes` its width and height. Coordinates come as the numbers of pixels, from 0, and are moved to those
    pixels' centres.
    """
    points = keypoints.values.astype(np.float32)
    positions = points[..., :2]
    visibility = points[..., 2]
    limits = image_sizes[keypoints.owners, None]
    is_on_image = ((positions >= 0) & (positions < limits)).all(axis=2)
    visibility[(visibility > 0) & ~is_on_image] = 0
    is_labelled = visibility[..., None] > 0
    positions[...] = np.where(is_labelled, positions + 0.5, 0)
    return {
        "keypoints": Ragged(points, keypoints.starts),
        "person_center": centres + np.float32(0.5),
        "person_height": scales * np.float32(HEIGHT_AT_SCALE_ONE),
    }
