"""Translate a transform to a step that has the same arguments."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from pixfeed.plan.primitives import Conventions, Images
from pixfeed.steps.base import Step
from pixfeed.translation.albumentations.registering import arguments_of, translates

StepClass = TypeVar("StepClass", bound=type[Step])

UNIT_FLOATS = Conventions(unit_floats=True)  # Albumentations takes any floats to go from 0 to 1
THROUGH_BYTES = Conventions(unit_floats=True, through_bytes=True)  # and has some transforms only for uint8


def with_conventions(step: Step, conventions: Conventions) -> Step:
    step._set(conventions=conventions)
    return step


def check_grey_or_rgb(images: Images) -> None:
    if images.channels not in (1, 3):
        raise images.error(f"it needs a grey or RGB image, and this has {images.channels} channels")


def translated_alike(
    conventions: Conventions = UNIT_FLOATS, check: Callable[[Any], None] | None = None
) -> Callable[[StepClass], StepClass]:
    """Make a decorator that registers a step's class as the translation of the transform that has its name.

    `check` is shown each transform, and raises ValueError for one that the step does not match.
    """

    def register(step_class: Any) -> Any:
        names = " ".join(field.name for field in fields(step_class) if field.name != "p")

        @translates(step_class.__name__, names)
        def translate(transform: Any) -> list[Step]:
            if check:
                check(transform)
            step = step_class(**arguments_of(transform, names), p=1)
            return [with_conventions(step, conventions)]

        return step_class

    return register
