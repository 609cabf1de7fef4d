"""Foresee the sizes that steps will give images. Steps never see a pixel, so the sizes of the files are enough."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images
from pixfeed.runner.drawing import Draws, PlacedStep, draw
from pixfeed.steps.barriers.base import barriers_in

Sizes = NDArray[np.int64]  # a height and a width in each row

_TRIAL_ROWS = 256
_ROWS_AT_ONCE = 1 << 13


def resizing_steps(steps: Sequence[PlacedStep], sizes: Sizes) -> tuple[PlacedStep, ...]:
    """Those steps that change the size of some of these images. Barriers are taken not to."""
    trial = sizes[np.linspace(0, len(sizes) - 1, _TRIAL_ROWS).astype(np.int64)]
    draws = Draws(0, 0, np.arange(_TRIAL_ROWS))
    found = []
    for item in steps:
        if item.step.multiplies:
            break
        if not barriers_in([item.step]):
            resized = _resized(item, trial, draws)
            if (resized != trial).any():
                found.append(item)
            trial = resized
    return tuple(found)


def sizes_after(steps: Sequence[PlacedStep], sizes: Sizes, draws: Draws) -> Sizes:
    """The sizes after these steps, of the images that have these draws."""
    sizes = sizes.copy()
    for first in range(0, len(sizes), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        for item in steps:
            sizes[rows] = _resized(item, sizes[rows], draws._replace(positions=draws.positions[rows]))
    return sizes


def _resized(item: PlacedStep, sizes: Sizes, draws: Draws) -> Sizes:
    images = Images(sizes[:, 0].copy(), sizes[:, 1].copy(), 3, "uint8", 255, np.arange(len(sizes)))
    # A step may need more than sizes, such as boxes. Any real fault of its is reported when the samples' turn comes.
    with suppress(Exception):
        images = draw([item], images, draws).images()
    return np.column_stack([images.height, images.width])
