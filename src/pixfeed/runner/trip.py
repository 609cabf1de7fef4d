"""Take one batch through a route's barriers. After each, the next steps are planned on the pixels that it leaves."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.given_images import located
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InStack, OnDevice, Stored
from pixfeed.errors import BadSample, FieldsMissing, SizesDiffer
from pixfeed.fields.inference import inferred_kinds
from pixfeed.fields.rules import GEOMETRY, OBJECTS
from pixfeed.plan.primitives import LARGEST, Convert
from pixfeed.plan.table import Plan
from pixfeed.runner.blending import blended, soft_labels
from pixfeed.runner.brief import Brief, Placed
from pixfeed.runner.canvas import Arrays
from pixfeed.runner.drawing import Chance
from pixfeed.runner.mapping import MapCall
from pixfeed.runner.mosaic import Quarters, in_fours, joined, refuse_unjoinable
from pixfeed.runner.phases import Phases, for_each, together
from pixfeed.runner.route import Route, needs_host
from pixfeed.runner.work import Work, chunks_of
from pixfeed.steps.barriers import Blend, Map, Mosaic
from pixfeed.steps.base import Barrier
from pixfeed.steps.options import low_and_high
from pixfeed.support.columns import stacked
from pixfeed.support.tensors import is_tensor

_LISTS = BatchFormat(ragged="list")
_PIECES_PER_THREAD = 4  # for Python code, whose cost is unknown


@dataclass(frozen=True)
class Stage:
    """Some samples of a work, and how to run a chunk of them."""

    work: Work
    first: int
    end: int
    run: Callable[[int, int], list[BadSample]]


@dataclass
class Trip:
    """Its phases raise BadSample, with the sample's number in the batch."""

    route: Route
    chance: Chance  # for the batch's samples
    room: BatchFormat  # for the finished batch
    threads: int = 1
    exif: bool | None = None
    device: Device | None = None
    finds_all_errors: bool = False  # or else users' code stops at the first
    has_default_fields: bool = False  # whether the batch gets whatever the samples have, and not what the user named
    is_single: bool = False  # whether it is a Pipeline's one sample, whose fields stay as they are given
    dropped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._rules = self.route.whole.rules
        self._deferred: list[str] = []

    def from_items(self, fetch: Callable[[int], dict[str, Any]], indices: Sequence[int]) -> Phases[tuple[Arrays, Work]]:
        """Start with samples that Python code gives."""
        samples = yield from self._for_each(lambda row: fetch(indices[row]))
        brief = self.route.first
        wanted = [name for name in brief.names if name not in ("image", *GEOMETRY)]
        for sample, index in zip(samples, indices, strict=True):
            for name in ("index", "image_id"):
                if name in wanted:
                    sample.setdefault(name, index)
        fields = self._as_fields(samples, {}, wanted)
        names = (*brief.names, *(fields if self.has_default_fields or self.route.rest else ()))
        names = tuple(name for name in dict.fromkeys(names) if name in brief.names or name not in self.route.deferred)
        brief = Brief(brief.steps, self._rules, names)
        kept = {name: fields[name] for name in ("image", *brief.needed(fields))}
        return (yield from self.phases(self._stage(brief, kept, self.route.whole.steps)))

    def phases(self, stage: Stage) -> Phases[tuple[Arrays, Work]]:
        """The finished fields, and the work that last wrote them."""
        route, steps = self.route, self.route.chosen(self.chance, stage.work.inputs.images)
        self._deferred = [name for name in route.deferred if name not in stage.work.names]
        while True:
            barrier = steps.pop(0) if steps and isinstance(steps[0].step, Barrier) else None
            blends = barrier is not None and isinstance(barrier.step, Blend)
            is_last = not steps and (barrier is None or (blends and self.room.ragged != "list"))
            room = self.room if is_last else BatchFormat(self.room.empty) if blends else _LISTS
            plan = stage.work.views[0].plan
            if (barrier or steps) and plan.dtype not in (*LARGEST, "float32"):
                raise BadSample(0, f"{barrier or steps[0]}: {plan.dtype} is only for finished images; put ToDtype last")
            fields = yield from self._run(stage, room, blends)
            if barrier:
                fields = yield from self._cross(barrier, fields, plan, room)
            if is_last:
                soft = route.class_count and "label" in fields
                return fields | ({"label": soft_labels(fields["label"], route.class_count)} if soft else {}), stage.work
            following = tuple(takewhile(lambda item: not isinstance(item.step, Barrier), steps))
            del steps[: len(following)]
            stage = self._stage(self._brief(following, fields), fields, [*following, *steps], plan)

    def _for_each(self, function: Callable[[int], Any], context: str = "") -> Phases[list[Any]]:
        """Users' code, for each sample."""
        pieces = _PIECES_PER_THREAD * self.threads
        return for_each(function, len(self.chance.positions), pieces, context, self.finds_all_errors)

    def _brief(self, steps: Sequence[Placed], fields: Arrays) -> Brief:
        names = [*fields, *(name for item in steps for name in item.step.makes)]
        if "image_size" in self.route.whole.names:
            names.append("image_size")
        rules = self._rules
        if pose_step := self.route.whole.pose_step:  # its maps get a clearer refusal than other fields
            rules = replace(rules, declared={**rules.declared, **dict.fromkeys(pose_step.makes, "plain")})
        return Brief(tuple(steps), rules, tuple(dict.fromkeys(names)))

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
        is_size_ours = "image_size" in self.route.whole.names and "image_size" not in self.route.available
        remade = ("image", "image_size") if is_size_ours else ("image",)
        columns = {name: column for name, column in fields.items() if name not in remade}
        chance = replace(self.chance, positions=self.chance.positions.repeat(copies))
        work = Work(brief, inputs, columns, chance, self.is_single, device)
        if self.route.whole.pose_step and "heatmaps" in columns and any(view.moves_pixels for view in work.views):
            raise BadSample(0, "its pose maps would not follow the later steps; put PoseTargets last")
        return Stage(work, 0, count, work.run)

    def _run(self, stage: Stage, room: BatchFormat, blends: bool = False) -> Phases[Arrays]:
        work, first, end = stage.work, stage.first, stage.end
        try:
            if room.ragged == "error":
                work.check_sizes([first, end])
            made = work.allocate(first, end, room)
            yield from together([partial(stage.run, *chunk) for chunk in chunks_of(work.elapsed, first, end)])
        except BadSample as error:
            error.shift(-first)
            if isinstance(error, SizesDiffer):
                error.for_mixing = blends
            raise
        self.dropped.update(work.dropped(first, end))
        return work.collect(first, end, made)

    def _cross(self, item: Placed, fields: Arrays, plan: Plan, room: BatchFormat) -> Phases[Arrays]:
        step = item.step
        if isinstance(step, Map):
            return (yield from self._map(item, step, fields))
        if isinstance(step, Mosaic):
            return (yield from self._mosaic(item, step, fields, plan))
        if not isinstance(step, Blend):
            raise TypeError(f"{item} is a barrier of a kind that pixfeed cannot run; use pf.Map")
        rng = replace(self.chance, positions=self.chance.positions[:1]).rng(item)
        class_count = self.route.class_count
        return (yield from blended(item, rng, fields, self._rules, class_count, room.channels_first, self.device))

    def _map(self, item: Placed, step: Map, fields: Arrays) -> Phases[Arrays]:
        generators = self.chance.rng(item).generators()
        call = MapCall(step, fields, generators, self._rules, self._deferred, not self.has_default_fields)
        try:
            samples = yield from self._for_each(call, f"{item}: ")
        except BadSample as error:
            if any(isinstance(own, FieldsMissing) for own in (error, *error.others)):
                self.route.make_deferred()
            raise
        self._rules = replace(self._rules, maps_passed=self._rules.maps_passed + 1)
        return self._as_fields(samples, fields)

    def _mosaic(self, item: Placed, step: Mosaic, fields: Arrays, plan: Plan) -> Phases[Arrays]:
        rules = self._rules
        count = len(fields["image"])
        refuse_unjoinable(fields, rules)
        centres = self.chance.rng(item).uniforms(2, *low_and_high("center", step.center))
        brief = self._brief([replace(item, step=Quarters(step, centres))], fields)
        try:
            pieces = yield from self._run(self._stage(brief, in_fours(fields), [item], plan, 4), _LISTS)
        except BadSample as error:
            raise BadSample((error.sample // 4 + error.sample % 4) % count, str(error)) from None
        samples = yield from for_each(lambda sample: joined(pieces, sample, rules), count, self.threads)
        return {name: [s[name] for s in samples] if name in samples[0] else pieces[name][::4] for name in fields}

    def _as_fields(self, samples: list[dict[str, Any]], before: Arrays, wanted: Sequence[str] = ()) -> Arrays:
        """Samples from users' code as columns. One with no objects may lack their fields, as torchvision's do."""
        fullest = samples[0]
        if any(sample.keys() != fullest.keys() for sample in samples):
            fullest = max(samples, key=lambda sample: (len(inferred_kinds(sample)), len(sample)))
        self._rules = rules = self._rules.with_inferred(inferred_kinds(fullest))
        objects = [name for name in fullest if rules.kind(name) in OBJECTS]
        objects = objects or [name for name in wanted if rules.kind(name) in OBJECTS]
        for sample in samples:
            if objects and sample.keys().isdisjoint(objects):
                sample |= {name: np.zeros(0, np.int64) for name in objects}
                if "image_id" not in fullest:  # torchvision gives such a sample its id, even unasked
                    sample.pop("image_id", None)
        for row, sample in enumerate(samples):
            if sample.keys() != fullest.keys():
                raise BadSample(row, f"it has the fields {list(sample)}, but another of its batch has {list(fullest)}")
        columns = {name: [sample[name] for sample in samples] for name in fullest}
        for name, values in columns.items():
            stays_listed = name == "image" or rules.kind(name) != "plain" or isinstance(before.get(name), list)
            columns[name] = values if stays_listed or self.is_single else stacked(values)
        return columns
