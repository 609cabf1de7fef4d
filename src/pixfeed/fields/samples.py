"""From the samples that users' code gives, each a dict, to a batch's columns."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pixfeed.errors import BadSample
from pixfeed.fields.inference import inferred_kinds
from pixfeed.fields.names import Fields
from pixfeed.fields.schema import Schema
from pixfeed.support.columns import stack_values


def as_fields(
    dicts: list[dict[str, Any]], samples: Sequence[int], schema: Schema, expected: Collection[str]
) -> tuple[Fields, Schema]:
    """A list of values for each field, and the schema with what those values show.

    A sample with no objects may lack their fields, as torchvision's do. If all do, it gets those of the `expected`.
    """
    fullest = dicts[0]
    if any(sample.keys() != fullest.keys() for sample in dicts):
        fullest = max(dicts, key=lambda sample: (len(inferred_kinds(sample)), len(sample)))
    schema = schema.with_inferred(inferred_kinds(fullest))

    object_fields = [name for name in fullest if schema.kind(name).is_per_object]
    if not object_fields:
        object_fields = [name for name in expected if schema.kind(name).is_per_object]
    for sample in dicts:
        if object_fields and sample.keys().isdisjoint(object_fields):
            sample |= {name: np.zeros(0, np.int64) for name in object_fields}
            if "image_id" not in fullest:  # torchvision gives such a sample its id, even unasked
                sample.pop("image_id", None)

    for number, sample in zip(samples, dicts, strict=True):
        if sample.keys() != fullest.keys():
            raise BadSample(number, f"it has the fields {list(sample)}, but another of its batch has {list(fullest)}")
    return {name: [sample[name] for sample in dicts] for name in fullest}, schema


def with_plain_values_stacked(fields: Fields, schema: Schema, listed: Collection[str]) -> Fields:
    """The fields that no step changes as arrays, where their values allow it, apart from those that stay `listed`."""
    stacks = {}
    for name, values in fields.items():
        if name != "image" and name not in listed and not schema.kind(name).follows_pixels:
            stacks[name] = stack_values(values)
    return fields | stacks
