"""The field names that pixfeed knows. Sources use them, so this loads no kernel."""

from typing import Any, TypeAlias

Fields: TypeAlias = dict[str, Any]  # a batch: for each field's name, an array or a list with a value for each row

PLAN_FIELDS = ("image_size", "source_size", "transform")  # pixfeed makes these from the plan
OBJECT_SHAPES = ("boxes", "keypoints", "instance_masks")  # the first that a sample has says where its objects are

# The kind that a field has by its name alone.
KIND_BY_NAME = {
    "mask": "mask",
    "mask_all": "binary_mask",
    "boxes": "boxes",
    "keypoints": "keypoints",
    "instance_masks": "instance_masks",
    "box_labels": "object",
    "iscrowd": "object",
    "difficult": "object",
    "person_center": "person_center",
    "person_height": "person_height",
}
