"""Where barriers cut the steps into stages, and which fields must be carried across."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from pixfeed.fields.rules import Rules
from pixfeed.plan.primitives import Branch, Images
from pixfeed.runner.brief import Brief, Placed, placed
from pixfeed.runner.drawing import Chance
from pixfeed.steps.barriers import Map, Mosaic
from pixfeed.steps.base import Barrier, Step, every_step
from pixfeed.steps.levels import Clahe

Kind = TypeVar("Kind", bound=Step)


def steps_of(kind: type[Kind], steps: Sequence[Step]) -> list[Kind]:
    return [step for step in every_step(steps) if isinstance(step, kind)]


def _holds_barrier(item: Placed) -> bool:
    return any(isinstance(step, Barrier) for step in every_step([item.step]))


def needs_host(steps: Sequence[Placed]) -> bool:
    """Whether one of these runs only on the CPU. So then do all the stages up to its own."""
    return any(isinstance(step, Map | Mosaic | Clahe) for step in every_step([item.step for item in steps]))


class Route:
    """`first` can be planned ahead, for many batches at once. `rest` starts at a barrier, and is done batch by batch.

    `available` names the samples' fields. With a `class_count`, labels end up as probabilities.
    A `Map` gets every field, but instance masks cost more than all the rest. If nothing else needs them, they are
    `deferred` until a Map asks for them.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        rules: Rules,
        names: tuple[str, ...],
        available: Collection[str],
        class_count: int = 0,
    ) -> None:
        self.whole = self.first = Brief(placed(steps), rules, names)
        self.available = available
        self.class_count = class_count
        self.deferred: tuple[str, ...] = ()
        cut = next((n for n, item in enumerate(self.whole.steps) if _holds_barrier(item)), len(steps))
        self.rest = self.whole.steps[cut:]
        if not self.rest:
            return
        needed = replace(self.whole, names=("image", *names)).needed(available)
        if steps_of(Map, steps):
            self.deferred = tuple(n for n in available if rules.kind(n) == "instance_masks" and n not in needed)
            needed = [name for name in available if name not in self.deferred]
        made: list[str] = [name for name in ("image_id", "source_size", "transform") if name in names]
        made += [name for step in steps[:cut] for name in step.makes]
        self.first = Brief(self.whole.steps[:cut], rules, tuple(dict.fromkeys(("image", "index", *needed, *made))))

    def make_deferred(self) -> None:
        """From now on."""
        self.first = replace(self.first, names=tuple(dict.fromkeys((*self.first.names, *self.deferred))))

    def chosen(self, chance: Chance, images: Images) -> list[Placed]:
        """The rest, with each choice that holds a barrier made once, by the batch's first position."""
        return list(_chosen(self.rest, replace(chance, positions=chance.positions[:1]), images))


def _chosen(steps: Sequence[Placed], chance: Chance, images: Images) -> Iterator[Placed]:
    for item in steps:
        if isinstance(item.step, Barrier) or not _holds_barrier(item):
            yield item
            continue
        for branch in item.step.draw(chance.rng(item), images):
            if isinstance(branch, Branch) and branch.where[0]:
                yield from _chosen([item.inner(number) for number in branch.steps], chance, images)
