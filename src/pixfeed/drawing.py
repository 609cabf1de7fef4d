"""Run steps over a job's images to make its plan."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.errors import RowError
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.plan.table import Plan
from pixfeed.randomness import Rng
from pixfeed.steps.base import Step

_TARGETS = ("mask", "boxes", "keypoints", "instance_masks")


def draw_plan(
    steps: Sequence[Step],
    images: Images,
    fields: Mapping[str, Any],
    seed: int,
    epoch: int,
    positions: NDArray[np.int64],
) -> Plan:
    """`positions` are the images' places in the pass's order, and `fields` has their other fields' values."""
    draft = Draft(images)
    for number, step in enumerate(steps):
        try:
            for primitive in step.draw(Rng(seed, epoch, number, positions, draft.copies), draft.images()):
                draft.add(primitive)
        except RowError as error:
            raise RowError(error.row // draft.copies, f"steps[{number}], {step}: {error}") from None
    if draft.moves_pixels:
        _refuse_spatial_fields(images, fields)
    return draft.finish()


def _refuse_spatial_fields(images: Images, fields: Mapping[str, Any]) -> None:
    for name, values in fields.items():
        if name not in _TARGETS and isinstance(values, np.ndarray) and values.ndim < 3:
            continue
        for row, value in enumerate(values):
            shape = value.size[::-1] if isinstance(value, Image.Image) else tuple(getattr(value, "shape", ()))
            if name in _TARGETS or (images.height[row], images.width[row]) in (shape[:2], shape[-2:]):
                raise RowError(row, f"the steps move the image's pixels, and the field {name!r} would not follow them")
