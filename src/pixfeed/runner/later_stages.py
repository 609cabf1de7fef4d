"""Take one batch through a program's barriers. After each, the next stage is planned on the pixels that it leaves."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.decoding import DEFAULT, Decoding
from pixfeed.decoders.given_images import located
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InBytes, InParts, InStack, OnDevice, Stored
from pixfeed.errors import BadSample
from pixfeed.fields.clips import are_clips, first_frames
from pixfeed.fields.names import FRAMES, Fields
from pixfeed.fields.pictures import AroundChunk
from pixfeed.fields.schema import Schema
from pixfeed.fields.soft_labels import soft_labels
from pixfeed.fields.view import View
from pixfeed.plan.primitives import LARGEST, Convert, Images
from pixfeed.plan.table import Plan
from pixfeed.runner.drawing import Draws, PlacedStep, chosen_rows, rng_for
from pixfeed.runner.joined_stage import JoinedStage
from pixfeed.runner.partners import Lineage, within_batch
from pixfeed.runner.planned_stage import Finished, PlannedStage, only_batch
from pixfeed.runner.program import Program
from pixfeed.runner.stage import Stage
from pixfeed.runner.unfolding import is_join
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.base import Step
from pixfeed.support.columns import Column
from pixfeed.support.phases import Phases
from pixfeed.support.tensors import is_tensor
from pixfeed.workers.base import HERE, Workers

_LISTS = BatchFormat(ragged="list")


class JobOptions(NamedTuple):
    """How a job runs. None of these changes a pixel, but for `decoding`."""

    decoding: Decoding = DEFAULT  # for files that users' code gives
    device: Device | None = None
    threads: int = 1
    finds_all_errors: bool = False  # or else users' code stops at its first
    is_single: bool = False  # whether it is one sample that is handed over alone, with its fields as given
    workers: Workers = HERE  # for users' code
    named: Callable[[BadSample], Exception] = lambda error: error  # gives an error the name of its sample


class _ViewStages(NamedTuple):
    """Stands for the stages that have each written the pixels of one view."""

    views: list[View]
    is_by_sample: Callable[[str], bool]
    has_views: bool = True


Written: TypeAlias = PlannedStage | _ViewStages


class LaterStages:
    """One batch's way from the first stage's output to the finished batch. Its phases raise BadSample."""

    def __init__(self, program: Program, lineage: Lineage, final_format: BatchFormat, options: JobOptions) -> None:
        self._program = program
        self._lineage = lineage  # of the samples at present
        self._final_format = final_format
        self._options = options
        self._schema = program.schema.with_finished_maps(program.first.makes)
        self._stages: list[Stage] = []  # that are still to come
        self._format = final_format  # of the fields at present
        self._last: PlannedStage | None = None  # to write pixels
        self._last_plan: Plan | None = None  # by which it wrote those that go on
        self._view_stages: list[list[Stage]] = []  # if each view goes on by itself
        self._withheld: Sequence[str] = ()
        self._dropped: Counter[str] = Counter()

    @property
    def _samples(self) -> range:
        return range(self._lineage.samples[0], self._lineage.samples[-1] + 1)

    @property
    def _draws(self) -> Draws:
        return self._lineage.draws

    def begin(self, first: PlannedStage | None, bounds: Sequence[int]) -> BatchFormat:
        """Choose the batch's stages. Returns the format in which the first must make it."""
        self._stages = list(self._program.later_stages(self._draws))
        if first:
            self._prepare(self._program.first, first, bounds)
        return self._format

    def finish(self, results: list[Finished | BadSample], around_chunk: AroundChunk | None) -> Phases[Finished]:
        """Carry on from the first stage's one result. `around_chunk` is for a stage that reads the source's images."""
        fields = yield from self._through_stages(self._fields_of(results), around_chunk)
        last: Written | None = self._last
        if self._view_stages:
            fields, last = yield from self._through_views(fields)
        if self._schema.class_count and "label" in fields:  # whether or not this batch was chosen for mixing
            smoothing = self._schema.label_smoothing
            fields["label"] = soft_labels(fields["label"], self._schema.class_count, self._samples, smoothing)
        if self._program.finish:
            fields = (yield from self._cross(self._program.finish, fields)).fields
        return Finished(fields, self._dropped or None, last)  # type: ignore[arg-type]

    def _through_stages(self, fields: Fields, around_chunk: AroundChunk | None = None) -> Phases[Fields]:
        while self._stages:
            stage = self._stages.pop(0)
            if stage.barrier:
                batch = yield from self._cross(stage.barrier, fields, is_last=not (stage.steps or self._stages))
                fields = batch.fields
                if batch.is_finished:
                    self._last = None
                    break
            if self._format is self._final_format and self._last:  # the last barrier worked in place
                break
            lend = None if self._last else around_chunk
            planned = self._plan(stage, fields, self._lineage)
            self._lineage = self._lineage.after(len(stage.joins))
            bounds = [0, len(self._samples)]
            self._prepare(stage, planned, bounds)
            fields = self._fields_of((yield from planned.batches(bounds, self._format, lend)))
            self._schema = self._schema.with_finished_maps(stage.makes)
        return fields

    def _through_views(self, fields: Fields) -> Phases[tuple[Fields, Written]]:
        """Take each view through its own stages, and put their fields together again."""
        shared = self._last
        assert shared is not None
        schema = self._schema
        by_view = []
        views = []
        for number, stages in enumerate(self._view_stages):
            self._stages = list(stages)
            self._last = shared
            self._last_plan = shared.views[number].plan
            self._format = _LISTS
            self._schema = schema
            own = {name: values if shared.is_by_sample(name) else values[number] for name, values in fields.items()}
            by_view.append((yield from self._through_stages(own)))
            views.append(self._last.views[0] if self._last else shared.views[number])
        return shared.merged(by_view), _ViewStages(views, shared.is_by_sample)

    def _prepare(self, stage: Stage, planned: PlannedStage, bounds: Sequence[int]) -> None:
        """Choose the format in which a stage makes the batch, by what comes after it."""
        if self._last is None:
            costly = [name for name in self._program.available if self._schema.kind(name).is_costly]
            self._withheld = [name for name in costly if name not in planned.wanted]
        self._last = planned
        self._last_plan = planned.views[0].plan
        self._view_stages = stage.view_stages or self._view_stages
        all_following = [stages[0] for stages in stage.view_stages] or self._stages[:1]
        if not all_following:
            self._format = self._final_format
            return

        for view, following in zip(planned.views, all_following, strict=True):
            if view.plan.dtype not in (*LARGEST, "float32"):
                step = following.barrier or next(iter(following.steps), "a view")
                cause = f"{step}: {view.plan.dtype} is only for finished images; put ToDtype last"
                raise BadSample(self._samples[0], cause)
        barrier = following.barrier.step if following.barrier else None
        if not (isinstance(barrier, Barrier) and barrier.works_in_place):
            self._format = _LISTS
            return
        is_last = len(self._stages) == 1 and not following.steps and self._final_format.ragged != "list"
        self._format = self._final_format if is_last else BatchFormat(self._final_format.empty)
        if self._format.ragged == "error":
            planned.check_sizes(bounds, "Give them one size before they are mixed")

    def _fields_of(self, results: list[Finished | BadSample]) -> Fields:
        batch = only_batch(results)
        self._dropped.update(batch.dropped)
        return batch.fields

    def _cross(self, item: PlacedStep, fields: Fields, is_last: bool = True) -> Phases[Batch]:
        barrier = item.step
        assert isinstance(barrier, Barrier)
        draws = self._draws
        if barrier.works_in_place:  # it treats the batch as one, so it draws as the first sample would
            draws = draws._replace(positions=draws.positions[:1])
        rows = chosen_rows(item, self._draws)
        batch = Batch(
            fields=fields,
            schema=self._schema,
            samples=self._samples,
            place=str(item) if item.path[0] >= 0 else "",
            rng=rng_for(item, draws),
            apply=partial(self._apply, item, fields),
            channels_first=self._format.channels_first,
            device=self._options.device,
            threads=self._options.threads,
            workers=self._options.workers,
            named=self._options.named,
            finds_all_errors=self._options.finds_all_errors,
            keeps_lists=self._options.is_single,
            asked_for=self._program.asked_for,
            expected=() if self._last else (*self._program.available, *self._program.wanted),
            withheld=self._withheld,
            rows=list(range(len(self._samples))) if rows is None else rows.tolist(),
            is_last=is_last,
        )
        if batch.rows:
            yield from barrier.run(batch)
        self._schema = batch.schema
        return batch

    def _apply(self, item: PlacedStep, fields: Fields, step: Step, rows: NDArray[np.int64]) -> Phases[Fields]:
        """Run a step for a barrier, on these rows of its batch."""
        inner = replace(item, step=step, is_for_batch=False)
        count = len(rows)
        lineage = Lineage(rows + self._samples.start, self._draws._replace(positions=self._draws.positions[rows]))
        if is_join(inner):
            places, lineage = within_batch(inner, lineage)
            rows = rows[places]
        chosen = {}
        for name, column in fields.items():
            chosen[name] = [column[row] for row in rows] if isinstance(column, list) else column[rows]
        planned = self._plan(Stage(None, [inner], [item]), chosen, lineage, wanted=tuple(fields))
        return self._fields_of((yield from planned.batches([0, count], _LISTS)))

    def _plan(self, stage: Stage, fields: Fields, lineage: Lineage, wanted: Sequence[str] = ()) -> PlannedStage:
        """Plan a stage on finished fields, which are those of the lineage's samples."""
        program = self._program
        wanted = wanted or program.wanted_from(stage, fields, self._schema, has_source_pixels=self._last is None)
        remade = {"image"}
        if "image_size" in program.wanted and "image_size" not in program.available:
            remade.add("image_size")
        columns = {name: fields[name] for name in stage.needs(wanted, fields, self._schema) if name not in remade}

        samples = lineage.samples
        images = fields["image"]
        if are_clips(images):
            columns[FRAMES] = images
            images = first_frames(images)
        inputs = Inputs(_stored(images, self._options.decoding, samples), self._options.decoding, samples=samples)
        if self._last_plan:
            inputs.images = _as_left_by(self._last_plan, inputs.images)
        options = self._options._replace(threads=1)  # this is a worker, and the others are busy
        return planned_stage(stage, wanted, self._schema, inputs, columns, lineage, options)


def planned_stage(
    stage: Stage,
    wanted: Sequence[str],
    schema: Schema,
    inputs: Inputs,
    columns: Mapping[str, Column],
    lineage: Lineage,
    options: JobOptions,
) -> PlannedStage:
    """Draw and plan a stage for the lineage's samples. Raises BadSample."""
    given = (stage, wanted, schema, inputs, columns)
    if stage.joins:
        return JoinedStage(*given, lineage, options.device, options.threads)
    return PlannedStage(*given, lineage.draws, options.device, options.is_single, options.threads)


def _stored(
    images: NDArray[np.generic] | list[Any], decoding: Decoding, samples: NDArray[np.int64]
) -> Stored | OnDevice:
    if is_tensor(images[0]):
        return OnDevice(images)
    if not isinstance(images, list):
        return InStack(images, np.arange(len(images)))
    is_file = np.array([isinstance(image, np.ndarray) and image.ndim == 1 for image in images])  # as a worker sends one
    if not is_file.any():
        return located(images, decoding, samples.tolist())
    files = np.flatnonzero(is_file)
    others = np.flatnonzero(~is_file)
    parts: list[tuple[NDArray[np.int64], Stored]] = [(files, InBytes([images[row].data for row in files]))]
    if len(others):
        parts.append((others, located([images[row] for row in others], decoding, samples[others].tolist())))
    return InParts(parts) if len(others) else parts[0][1]


def _as_left_by(plan: Plan, images: Images) -> Images:
    """With the scale that the last plan left their values on, unless a barrier has changed their type or channels."""
    if (plan.dtype, plan.channels) != (images.dtype, images.channels):
        return images
    return replace(images, white=plan.white, from_brightness=Convert(plan.dtype, plan.gain, plan.bias))
