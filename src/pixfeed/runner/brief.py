"""What to make of each sample."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pixfeed.fields.rules import GEOMETRY, LAYERS, OBJECTS, POINTS, SHAPES, Rules
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.pose import PoseTargets
from pixfeed.steps.views import Views


@dataclass(frozen=True)
class Placed:
    """A step with its own stream of random numbers, which its place in the user's list decides."""

    step: Step
    stream: int
    place: str

    def variant(self, number: int) -> Placed:
        return replace(self, stream=((self.stream + 1) * 0x9E3779B1 + number + 2**32) % 2**62)

    def inner(self, number: int) -> Placed:
        steps = self.step.inner
        stream = self.variant(_stream_number(steps, number)).stream
        return Placed(steps[number], stream, f"inside {self.place.removeprefix('inside ')}")

    def __str__(self) -> str:
        return f"{self.place}, {self.step}"


def _stream_number(steps: Sequence[Step], number: int) -> int:
    return sum(step.takes_stream for step in steps[:number])


def placed(steps: Sequence[Step]) -> tuple[Placed, ...]:
    return tuple(Placed(step, _stream_number(steps, number), f"steps[{number}]") for number, step in enumerate(steps))


@dataclass(frozen=True)
class Brief:
    steps: tuple[Placed, ...]
    rules: Rules
    names: tuple[str, ...]  # of the wanted fields

    @cached_property
    def views(self) -> list[tuple[Placed, ...]] | None:
        """Each view's whole list of steps, if there are views."""
        for position, holder in enumerate(self.steps):
            if isinstance(holder.step, Views):
                inner = map(holder.inner, range(len(holder.step.inner)))
                before, after = self.steps[:position], self.steps[position + 1 :]
                return [
                    (*before, *(next(inner) for _ in own), *(step.variant(-1 - number) for step in after))
                    for number, own in enumerate(holder.step.views)
                ]
        return None

    @cached_property
    def pose_step(self) -> PoseTargets | None:
        return next((item.step for item in self.steps if isinstance(item.step, PoseTargets)), None)

    @cached_property
    def painter(self) -> PoseTargets | None:
        """The step that draws maps, if any of them is wanted."""
        return self.pose_step if self.pose_step and set(self.pose_step.makes) & set(self.names) else None

    @cached_property
    def needs_plan(self) -> bool:
        planned = any(name in ("image", *GEOMETRY) or self.rules.kind(name) != "plain" for name in self.names)
        return planned or bool(self.painter) or any(item.step.multiplies for item in self.steps)

    @property
    def arrays_per_batch(self) -> int:
        """Roughly how many large ones."""
        each = 1 + sum(self.rules.kind(name) in LAYERS for name in self.names) + 4 * bool(self.painter)
        return each * len(self.views or [()])

    def needed(self, available: Collection[str]) -> list[str]:
        """The fields that must be read: those that are wanted, and those that they or the steps depend on."""
        steps = every_step([item.step for item in self.steps] if self.needs_plan else [])
        needs = [name for step in steps if not step.makes or step is self.painter for name in step.needs]
        names = {*self.names} - {*(self.painter.makes if self.painter else ())}
        names |= {name for name in needs if self.rules.kind(name) != "plain"}
        names |= {name for name in available if self.rules.kind(name) in SHAPES and self.rules.kind(name) in needs}
        if self.painter and {"weights", "label", "mask"}.isdisjoint(self.names):
            names.discard("mask")
        if any(self.rules.kind(name) in (*OBJECTS, *POINTS) for name in names):
            shapes = [name for kind in SHAPES if (name := self.rules.named(kind, available))]
            names.update(shapes[:1])
        if "person_height" in names and self.rules.kind("person_center") == "person":
            names.add("person_center")
        return [name for name in available if name in names]
