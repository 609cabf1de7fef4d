"""What the translations of all Albumentations' transforms share."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import albumentations

from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.choice import RandomApply
from pixfeed.translation import known_arguments
from pixfeed.translation.forms import Becomes

Translate: TypeAlias = Callable[[Any], Sequence[Any]]

_MIRRORS = (2, 4)  # among OpenCV's borders


def translates(name: str, arguments: str = "") -> Callable[[Translate], Translate]:
    """Make a decorator that registers a function for Albumentations' class of this name.

    The function returns the steps for a transform that applies: its probability is added here. `arguments` has the
    names of the class's other arguments that the function accounts for, with spaces between them.
    """

    def decorate(translate: Translate) -> Translate:
        def with_chance(transform: Any, form: str | None) -> list[Any]:
            return [Becomes("array"), *by_chance(translate(transform), transform.p)]

        known_arguments.translates(albumentations, name, f"{arguments} p")(with_chance)
        return translate

    return decorate


def by_chance(steps: Sequence[Any], p: float) -> list[Any]:
    """Return steps that apply all these with probability `p`."""
    if p >= 1 or not steps:
        return list(steps)
    if len(steps) == 1 and isinstance(steps[0], Occasional):
        step = copy.copy(steps[0])
        step._set(p=p)
        return [step]
    if any(isinstance(step, Step) and step.reshapes for step in steps):
        raise ValueError("it changes the type or the channels of only some images")
    return [RandomApply(steps, p)]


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
