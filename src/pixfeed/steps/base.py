"""What a step is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pixfeed.plan.primitives import Conventions, Images, Primitive
from pixfeed.steps.options import Check, probability

if TYPE_CHECKING:
    from pixfeed.fields.kind import Follower, Movement
    from pixfeed.fields.schema import Schema
    from pixfeed.steps.randomness import Rng


class Step(ABC):
    """A frozen dataclass that turns random numbers and image sizes into primitives, for many rows at once.

    It decides, and never sees a pixel. Most steps need only `draw`.

    >>> from pixfeed.plan.primitives import Flip
    >>> class UpsideDown(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Flip(vertical=True)]
    >>> pf.Pipeline(UpsideDown())(np.array([[1], [2]], np.uint8)).ravel()
    array([2, 1], dtype=uint8)
    """

    multiplies: ClassVar[bool] = False  # whether it makes several images of one
    reshapes: ClassVar[bool] = False  # whether it must apply to all of a batch's images, and so to no branch
    needs: ClassVar[tuple[str, ...]] = ()  # the fields that it decides by or draws from, where samples have them
    # A step that draws nothing need not take a stream of random numbers, and then inserting it changes no other's.
    takes_stream: ClassVar[bool] = True
    conventions: Conventions | None = None  # if it was translated from another library

    @abstractmethod
    def draw(self, rng: Rng, images: Images) -> Sequence[Primitive]:
        """Decide for every row of `images`. For a row that it cannot handle, it raises `images.error(cause, row)`.

        Args:
            rng: Gives one random number for each row at a time, as by `chance(p)`, `between(low, high)` or `up_to(n)`.
            images: The rows' `height` and `width` so far, each an array, and their `channels` and `dtype`.
        """

    @property
    def makes(self) -> tuple[str, ...]:
        """The fields that it adds."""
        return ()

    @property
    def inner(self) -> tuple[Step, ...]:
        """The steps that it holds."""
        return ()

    # The rest is for the few steps that hold others, or that concern fields. It is not public.

    @property
    def view_steps(self) -> tuple[tuple[Step, ...], ...]:
        """If it makes a list of images: `inner`, cut into the steps of each."""
        return ()

    def with_inner(self, convert: Callable[[Sequence[Any]], tuple[Step, ...]]) -> Step:
        """The same step, with each list of steps that it holds converted."""
        return self

    def needs_for(self, wanted: Collection[str]) -> tuple[str, ...]:
        """Those of its `needs` that matter when only these fields are wanted."""
        return self.needs

    def adjust(self, schema: Schema) -> Schema:
        """The schema with what this step asks of the fields."""
        return schema

    def follower(self, movement: Movement, others: Mapping[str, Follower]) -> Follower | None:
        """What writes the wanted fields that it `makes`, after the `others` have been written."""
        return None

    def _check(self, **checks: Check) -> None:
        """Check the arguments of these names, and keep the forms that the checks return."""
        self._set(**{name: check(name, getattr(self, name)) for name, check in checks.items()})

    def _set(self, **values: Any) -> None:
        """Set attributes, which a frozen dataclass would refuse."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        """The call that makes this step, without the arguments that are at their defaults."""
        parameters: tuple[Any, ...] = fields(self) if is_dataclass(self) else ()
        arguments = []
        for parameter in parameters:
            value = getattr(self, parameter.name)
            if not _is_default(value, parameter.default):
                arguments.append(f"{parameter.name}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"


def _is_default(value: Any, default: Any) -> bool:
    if default is not MISSING and isinstance(value, float | tuple):  # checks make floats of whole numbers
        return np.array_equal(value, default)
    return value is default or repr(value) == repr(default)


def _shown(value: Any) -> str:
    if isinstance(value, Step):
        return str(value)
    if isinstance(value, tuple) and any(isinstance(item, Step | tuple) for item in value):
        return f"[{', '.join(map(_shown, value))}]"
    return getattr(value, "__name__", None) or repr(value)


@dataclass(frozen=True)
class Sometimes(Step):
    """A step whose only argument is a probability. Its `draw` is shown every row, and calls `rng.chance(p)` itself."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._check(p=probability)


class Occasional(Step):
    """A step with a field `p`, by which the runner chooses rows. Its `draw` is shown only those, and ignores `p`."""

    p: float

    def __post_init__(self) -> None:
        self._check(p=probability)


def every_step(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, and those that they hold."""
    for step in steps:
        yield step
        yield from every_step(step.inner)


def are_same(steps: Sequence[Step], others: Sequence[Step]) -> bool:
    """Whether two lists of steps do the same. Conventions are no part of a dataclass's own equality."""

    def described(listed: Sequence[Step]) -> list[tuple[Step, Conventions | None]]:
        return [(step, step.conventions) for step in every_step(listed)]

    return steps is others or described(steps) == described(others)
