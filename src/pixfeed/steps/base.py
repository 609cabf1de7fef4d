"""What a step is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pixfeed.plan.primitives import Conventions, Images, Primitive
from pixfeed.steps.options import probability

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


class Step(ABC):
    """A frozen dataclass that turns random numbers and image sizes into primitives, for many rows at once."""

    multiplies: ClassVar[bool] = False  # whether it makes several images of one
    reshapes: ClassVar[bool] = False  # whether it must apply to all of a batch's images, and so to no branch
    needs: ClassVar[tuple[str, ...]] = ()  # the fields that it decides by or draws from, where samples have them
    # A step that draws nothing need not take a stream of random numbers, and then inserting it changes no other's.
    takes_stream: ClassVar[bool] = True
    conventions: Conventions | None = None  # if it was translated from another library

    @property
    def makes(self) -> tuple[str, ...]:
        """The fields that it adds."""
        return ()

    @property
    def target_dtypes(self) -> Mapping[str, str]:
        """The types that it gives to targets, by their kind."""
        return {}

    @property
    def inner(self) -> tuple[Step, ...]:
        """The steps that it holds."""
        return ()

    @abstractmethod
    def draw(self, rng: Rng, images: Images) -> Sequence[Primitive]:
        """Decide for every row of `images`. Raises BadSample for a row that the step cannot handle."""

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        """The call that makes this step, without the arguments that are at their defaults."""
        own: tuple[Any, ...] = fields(self) if is_dataclass(self) else ()
        given = [
            f"{f.name}={_shown(value)}"
            for f in own
            if (value := getattr(self, f.name)) is not f.default and repr(value) != repr(f.default)
        ]
        return f"{type(self).__name__}({', '.join(given)})"


def _shown(value: Any) -> str:
    if isinstance(value, tuple) and any(isinstance(item, Step | tuple) for item in value):
        return f"[{', '.join(map(_shown, value))}]"
    return str(value) if isinstance(value, Step) else getattr(value, "__name__", None) or repr(value)


@dataclass(frozen=True)
class Sometimes(Step):
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(p=probability("p", self.p))


class Barrier(Step):
    """A step that needs finished pixels: the steps before it run first, and those after it are planned afterwards."""

    def draw(self, rng: Rng, images: Images) -> Sequence[Primitive]:
        return []


def every_step(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, and those that they hold."""
    for step in steps:
        yield step
        yield from every_step(step.inner)


def are_same(steps: Sequence[Step], others: Sequence[Step]) -> bool:
    def described(own: Sequence[Step]) -> list[tuple[Step, Conventions | None]]:
        return [(step, step.conventions) for step in every_step(own)]

    return steps is others or described(steps) == described(others)
