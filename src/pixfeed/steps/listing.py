"""From what users give as steps to a checked tuple of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pixfeed.steps.base import Barrier, Step, every_step


@dataclass(frozen=True)
class MaskFill(Step):
    """The fill for masks that a translated transform came with."""

    value: int

    def draw(self, rng: Any, images: Any) -> list[Any]:
        return []


def mask_fill_of(steps: tuple[Step, ...], mask_fill: int) -> int:
    fills = {step.value for step in every_step(steps) if isinstance(step, MaskFill)} | ({mask_fill} - {255})
    if len(fills) > 1:
        raise ValueError(f"masks have one fill, but the transforms and mask_fill give {sorted(fills)}")
    return fills.pop() if fills else mask_fill


def no_equivalent(place: str, step: Any) -> TypeError:
    kind = getattr(step, "__name__", None) or f"a {type(step).__module__}.{type(step).__qualname__}"
    remedy = 'pf.Map(lambda sample, rng: sample | {"image": my_function(sample["image"])})'
    return TypeError(
        f"{place} is {kind}, not a pixfeed step or a transform that has an equivalent. Run your own code as {remedy}"
    )


def flattened(steps: Any, place: str = "steps") -> tuple[Step, ...]:
    """Lists may be nested, and torchvision's transforms are translated."""
    if isinstance(steps, Step):
        return (steps,)
    if isinstance(steps, type) and issubclass(steps, Step):
        raise TypeError(f"{place} is the class {steps.__name__}; call it to make a step: {steps.__name__}(...)")
    if type(steps).__module__.startswith("torchvision.transforms"):
        from pixfeed.steps.translation import translated  # not at the top: it needs every step

        return flattened(translated(steps, place), place)
    if isinstance(steps, str) or not isinstance(steps, Iterable):
        raise no_equivalent(place, steps)
    return tuple(step for number, item in enumerate(steps) for step in flattened(item, f"{place}[{number}]"))


def checked_steps(steps: Any) -> tuple[Step, ...]:
    found, multiplier = flattened(steps), None
    for step in every_step(found):
        if multiplier and isinstance(step, Barrier):
            raise ValueError(f"{step} works on samples, so it must come before {type(multiplier).__name__}")
        multiplier = step if step.multiplies else multiplier
    if sum(bool(step.makes) for step in every_step(found)) > 1:
        raise ValueError("the steps have more than one PoseTargets, and their fields would overwrite each other")
    if sum(step.multiplies and bool(step.inner) for step in every_step(found)) > 1:
        raise ValueError("the steps have more than one Views; give all the views to one")
    return found
