"""From what users give as steps to a checked tuple of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pixfeed.fields.rules import Rules, checked_rules
from pixfeed.steps.base import Barrier, Step, every_step


class Listed(NamedTuple):
    """A step, or one of torchvision's transforms, and where the user put it."""

    item: Any
    place: str


@dataclass(frozen=True)
class MaskFill(Step):
    """Marks a fill that a translated transform names for masks, so that it cannot be overruled in silence."""

    value: int

    def draw(self, rng: Any, images: Any) -> list[Any]:
        return []


def rules_for(
    steps: Sequence[Step], skeleton: Any, mask_fill: int | None, field_kinds: Mapping[str, str] | None
) -> Rules:
    """How fields follow these steps, from the user's options and from what the steps ask for."""
    rules = checked_rules(skeleton, mask_fill, field_kinds)
    dtypes: dict[str, str] = {}
    for step in every_step(steps):
        if isinstance(step, MaskFill) and rules.mask_fill not in (None, step.value):
            raise ValueError(f"masks have one fill, but a transform gives {step.value} and mask_fill {mask_fill}")
        dtypes |= step.target_dtypes
    return replace(rules, dtypes=dtypes)


def no_equivalent(place: str, step: Any) -> TypeError:
    kind = getattr(step, "__name__", None) or f"a {type(step).__module__}.{type(step).__qualname__}"
    remedy = 'pf.Map(lambda sample, rng: sample | {"image": my_function(sample["image"])})'
    return TypeError(
        f"{place} is {kind}, not a pixfeed step or a transform that has an equivalent. Run your own code as {remedy}"
    )


def listed(steps: Any, place: str = "steps") -> Iterator[Listed]:
    """The steps and transforms in any nest of lists and `Compose`s."""
    kind = type(steps)
    is_torchvisions = kind.__module__.startswith("torchvision.transforms")
    if is_torchvisions and kind.__name__ == "Compose":
        yield from listed(steps.transforms, place)
    elif is_torchvisions or isinstance(steps, Step):
        yield Listed(steps, place)
    elif isinstance(steps, type) and issubclass(steps, Step):
        raise TypeError(f"{place} is the class {steps.__name__}; call it to make a step: {steps.__name__}(...)")
    elif isinstance(steps, str) or not isinstance(steps, Iterable) or _has_own_forward(kind):
        raise no_equivalent(place, steps)
    else:
        for number, item in enumerate(steps):
            yield from listed(item, f"{place}[{number}]")


def _has_own_forward(kind: type) -> bool:
    """Whether it is a subclass of `nn.Sequential` that does something else than call its parts."""
    return not getattr(kind, "forward", iter).__module__.startswith(("torch.", "builtins"))


def has_transforms(items: Sequence[Listed]) -> bool:
    return not all(isinstance(item, Step) for item, _ in items)


def as_steps(items: Sequence[Listed], form: str | None = None) -> tuple[Step, ...]:
    """With torchvision's transforms translated, for images that come in one of `forms.FORMS`."""
    if not has_transforms(items):
        return tuple(item for item, _ in items)
    from pixfeed.translation.torchvision import Translator  # not at the top: it needs every step

    return Translator(items, form).steps_for(items)


def flattened(steps: Any, place: str = "steps") -> tuple[Step, ...]:
    return as_steps(list(listed(steps, place)))


def checked_steps(steps: Any, form: str | None = None) -> tuple[Step, ...]:
    return checked_order(as_steps(list(listed(steps)), form))


def checked_order(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    multiplier = None
    for step in every_step(steps):
        if multiplier and isinstance(step, Barrier):
            raise ValueError(f"{step} works on samples, so it must come before {type(multiplier).__name__}")
        multiplier = step if step.multiplies else multiplier
    if sum(bool(step.makes) for step in every_step(steps)) > 1:
        raise ValueError("the steps have more than one PoseTargets, and their fields would overwrite each other")
    if sum(step.multiplies and bool(step.inner) for step in every_step(steps)) > 1:
        raise ValueError("the steps have more than one Views; give all the views to one")
    return steps
