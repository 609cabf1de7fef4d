"""Find the steps, and other libraries' transforms, in whatever nest of lists a user gives."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pixfeed.steps.base import Step


class Listed(NamedTuple):
    """A step or a transform, and where the user put it."""

    item: Any
    place: str


def listed(steps: Any, place: str = "steps", also: type = Step) -> Iterator[Listed]:
    """Yield the steps and transforms in any nest of lists and `Compose`s. Instances of `also` count as steps."""
    kind = type(steps)
    if kind.__module__.startswith("torchvision.transforms") and kind.__name__ == "Compose":
        yield from listed(steps.transforms, place, also)
    elif isinstance(steps, type):
        raise TypeError(f"{place} is the class {steps.__name__}; call it to make a step: {steps.__name__}(...)")
    elif isinstance(steps, Step | also) or (callable(steps) and not _only_holds_modules(steps)):
        yield Listed(steps, place)
    elif isinstance(steps, str) or not isinstance(steps, Iterable):
        raise TypeError(f"{place} is a {kind.__name__}, and not a step, a transform or a function of an image")
    else:
        for number, item in enumerate(steps):
            yield from listed(item, f"{place}[{number}]", also)


def _only_holds_modules(steps: Any) -> bool:
    """Tell whether it is a container of torch's, such as `nn.Sequential`, that does no more than call its parts."""
    forward = getattr(type(steps), "forward", None)
    return isinstance(steps, Iterable) and getattr(forward, "__module__", "").startswith("torch.")


def flattened(steps: Any, place: str) -> tuple[Any, ...]:
    """What a step that holds others keeps. Transforms stay as they are until a Loader or a Pipeline translates them."""
    return tuple(item for item, _ in listed(steps, place))
