"""From a Loader's source, steps and options to the recipe for its batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixfeed.fields.rules import Rules
from pixfeed.loader.job import Recipe
from pixfeed.loader.mask_survey import MaskSurvey
from pixfeed.loader.order import Order, cumulative_weights
from pixfeed.loader.output import checked_output
from pixfeed.loader.ranks import Ranks
from pixfeed.runner.route import Route, steps_of
from pixfeed.sources.base import Source
from pixfeed.steps.barriers import Blend
from pixfeed.steps.base import Step
from pixfeed.steps.listing import rules_for
from pixfeed.support.arguments import flag, one_of, whole


@dataclass(frozen=True)
class Options:
    """The Loader's arguments that decide what is in a batch, as they were given."""

    batch_size: int
    shuffle: bool
    weights: Any
    drop_last: bool
    to: str | None
    layout: str
    ragged: str
    label_dtype: Any
    exif: bool | None
    skeleton: Any
    mask_fill: int | None
    field_kinds: Mapping[str, str] | None
    fields: Sequence[str] | None
    on_error: str

    def order(self, source: Source, seed: int, ranks: Ranks) -> Order:
        return Order(
            size=len(source),
            batch_size=whole("batch_size", self.batch_size),
            shuffle=flag("shuffle", self.shuffle),
            seed=seed,
            drop_last=flag("drop_last", self.drop_last),
            rank=ranks.rank,
            world_size=ranks.world_size,
            cumulative_weights=cumulative_weights(self.weights, source),
        )

    def recipe(self, source: Source, steps: Sequence[Step], order: Order) -> Recipe:
        output = checked_output(source, steps, self.fields, self.to, self.layout, self.ragged, self.label_dtype)
        exif = source.exif if self.exif is None else flag("exif", self.exif)
        skeleton = source.skeleton if self.skeleton is None else self.skeleton
        rules = rules_for(steps, skeleton, self.mask_fill, self.field_kinds).with_inferred(source.field_kinds)
        if not output.is_open:
            for name in rules.declared:
                one_of("a name in field_kinds", name, source.field_names)
        rules = replace(rules, has_people="person_center" in source.field_names)
        rules = replace(rules, usual_mask_fill=MaskSurvey(source, steps, rules, exif).fill)
        route = Route(steps, rules, output.names, source.field_names, _class_count(source, steps, rules))
        replaces = one_of("on_error", self.on_error, ("raise", "replace")) == "replace"
        return Recipe(source, route, order, output, exif, replaces)


def _class_count(source: Source, steps: Sequence[Step], rules: Rules) -> int:
    """The length of the soft labels that the steps make, or 0."""
    blends = steps_of(Blend, steps)
    if not blends or rules.kind("label") != "plain":
        return 0
    given = {step.num_classes for step in blends if step.num_classes}
    if len(given) > 1:
        raise ValueError(f"the mixing steps must agree on num_classes, and have {sorted(given)}")
    if given:
        return given.pop()
    if source.classes:
        return len(source.classes)
    if "label" not in source.field_names:
        return 0
    if source.must_fetch_labels:
        label = np.asarray(source[0]["label"])
        if label.ndim or label.dtype.kind == "f":  # such labels are mixed as they are
            return 1
        raise ValueError(f"{blends[0]} needs num_classes: counting them would mean fetching all of {source}")
    return max(int(np.max(source.labels())), 0) + 1  # type: ignore[arg-type]
