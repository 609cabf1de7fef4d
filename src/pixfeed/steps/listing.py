"""Find the steps, and other libraries' transforms, in whatever nest of lists a user gives."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pixfeed.steps.base import Step


class Listed(NamedTuple):
    """A step, or one of torchvision's transforms, and where the user put it."""

    item: Any
    place: str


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


def flattened(steps: Any, place: str) -> tuple[Any, ...]:
    """What a step that holds others keeps. Transforms stay as they are until a Loader or a Pipeline translates them."""
    return tuple(item for item, _ in listed(steps, place))
