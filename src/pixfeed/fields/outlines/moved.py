"""Some rows' outlines after the steps, and the boxes that they have on the way."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.follow import TightBox
from pixfeed.fields.outlines.clipping import GROWTH, Crossing
from pixfeed.fields.outlines.moving import Outlining, move_outlines
from pixfeed.fields.outlines.points import Point
from pixfeed.plan.draft import Draft
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Ragged

_SPARE_POINTS = 8  # for each path, to begin with
_SPARE_BENT_POINTS = 500  # the same, where a field of displacements divides the edges
_WORK_MEMORY = {
    "path": Point.dtype,
    "new_path": Point.dtype,
    "ring": Point.dtype,
    "chains": Point.dtype,
    "crossings": Crossing.dtype,
    "order": np.dtype(np.int64),
}


class MovedOutlines(NamedTuple):
    paths: Ragged  # a row for each object; it is empty if nothing is left, or if the object has no outline
    tight_boxes: NDArray[np.void]  # for `follow`
    source_boxes: NDArray[np.float64]  # round what lay in the source of each path, or zeros


def moved_outlines(sources: Ragged, objects: Ragged, draft: Draft, always_tightens: bool) -> MovedOutlines:
    """Move paths through a draft's geometry. `objects` has, for each of its rows, the numbers of their `sources`.

    With `always_tightens`, boxes go by the outlines even in other libraries' transforms.
    """
    moves = draft.moves()
    count = len(objects.values)
    lengths = sources.counts[objects.values] + (_SPARE_BENT_POINTS if draft.has_fields else _SPARE_POINTS)
    room = int(lengths.sum())
    work_room = 2 * GROWTH * int(lengths.max(initial=0))
    tight_boxes = np.zeros((count, moves.request_count), TightBox.dtype)
    source_boxes = np.zeros(count, TightBox.dtype)
    field_memory = draft.field_memory()
    path_starts = np.zeros(count + 1, np.int64)

    outlining = np.zeros((), Outlining.dtype)
    outlining["starts"] = address_of(objects.starts)
    outlining["numbers"] = address_of(objects.values)
    outlining["source_starts"] = address_of(sources.starts)
    outlining["sources"] = address_of(sources.values)
    outlining["path_starts"] = address_of(path_starts)
    outlining["always_tightens"] = always_tightens
    outlining["tight_boxes"] = address_of(tight_boxes)
    outlining["source_boxes"] = address_of(source_boxes)
    outlining["field_memory"] = address_of(field_memory)
    while True:  # how many points the steps add shows only on the way
        points = np.empty((room, 2))
        outlining["paths"] = address_of(points)
        outlining["room"] = room
        work = {name: np.empty(work_room, dtype) for name, dtype in _WORK_MEMORY.items()}
        for name, array in work.items():
            outlining["clipper"][name] = address_of(array)
        outlining["clipper"]["room"] = work_room
        if move_outlines(outlining, *moves, is_long=draft.has_fields):
            corners = np.column_stack([source_boxes[side] for side in ("left", "top", "right", "bottom")])
            return MovedOutlines(Ragged(points[: path_starts[-1]], path_starts), tight_boxes, corners)
        room *= 4
        work_room *= 4
