"""One sample's work, on the calling thread."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pixfeed.columns import Column
from pixfeed.errors import RowError
from pixfeed.reading.inputs import Inputs
from pixfeed.work.canvas import Room
from pixfeed.work.drawing import Chance
from pixfeed.work.work import Brief, Work

FIRST = np.zeros(1, np.int64)
_ROOM = Room()


def run_single(
    brief: Brief, inputs: Inputs, columns: Mapping[str, Column], seed: int = 0
) -> tuple[dict[str, Any], Counter[str] | None]:
    """The wanted fields, and how many objects were dropped. Raises RowError."""
    work = Work(brief, inputs, columns, Chance(seed, 0, FIRST), nested=True)
    if work.plan.copies > 1 and (np.ptp(work.plan.height) or np.ptp(work.plan.width)):
        raise RowError(0, "its crops end up with different sizes")
    made = work.allocate(0, 1, _ROOM)
    for error in work.run(0, 1):
        raise error
    fields = work.collect(0, 1, made)
    return {name: fields[name][0] for name in brief.names}, work.dropped(0, 1)
