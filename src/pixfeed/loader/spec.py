"""From a Loader's source, steps and options to everything that decides its batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixfeed.decoders.deciding import decided
from pixfeed.decoders.decoding import WHITE, Background, Decoding
from pixfeed.fields.inference import OBJECT_NAMES
from pixfeed.fields.schema import Schema, checked_schema
from pixfeed.loader.mask_survey import MaskSurvey
from pixfeed.loader.order import Leg, Order, Place, cumulative_weights
from pixfeed.loader.output import Output, OutputOptions
from pixfeed.loader.ranks import Ranks
from pixfeed.loader.sampled_order import SampledOrder, batches_of
from pixfeed.runner.program import Program, adjusted
from pixfeed.sources.adopting import steps_for
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.dataset import Dataset
from pixfeed.steps.base import Step
from pixfeed.support.arguments import flag, one_of, whole
from pixfeed.workers.base import HERE, Workers
from pixfeed.workers.processes import IN_THIS_PROCESS, WorkerOptions

_ARRAYS_OF_MAPS = 4  # about as many as a step that makes fields writes


@dataclass(frozen=True)
class LoaderSpec:
    """Everything that decides a batch's content."""

    source: Source
    program: Program
    order: Order
    output: Output
    decoding: Decoding
    replaces: bool  # whether bad samples get stand-ins
    fallback: Program | None = None  # makes a batch in another way, if `program` cannot
    workers: Workers = HERE  # for users' code. An iteration puts its own here

    @property
    def user_functions(self) -> list[Callable[[Any], Any]]:
        """Users' code that must run in workers."""
        return self.program.user_functions + (self.fallback.user_functions if self.fallback else [])

    def begun(self, place: Place, legs: tuple[Leg, ...]) -> "LoaderSpec":
        """The spec for an iteration that starts at a place, once its order knows the first batch."""
        order = self.order.resumed(place, legs).begun()
        try:
            order.look_ahead(place, 1)
        except BaseException:
            order.close()
            raise
        return self if order is self.order else replace(self, order=order, source=order.source_for(self.source))

    def close(self) -> None:
        """End what its iteration has started."""
        self.workers.close()
        self.order.close()

    def fallen_back(self) -> "LoaderSpec":
        """The spec for a batch that only the fallback can make."""
        assert self.fallback
        return replace(self, program=self.fallback, fallback=None)


def arrays_per_batch(program: Program) -> int:
    """Roughly how many large arrays a batch has."""
    steps = [item.step for item in program.steps]
    rasters = sum(program.schema.kind(name).is_raster for name in program.wanted)
    makes_maps = any(name in program.wanted for step in steps for name in step.makes)
    views = max((len(step.view_steps) for step in steps), default=0)
    return (1 + rasters + (_ARRAYS_OF_MAPS if makes_maps else 0)) * max(views, 1)


@dataclass(frozen=True)
class Options(OutputOptions):
    """The Loader's arguments that decide what is in a batch, as they were given."""

    batch_size: int = 1
    shuffle: bool = False
    weights: Any = None
    sampler: Iterable[int] | None = None
    batch_sampler: Iterable[Sequence[int]] | None = None
    group_by: Any = None
    drop_last: bool = False
    exif: bool | None = None
    mode: str | None = None
    background: Background = WHITE
    truncated: str = "error"
    skeleton: Any = None
    mask_fill: int | None = None
    field_kinds: Mapping[str, str] | None = None
    on_error: str = "raise"
    workers: WorkerOptions = IN_THIS_PROCESS  # in which to look at a data set

    @property
    def is_sampled(self) -> bool:
        """Whether the user's own sampler gives the order."""
        return self.sampler is not None or self.batch_sampler is not None

    def order(self, source: Source, seed: int, ranks: Ranks) -> Order:
        order = Order(
            size=len(source),
            batch_size=whole("batch_size", self.batch_size),
            shuffle=flag("shuffle", self.shuffle),
            seed=seed,
            drop_last=flag("drop_last", self.drop_last),
            pad_last=flag("pad_last", self.pad_last),
            rank=ranks.rank,
            world_size=ranks.world_size,
            cumulative_weights=cumulative_weights(self.weights, source),
        )
        if order.drop_last and order.pad_last:
            raise ValueError("a short last batch is either dropped or padded: give only one of drop_last and pad_last")
        if not self.is_sampled:
            return order
        if order.random or order.pad_last:
            raise ValueError("a sampler gives the order and the shards, so leave out shuffle, weights and pad_last")
        if self.batch_sampler is None:
            return SampledOrder(
                **vars(order), batch_sampler=batches_of(self.sampler, order.batch_size, order.drop_last)
            )
        if self.sampler is not None or order.batch_size != 1 or order.drop_last:
            raise ValueError("a batch_sampler gives whole batches, so leave out sampler, batch_size and drop_last")
        return SampledOrder(**vars(order), batch_sampler=self.batch_sampler)

    def decoding_for(self, source: Source) -> Decoding:
        return decided(source, source.decoding.with_options(self.exif, self.mode, self.background, self.truncated))

    def spec(self, source: Source, steps: Sequence[Step], order: Order) -> LoaderSpec:
        decoding = self.decoding_for(source)
        schema = self._schema(source, steps, decoding)
        output = self.output(source, steps, schema)
        if not output.is_open:
            for name in schema.declared:
                one_of("a name in field_kinds", name, source.field_names)
        takes_any_field = output.is_open and not output.are_named
        available = (*source.field_names, *(name for name in source.optional_fields if name in output.wanted))
        program = Program(
            steps, schema, output.wanted, available, takes_any_field, source.fetch_step, are_named=output.are_named
        )
        replaces = one_of("on_error", self.on_error, ("raise", "replace")) == "replace"
        if isinstance(order, SampledOrder):
            order = replace(order, needs_pool=replaces or bool(program.joins))
        return LoaderSpec(source, program, order, output, decoding, replaces)

    def spec_for_data_set(
        self, source: Source, steps: Sequence[Step], order: Order, dataset: Dataset | None, given_steps: Any
    ) -> LoaderSpec:
        """Where the source traces a data set, a batch that fails goes the slow way, and through the given steps."""
        spec = self.spec(source, steps, order)
        slow_source = None if dataset is None else dataset.slow_source
        if slow_source is None:
            return spec
        return replace(spec, fallback=self.spec(slow_source, steps_for(slow_source, None, given_steps), order).program)

    def _schema(self, source: Source, steps: Sequence[Step], decoding: Decoding) -> Schema:
        skeleton = source.skeleton if self.skeleton is None else self.skeleton
        schema = checked_schema(skeleton, self.mask_fill, self.field_kinds).with_inferred(source.field_kinds)
        schema = schema.with_inferred({name: "object" for name in OBJECT_NAMES if name in source.optional_fields})
        schema = adjusted(replace(schema, mask_weights_loss="person_center" in source.field_names), steps)
        survey = MaskSurvey(source, steps, schema, decoding)
        if self.mask_fill is None and (steps or self.ragged == "pad"):
            survey.finish_apart(self.workers)
        if schema.label_mixer and not schema.class_count:
            schema = replace(schema, class_count=_count_classes(source, schema.label_mixer))
        return replace(schema, survey_mask_fill=survey.fill)


def _count_classes(source: Source, mixer: str) -> int:
    """The length of the soft labels that a mixing step makes, or 0 if there are no labels."""
    if source.classes:
        return len(source.classes)
    if "label" not in source.field_names:
        return 0
    if source.must_fetch_labels:
        label = np.asarray(source[0]["label"])
        if label.ndim or label.dtype.kind == "f":  # such labels are mixed as they are
            return 1
        raise ValueError(f"{mixer} needs num_classes: counting them would mean fetching all of {source}")
    labels = source.labels()
    assert labels is not None
    return max(int(labels.max()), 0) + 1
