"""From what users give as steps to a tuple of pixfeed's own."""

from collections.abc import Sequence
from typing import Any

from pixfeed.steps.base import Step
from pixfeed.steps.listing import Listed, listed
from pixfeed.translation.torchvision import Translator


def has_transforms(items: Sequence[Listed]) -> bool:
    return not all(isinstance(item, Step) for item, _ in items)


def as_steps(items: Sequence[Listed], form: str | None = None) -> tuple[Step, ...]:
    """With torchvision's transforms translated, for images that come in one of `forms.FORMS`."""
    steps = Translator(items, form).steps_for(items) if has_transforms(items) else [item for item, _ in items]
    return tuple(step.with_inner(_inner_steps) if _holds_transforms(step) else step for step in steps)


def checked_steps(steps: Any, form: str | None = None) -> tuple[Step, ...]:
    return as_steps(list(listed(steps)), form)


def _inner_steps(transforms: Sequence[Any]) -> tuple[Step, ...]:
    return as_steps(list(listed(transforms, "transforms")))


def _holds_transforms(step: Step) -> bool:
    return any(not isinstance(item, Step) or _holds_transforms(item) for item in step.inner)
