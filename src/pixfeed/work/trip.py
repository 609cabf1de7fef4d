"""Take one batch through a route's barriers. After each, the next steps are planned on the pixels that it leaves."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from pixfeed.columns import stacked
from pixfeed.cuda.device import Device
from pixfeed.errors import RowError, SizesDiffer
from pixfeed.plan.primitives import LARGEST, Convert
from pixfeed.plan.room import Room
from pixfeed.plan.table import Plan
from pixfeed.reading.inputs import Inputs
from pixfeed.reading.objects import located, plain_image
from pixfeed.steps.barriers import Blend, Map, Mosaic
from pixfeed.steps.base import Barrier
from pixfeed.steps.options import low_and_high
from pixfeed.stored import InStack, OnDevice, Stored
from pixfeed.tensors import is_tensor
from pixfeed.work.blending import blended, soft_labels
from pixfeed.work.brief import Brief, Placed
from pixfeed.work.canvas import Arrays
from pixfeed.work.drawing import Chance
from pixfeed.work.mosaic import Quarters, in_fours, joined
from pixfeed.work.phases import Phases, for_each, together
from pixfeed.work.route import Route, needs_host
from pixfeed.work.work import Work, chunks_of

_LISTS = Room(ragged="list")
_PIECES_PER_THREAD = 4  # for Python code, whose cost is unknown


@dataclass(frozen=True)
class Stage:
    """Some samples of a work, and how to run a chunk of them."""

    work: Work
    first: int
    end: int
    run: Callable[[int, int], list[RowError]]


@dataclass
class Trip:
    """Its phases raise RowError, with the sample's number in the batch."""

    route: Route
    chance: Chance  # for the batch's samples
    room: Room  # for the finished batch
    threads: int = 1
    exif: bool = True
    device: Device | None = None
    is_single: bool = False  # whether it is a Pipeline's one sample, whose fields stay as they are given
    dropped: Counter[str] = field(default_factory=Counter)

    def from_items(self, fetch: Callable[[int], dict[str, Any]]) -> Phases[tuple[Arrays, Work]]:
        """Start with samples that Python code gives."""
        samples = yield from for_each(fetch, len(self.chance.positions), _PIECES_PER_THREAD * self.threads)
        fields, brief = self._as_fields(samples, {}), self.route.first
        kept = {name: fields[name] for name in ("image", *brief.needed(fields))}
        return (yield from self.phases(self._stage(brief, kept, self.route.whole.steps)))

    def phases(self, stage: Stage) -> Phases[tuple[Arrays, Work]]:
        """The finished fields, and the work that last wrote them."""
        route, steps = self.route, self.route.chosen(self.chance, stage.work.inputs.images)
        while True:
            barrier = steps.pop(0) if steps and isinstance(steps[0].step, Barrier) else None
            blends = barrier is not None and isinstance(barrier.step, Blend)
            is_last = not steps and (barrier is None or (blends and self.room.ragged != "list"))
            room = self.room if is_last else Room(self.room.empty) if blends else _LISTS
            plan = stage.work.views[0].plan
            if (barrier or steps) and plan.dtype not in (*LARGEST, "float32"):
                raise RowError(0, f"{barrier or steps[0]}: {plan.dtype} is only for finished images; put ToDtype last")
            fields = yield from self._run(stage, room, blends)
            if barrier:
                fields = yield from self._cross(barrier, fields, plan, room)
            if is_last:
                soft = route.class_count and "label" in fields
                return fields | ({"label": soft_labels(fields["label"], route.class_count)} if soft else {}), stage.work
            following = tuple(takewhile(lambda item: not isinstance(item.step, Barrier), steps))
            del steps[: len(following)]
            stage = self._stage(self._brief(following, fields), fields, [*following, *steps], plan)

    def _brief(self, steps: Sequence[Placed], fields: Arrays) -> Brief:
        made = [name for item in steps for name in item.step.makes]
        return Brief(
            tuple(steps),
            self.route.whole.rules,
            tuple(dict.fromkeys((*fields, *made, *["image_size"] * ("image_size" in self.route.whole.names)))),
        )

    def _stage(
        self, brief: Brief, fields: Arrays, ahead: Sequence[Placed], before: Plan | None = None, copies: int = 1
    ) -> Stage:
        """`ahead` are the steps from its own on."""
        images, count, device = fields["image"], len(fields["image"]), None if needs_host(ahead) else self.device
        if is_tensor(images[0]):
            stored: Stored | OnDevice = OnDevice(images)
        else:
            stored = located(images, self.exif) if isinstance(images, list) else InStack(images, np.arange(count))
        inputs = Inputs(stored, self.exif)
        if before and (before.dtype, before.channels) == (inputs.images.dtype, inputs.images.channels):
            inputs.images = replace(
                inputs.images, white=before.white, shade=Convert(before.dtype, before.gain, before.bias)
            )
        columns = {name: column for name, column in fields.items() if name not in ("image", "image_size")}
        work = Work(
            brief,
            inputs,
            columns,
            replace(self.chance, positions=self.chance.positions.repeat(copies)),
            self.is_single,
            device,
        )
        if self.route.whole.pose_step and "heatmaps" in columns and any(view.moves_pixels for view in work.views):
            raise RowError(0, "its pose maps would not follow the later steps; put PoseTargets last")
        return Stage(work, 0, count, work.run)

    def _run(self, stage: Stage, room: Room, blends: bool = False) -> Phases[Arrays]:
        work, first, end = stage.work, stage.first, stage.end
        try:
            if room.ragged == "error":
                work.check_sizes([first, end])
            made = work.allocate(first, end, room)
            yield from together([partial(stage.run, *chunk) for chunk in chunks_of(work.elapsed, first, end)])
        except RowError as error:
            error.shift(-first)
            if isinstance(error, SizesDiffer):
                error.for_mixing = blends
            raise
        self.dropped.update(work.dropped(first, end))
        return work.collect(first, end, made)

    def _cross(self, item: Placed, fields: Arrays, plan: Plan, room: Room) -> Phases[Arrays]:
        step, rules, count = item.step, self.route.whole.rules, len(fields["image"])
        if isinstance(step, Map):
            call = partial(_mapped, step, fields, self.chance.rng(item).generators())
            return self._as_fields(
                (yield from for_each(call, count, _PIECES_PER_THREAD * self.threads, f"{item}: ")), fields
            )
        if isinstance(step, Mosaic):
            quarters = replace(
                item, step=Quarters(step, self.chance.rng(item).uniforms(2, *low_and_high("center", step.center)))
            )
            try:
                pieces = yield from self._run(
                    self._stage(self._brief([quarters], fields), in_fours(fields), [item], plan, 4), _LISTS
                )
            except RowError as error:
                raise RowError((error.row // 4 + error.row % 4) % count, str(error)) from None
            samples = yield from for_each(lambda sample: joined(pieces, sample, rules), count, self.threads)
            return {name: [s[name] for s in samples] if name in samples[0] else pieces[name][::4] for name in fields}
        rng = replace(self.chance, positions=self.chance.positions[:1]).rng(item)
        return (yield from blended(item, rng, fields, rules, self.route.class_count, room.channels_first, self.device))

    def _as_fields(self, samples: list[dict[str, Any]], before: Arrays) -> Arrays:
        for row, sample in enumerate(samples):
            if sample.keys() != samples[0].keys():
                raise RowError(
                    row, f"it has the fields {list(sample)}, but another of its batch has {list(samples[0])}"
                )
        columns = {name: [sample[name] for sample in samples] for name in samples[0]}
        for name, values in columns.items():
            stays_listed = (
                name == "image" or self.route.whole.rules.kind(name) != "plain" or isinstance(before.get(name), list)
            )
            columns[name] = values if stays_listed or self.is_single else stacked(values)
        return columns


def _mapped(step: Map, fields: Arrays, generators: list[np.random.Generator], row: int) -> dict[str, Any]:
    values = {name: column[row] for name, column in fields.items()}
    result = step.function(
        {n: v.item() if isinstance(v, np.generic) else v for n, v in values.items()}, generators[row]
    )
    if not isinstance(result, Mapping) or "image" not in result:
        raise TypeError(
            f"the function must return the sample, a dict with an 'image', and gave a {type(result).__name__}"
        )
    return {**result, "image": plain_image(result["image"])}
