"""The field names that pixfeed knows. Sources use them, so this loads no kernel."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Fields: TypeAlias = dict[str, Any]  # a batch: for each field's name, an array or a list with a value for each row

PLAN_FIELDS = ("image_size", "source_size", "transform")  # pixfeed makes these from the plan
# The first of these that a sample has says where its objects are.
OBJECT_SHAPES = ("boxes", "polygons", "oriented_boxes", "keypoints", "instance_masks")

# A source's hidden fields say more of where its images are. The first stage takes them, and no batch has them.
FRAMES = "<frames>"  # whole clips, whose first frames are the images
TILE = "<tile>"  # the top, left, height and width of the part of its image that a sample is, and that image's number
TILE_FILE = 4  # the place of that number
HIDDEN_FIELDS = (FRAMES, TILE)

CLIP_AXES = 4  # (T, H, W, C)

# The kind that a field has by its name alone.
KIND_BY_NAME = {
    "mask": "mask",
    "mask_all": "binary_mask",
    "boxes": "boxes",
    "keypoints": "keypoints",
    "instance_masks": "instance_masks",
    "polygons": "polygons",
    "oriented_boxes": "oriented_boxes",
    "box_labels": "object",
    "iscrowd": "object",
    "difficult": "object",
    "person_center": "person_center",
    "person_height": "person_height",
}


def first_frame(picture: NDArray[Any]) -> NDArray[Any]:
    """A picture itself, or the first frame of a clip."""
    return picture[0] if picture.ndim == CLIP_AXES else picture
