"""Compile steps, once, into the stages that every batch goes through."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from pixfeed.fields.names import PLAN_FIELDS
from pixfeed.fields.outlines.column import FROM_POLYGONS
from pixfeed.fields.schema import Schema
from pixfeed.runner.drawing import Draws, PlacedStep, placed
from pixfeed.runner.stage import Stage, stages_of
from pixfeed.runner.unfolding import before_views, is_join, stage_starts, unfolded
from pixfeed.steps.barriers.base import Barrier, barriers_in
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.randomness import FETCHING, FINISHING

# These come from the source or the order, so no later stage can make them.
_MADE_FIRST = ("image_id", "name", "is_padding", "source_size", "transform")


def check_order(steps: Sequence[Step]) -> None:
    """Refuse steps that cannot stand in this order."""
    all_steps = list(every_step(steps))
    multiplier = None
    for step in all_steps:
        takes_one_image = isinstance(step, Barrier) and step.goes_anywhere and not step.mixes_samples
        is_in_view = takes_one_image and multiplier and multiplier.view_steps
        if multiplier and isinstance(step, Barrier) and not is_in_view:
            raise ValueError(f"{step} works on samples, so it must come before {type(multiplier).__name__}")
        if step.multiplies:
            multiplier = step
    makers = [step for step in all_steps if step.makes]
    if len(makers) > 1:
        name = type(makers[1]).__name__
        raise ValueError(f"the steps have more than one {name}, and their fields would overwrite each other")
    viewers = [step for step in all_steps if step.view_steps]
    if len(viewers) > 1:
        raise ValueError(f"the steps have more than one {type(viewers[1]).__name__}; give all the views to one")


def adjusted(schema: Schema, steps: Sequence[Step]) -> Schema:
    """The schema with all that these steps ask of the fields."""
    for step in every_step(steps):
        schema = step.adjust(schema)
    return schema


class Program:
    """Steps in stages, and the fields that go into and come out of each.

    The `first` stage is the same for all batches, so many can be planned at once. The later ones start at a barrier,
    and go a batch at a time.

    `wanted` are the fields that must come out in the end, and `available` those that the samples have. Where users'
    code gives or changes the samples, it may add others: with `takes_any_field` those come out too. `fetch` is the
    barrier that gives the samples, if no source does, and `finish` one that makes something else of the finished batch.
    Unless the wanted fields `are_named` by the user, they are merely all that the samples have.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        schema: Schema,
        wanted: Sequence[str],
        available: Collection[str],
        takes_any_field: bool = False,
        fetch: Barrier | None = None,
        finish: Barrier | None = None,
        are_named: bool = True,
    ) -> None:
        check_order(steps)
        self.steps = placed(steps)
        self.schema = schema
        self.wanted = tuple(wanted)
        self.asked_for = self.wanted if are_named else ()  # a barrier may empty others that it cannot move
        self.available = available
        self.takes_any_field = takes_any_field
        self.makes_costly_fields = False  # for users' code, which has asked for them
        self._later_stages: dict[tuple[tuple[int, ...], ...], list[Stage]] = {}

        shared = tuple(unfolded(before_views(self.steps)))
        in_line = (*shared, *self.steps[len(before_views(self.steps)) :])
        self.joins = tuple(filter(is_join, shared))  # the steps that need partners from the whole source
        cut = min(stage_starts(in_line), default=len(in_line))
        self._leading = in_line[:cut]  # the steps that need no finished pixels before them
        self._rest = in_line[cut:]
        self._has_batch_choices = not all(barrier.goes_anywhere for barrier in barriers_in(steps))
        self._fetch = PlacedStep(fetch, FETCHING, (-1,)) if fetch else None
        self.finish = PlacedStep(finish, FINISHING, (-1,)) if finish else None
        if self._fetch:  # the first stage then only gives the indices
            self.first = Stage(None, (), (self._fetch, *self.steps))
        else:
            self.first = Stage(None, self._leading, self._rest)
        self._set_first_fields()

    def _set_first_fields(self) -> None:
        """Work out what must come out of the first stage, what it needs for that, and whether it reads images."""
        if self._fetch:
            self.first_wanted = ("index", *(name for name in ("image_id", "name", "is_padding") if name in self.wanted))
            self.first_needs = []
            self.needs_images = False
            return
        wanted = self.wanted_from(self.first, self.available, self.schema, has_source_pixels=True)
        self.needs_images = self.first.multiplies or bool(self.joins) or any(map(self._needs_plan, wanted))
        stage = self.first if self.needs_images else Stage(None, (), ())
        self.first_needs = stage.needs(wanted, self.available, self.schema)
        self.first_wanted = wanted

    def _needs_plan(self, name: str) -> bool:
        return name in ("image", *PLAN_FIELDS, *self.first.makes) or self.schema.kind(name).follows_pixels

    def make_costly_fields(self) -> None:
        """From now on, make the fields that users' code was not given at first."""
        self.makes_costly_fields = True
        self._set_first_fields()

    def wanted_from(
        self, stage: Stage, available: Collection[str], schema: Schema, has_source_pixels: bool
    ) -> tuple[str, ...]:
        """The fields that must come out of a stage into which the `available` can go."""
        if stage.later:
            names = ["image", "index", *stage.needed_later(self.wanted, available, schema)]
            names += [name for name in (*_MADE_FIRST, *FROM_POLYGONS, *stage.makes) if name in self.wanted]
            if "image_size" in self.wanted and not stage.is_before_user_code:  # this may be the last to write pixels
                names.append("image_size")
        else:
            names = list(self.wanted)
        if self.takes_any_field:
            names += available
        if stage.is_before_user_code:
            names += [name for name in available if self.makes_costly_fields or not schema.kind(name).is_costly]
            names += stage.makes
        if not has_source_pixels:  # these lead back to the source, so they can be handed on but not made
            names = [name for name in names if name in available or name not in ("source_size", "transform")]
        return tuple(dict.fromkeys(names))

    @property
    def has_later_stages(self) -> bool:
        """Whether anything follows the first stage, so that batches are finished one at a time."""
        return bool(self.first.later or self.finish)

    @property
    def user_functions(self) -> list[Callable[[Any], Any]]:
        """Users' code that must run in workers."""
        steps = [item.step for item in (self._fetch, *self.steps, self.finish) if item]
        return [function for barrier in barriers_in(steps) for function in barrier.user_functions]

    def later_stages(self, draws: Draws) -> list[Stage]:
        """The stages after the first, for the batch that has these draws."""
        shared = before_views(self._rest)
        steps = [*unfolded(shared, draws), *self._rest[len(shared) :]] if self._has_batch_choices else self._rest
        paths = tuple(step.path for step in steps)
        if paths not in self._later_stages:
            fetching = [Stage(self._fetch, self._leading, steps)] if self._fetch else []
            self._later_stages[paths] = fetching + stages_of(steps)
        return self._later_stages[paths]
