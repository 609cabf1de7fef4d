"""Take the crop with which some steps begin as a view of the array.

Such a crop goes by the image's size, so it cannot be drawn ahead for a size that is new. But what follows it, such as a
resize to one size, can be. Slicing the array costs far less than drafting a plan for the crop does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.pipeline.call_draft import like
from pixfeed.pipeline.series import Series
from pixfeed.pipeline.stretch import is_built_in, sources_like
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Conventions, Images, Primitive, Rescale, Window
from pixfeed.runner.drawing import PlacedStep, rng_for
from pixfeed.steps.base import Step
from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class _Remainder(Step):
    """What a step asks for after its crop."""

    primitives: Sequence[Primitive]
    conventions: Conventions | None = None

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return list(self.primitives)


class LeadingCrop:
    """The first of some steps, for images of the `example`'s type. `later_steps` do all the rest to its views."""

    def __init__(self, steps: Sequence[PlacedStep], example: Images, remainder: Sequence[Primitive]) -> None:
        first, *others = steps
        self._first = first
        self._example = example
        self._dtype = np.dtype(example.dtype)
        self._remainder = remainder
        self.later_steps = others
        if remainder:
            self.later_steps = [replace(first, step=_Remainder(remainder, first.step.conventions)), *others]

    def view(self, image: NDArray[Any], series: Series, call: int) -> NDArray[Any] | None:
        """Return the part of an image that a call crops, or None if the step does anything else this time."""
        example = self._example
        if image.dtype != self._dtype or np.atleast_3d(image).shape[2] != example.channels:
            return None
        images = like(image.shape, 1, example.channels, example.dtype, example.white, example.from_brightness)
        primitives = _drawn(self._first, images, series, call)
        if not _begins_with_crop(primitives) or primitives[1:] != self._remainder:
            return None
        window = primitives[0]
        bounds = window.top, window.left, window.height, window.width
        top, left, height, width = [np.asarray(bound).item() for bound in bounds]
        view = image[top : top + height, left : left + width]
        return view if min(top, left) >= 0 and view.shape[:2] == (height, width) else None


def leading_crop(steps: Sequence[PlacedStep], image: NDArray[Any]) -> LeadingCrop | None:
    """Find by a trial whether the first step only crops, or crops and then resizes to one size."""
    if not steps or steps[0].chance < 1 or not is_built_in(steps[0].step):
        return None
    if image.dtype.kind == "f":  # the range of floats is checked all over the image, and not only in its crop
        return None
    example = Draft(sources_like(image.shape, image.dtype, 1)).images()
    primitives = _drawn(steps[0], example, Series(0), 0)
    remainder = primitives[1:]
    is_one_size = all(type(one) is Rescale and type(one.height) is type(one.width) is int for one in remainder)
    return LeadingCrop(steps, example, remainder) if _begins_with_crop(primitives) and is_one_size else None


def _drawn(step: PlacedStep, images: Images, series: Series, call: int) -> Sequence[Any]:
    try:
        return step.step.draw(rng_for(step, series.draws(call)), images)
    except BadSample:
        return []


def _begins_with_crop(primitives: Sequence[Primitive]) -> bool:
    return bool(primitives) and type(primitives[0]) is Window and primitives[0].border is None
