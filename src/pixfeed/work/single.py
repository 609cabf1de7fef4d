"""One sample's work, on the calling thread."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pixfeed.columns import Column
from pixfeed.errors import RowError, SizesDiffer
from pixfeed.plan.room import Room
from pixfeed.reading.inputs import Inputs
from pixfeed.work.drawing import Chance
from pixfeed.work.phases import run_here
from pixfeed.work.route import Route
from pixfeed.work.trip import Stage, Trip
from pixfeed.work.work import Work

_FIRST = np.zeros(1, np.int64)
_ROOM = Room()


def run_single(
    route: Route, inputs: Inputs, columns: Mapping[str, Column], seed: int = 0
) -> tuple[dict[str, Any], Counter[str] | None]:
    """The wanted fields, and how many objects were dropped. Raises RowError."""
    chance = Chance(seed, 0, _FIRST)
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
        raise RowError(0, "its crops end up with different sizes") from None
    return {
        name: own[0] if work.is_shared(name) else [view[0] for view in own] for name, own in fields.items()
    }, dropped
