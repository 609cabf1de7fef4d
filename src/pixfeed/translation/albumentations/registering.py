"""What the translations of all Albumentations' transforms share."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, TypeVar

import albumentations

from pixfeed.plan.primitives import Conventions
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.choice import RandomApply
from pixfeed.translation import known_arguments
from pixfeed.translation.forms import Becomes

Translate: TypeAlias = Callable[[Any], Sequence[Any]]
Adapt: TypeAlias = Callable[[Any], dict[str, Any] | None]
StepClass = TypeVar("StepClass", bound=type[Step])

UNIT_FLOATS = Conventions(unit_floats=True)  # Albumentations takes any floats to go from 0 to 1
THROUGH_BYTES = Conventions(unit_floats=True, through_bytes=True)  # and has some transforms only for uint8

_MIRRORS = (2, 4)  # among OpenCV's borders


def translates(
    name: str, arguments: str = "", conventions: Conventions | None = None
) -> Callable[[Translate], Translate]:
    """Make a decorator that registers a function for Albumentations' class of this name.

    The function returns the steps for a transform that applies: its probability is added here. `arguments` has the
    names of the class's other arguments that the function accounts for, with spaces between them. Any `conventions`
    replace the steps' own.
    """

    def decorate(translate: Translate) -> Translate:
        def with_chance(transform: Any, form: str | None) -> list[Any]:
            steps = translate(transform)
            if conventions:
                for step in steps:
                    step._set(conventions=conventions)
            return [Becomes("array"), *_by_chance(steps, transform.p)]

        known_arguments.translates(albumentations, name, f"{arguments} p")(with_chance)
        return translate

    return decorate


def _by_chance(steps: Sequence[Any], p: float) -> list[Any]:
    """Return steps that apply all these with probability `p`."""
    if p >= 1 or not steps:
        return list(steps)
    if any(isinstance(step, Step) and step.reshapes for step in steps):
        raise ValueError("it changes the type or the channels of only some images")
    if len(steps) == 1 and isinstance(steps[0], Occasional):
        step = copy.copy(steps[0])
        step._set(p=p)
        return [step]
    return [RandomApply(steps, p)]


def translated_alike(
    conventions: Conventions | None = UNIT_FLOATS, adapt: Adapt = lambda transform: None, **attributes: Any
) -> Callable[[StepClass], StepClass]:
    """Make a decorator that registers a step's class for the transform that has its name and its arguments.

    `adapt` is shown each transform. It may return arguments that differ from the transform's attributes, or raise
    ValueError if the step does not match. The step is also given the `attributes`.
    """

    def register(step_class: Any) -> Any:
        names = [field.name for field in fields(step_class) if field.name != "p"]

        @translates(step_class.__name__, " ".join(names), conventions)
        def translate(transform: Any) -> list[Step]:
            adapted = adapt(transform) or {}
            arguments = {name: getattr(transform, name) for name in names if name not in adapted}
            step = step_class(**arguments, **adapted, p=1)
            step._set(**attributes)
            return [step]

        return step_class

    return register


def moves(transform: Any, target: str) -> bool:
    """Tell whether the Compose that holds a transform was told of a target: "bboxes" or "keypoints"."""
    return target in getattr(transform, "processors", {})


def arguments_of(transform: Any, names: str) -> dict[str, Any]:
    """Return a transform's attributes of these names, which have spaces between them."""
    return {name: getattr(transform, name) for name in names.split()}


def refuse_reflected_objects(transform: Any) -> None:
    """Raise ValueError for a transform that would copy boxes or keypoints into its border."""
    if transform.border_mode in _MIRRORS and (moves(transform, "bboxes") or moves(transform, "keypoints")):
        raise ValueError("it repeats boxes and keypoints in its reflected border")
