"""Have a step that joins samples arrange them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import check_fill, check_sizes, per_channel
from pixfeed.plan.collage import Placement
from pixfeed.plan.primitives import LARGEST, Images
from pixfeed.runner.drawing import PlacedStep, rng_for
from pixfeed.runner.journey import Journey
from pixfeed.runner.partners import Join
from pixfeed.steps.barriers.joining import Joining
from pixfeed.support.columns import Ragged


class Arranged(NamedTuple):
    """What a step has decided for all of a join's samples. One that it does not apply to is alone on its canvas."""

    placement: Placement
    canvases: Images
    cut_outs: Ragged | None  # for each piece, the numbers of the objects that are all that is taken of it, if any
    left_out: NDArray[np.int64]  # the numbers of the other objects of such pieces


def arranged(item: PlacedStep, join: Join, pieces: Images, journey: Journey, grid: int) -> Arranged:
    """The pieces' corners will be multiples of `grid`. Raises BadSample."""
    step = item.step
    assert isinstance(step, Joining)
    if pieces.dtype not in (*LARGEST, "float32"):
        raise pieces.error(f"{pieces.dtype} is only for finished images; put ToDtype last")
    firsts = join.starts[:-1]
    rows = np.flatnonzero(np.diff(join.starts) > 1)
    piece_rows = firsts[rows, None] + np.arange(1 + step.partners)
    images = replace(pieces.take(piece_rows.ravel()), targets=partial(journey.targets, piece_rows.ravel()))
    arrangement = step.arrange(rng_for(item, join.draws, rows=rows), images)
    check_fill(arrangement.fill, pieces)

    canvases = replace(pieces.take(firsts), samples=join.samples)
    canvases.height[rows] = arrangement.height
    canvases.width[rows] = arrangement.width
    _check_canvases(canvases, grid)

    corners = np.zeros((len(pieces.height), 2), np.int64)
    corners[piece_rows] = np.stack([arrangement.left, arrangement.top], axis=2) // grid * grid
    rectangles = np.hstack([corners, corners + np.stack([pieces.width, pieces.height], axis=1)])
    opacity = np.ones(len(corners))
    opacity[piece_rows] = arrangement.opacity
    placement = Placement(join.owners, rectangles, opacity, per_channel(arrangement.fill, pieces))
    if arrangement.cut_out is None:
        return Arranged(placement, canvases, None, np.zeros(0, np.int64))

    has_outline = journey.moved.paths().counts > 0
    is_cut_out = np.zeros(len(has_outline), np.bool_)
    partner_rows = piece_rows[:, 1:].ravel()
    candidates = journey.kept.take(partner_rows).values
    is_cut_out[candidates] = arrangement.cut_out & has_outline[candidates]
    cut_outs = journey.kept.where(is_cut_out[journey.kept.values])
    opacity[partner_rows] *= cut_outs.counts[partner_rows] > 0
    return Arranged(placement, canvases, cut_outs, candidates[~is_cut_out[candidates]])


def _check_canvases(canvases: Images, grid: int) -> None:
    check_sizes(canvases)
    is_off_grid = (canvases.height % grid | canvases.width % grid) > 0
    if is_off_grid.any():
        cause = f"a field is at a fraction of the image's size, so size must be a multiple of {grid}"
        raise canvases.error(cause, int(is_off_grid.argmax()))
