"""Judge whether a short cut is worth its trips to a worker.

This goes by sizes and not by a timing, since the choice decides which random numbers are drawn.
"""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.options import height_and_width

_TINY_BYTES = 1 << 14
_CHEAP_STEPS_FOR_A_TRIP = 4  # take torchvision about as long as an item's trip to a worker and back
_MOST_CROPPED_AWAY = 4  # times the pixels that are kept


def why_not_worth_it(given_steps: Sequence[Step], image: NDArray[Any] | bytes, is_traced: bool) -> str:
    """Return the reason, or "". `image` is one that the steps would start from: pixels, or a file's bytes."""
    steps = list(every_step(given_steps))
    foreign_count = sum(isinstance(step, Foreign) for step in steps)
    trips = foreign_count + is_traced
    is_tiny = (len(image) if isinstance(image, bytes) else image.nbytes) <= _TINY_BYTES
    unpacks = isinstance(image, bytes) or (image.itemsize == 1 and any(step.reshapes for step in steps))
    does_much = any(hasattr(step, "interpolation") for step in steps) or (unpacks and not is_tiny)
    if not does_much and len(steps) - foreign_count < _CHEAP_STEPS_FOR_A_TRIP * trips:
        return "its images are too small, or its transform too quick, for steps to gain anything"

    sizers = [step for step in steps if hasattr(step, "size")]
    if before_floats_travel := _steps_before_floats_travel(steps):
        is_sized = any(step in sizers for step in before_floats_travel)
        is_enlarged = is_tiny and does_much
        if is_enlarged or (sizers and not is_sized and not is_tiny):
            return "a transform that runs as it is takes large floats, which are slow to send"

    crop = next(iter(sizers), None)
    if not is_traced or isinstance(image, bytes) or crop is None or hasattr(crop, "interpolation"):
        return ""
    is_small_part = math.prod(image.shape[:2]) > _MOST_CROPPED_AWAY * math.prod(height_and_width(crop.size))
    return "its code decodes large images, of which its transform takes a small crop" if is_small_part else ""


def _steps_before_floats_travel(steps: list[Step]) -> list[Step]:
    """Return the steps before the first that runs as it is on a tensor, or none if there is no such step."""
    for number, step in enumerate(steps):
        if isinstance(step, Foreign) and step.form in ("tensor", "tv_image"):
            return steps[:number]
    return []
