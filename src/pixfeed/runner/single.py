"""One sample's work, on the calling thread."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders.given_images import located
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample, SizesDiffer
from pixfeed.runner.drawing import Chance
from pixfeed.runner.phases import run_here
from pixfeed.runner.route import Route
from pixfeed.runner.trip import Stage, Trip
from pixfeed.runner.work import Work
from pixfeed.sources.base import Source
from pixfeed.support.columns import Column

_ROOM = BatchFormat()
_UNSEEDED = Chance(0, 0, np.zeros(1, np.int64))


def run_single(
    route: Route, inputs: Inputs, columns: Mapping[str, Column], chance: Chance = _UNSEEDED
) -> tuple[dict[str, Any], Counter[str] | None]:
    """The wanted fields, and how many objects were dropped. Raises BadSample."""
    work = Work(route.first, inputs, columns, chance, nested=True)
    try:
        if route.rest:
            trip = Trip(route, chance, _ROOM, is_single=True)
            (fields, work), dropped = run_here(trip.phases(Stage(work, 0, 1, work.run))), trip.dropped or None
        else:
            work.check_sizes([0, 1])
            made = work.allocate(0, 1, _ROOM)
            for error in work.run(0, 1):
                raise error
            fields, dropped = work.collect(0, 1, made), work.dropped(0, 1)
    except SizesDiffer:
        raise BadSample(0, "its crops end up with different sizes") from None
    return {
        name: own[0] if work.is_shared(name) else [view[0] for view in own] for name, own in fields.items()
    }, dropped


def run_on_source(source: Source, index: int, route: Route, exif: bool | None) -> dict[str, Any]:
    """The wanted fields of one of a source's samples. Raises BadSample, or SampleError if it cannot be fetched."""
    indices = np.array([index])
    columns: dict[str, Column] = {"index": indices} if route.rest else {}
    if source.is_fetched:
        sample = source[index]
        inputs = Inputs(located([sample.pop("image")], exif), exif)
        columns |= {name: [sample[name]] for name in route.first.needed(sample)}
    else:
        inputs = Inputs(source.locate(indices), exif)
        columns |= source.fields(route.first.needed(source.field_names), indices, inputs.images)
    return run_single(route, inputs, columns)[0]
