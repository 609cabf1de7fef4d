"""What a step is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar

from pixfeed.plan.primitives import Images, Primitive

if TYPE_CHECKING:
    from pixfeed.randomness import Rng


class Step(ABC):
    """A frozen dataclass that turns random numbers and image sizes into primitives, for many rows at once."""

    multiplies: ClassVar[bool] = False  # whether it makes several images of one
    needs: ClassVar[tuple[str, ...]] = ()  # the fields that it decides by or draws from, where samples have them

    @property
    def makes(self) -> tuple[str, ...]:
        """The fields that it adds."""
        return ()

    @abstractmethod
    def draw(self, rng: Rng, images: Images) -> Sequence[Primitive]:
        """Decide for every row of `images`. Raises RowError for a row that the step cannot handle."""

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        """The call that makes this step, without the arguments that are at their defaults."""
        given = [(f.name, value) for f in fields(self) if (value := getattr(self, f.name)) != f.default]  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in given)})"


def checked_steps(steps: Step | Iterable[Step]) -> tuple[Step, ...]:
    found = tuple(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else (steps,)
    for number, step in enumerate(found):
        if isinstance(step, type) and issubclass(step, Step):
            raise TypeError(
                f"steps[{number}] is the class {step.__name__}; call it to make a step: {step.__name__}(...)"
            )
        if not isinstance(step, Step):
            kind = f"{type(step).__module__}.{type(step).__qualname__}"
            raise TypeError(f"steps[{number}] is a {kind}, not a pixfeed step such as pf.Resize(256)")
    if sum(bool(step.makes) for step in found) > 1:
        raise ValueError("the steps have more than one PoseTargets, and their fields would overwrite each other")
    return found
