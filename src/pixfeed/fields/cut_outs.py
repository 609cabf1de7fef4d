"""Pieces of a collage that show only within the outlines of some of their objects, as copy-paste lays them."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.outlines.drawing import draw, stencils_for
from pixfeed.plan.collage import Collage
from pixfeed.plan.requests import row_addresses
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Ragged


class CutOuts:
    """Gives a collage's patches their stencils, and draws those when their turn comes.

    Args:
        collage: whose pieces each cover their picture.
        paths: every object's outline.
        objects: for each piece, the numbers of the objects that are cut out of it. One that has none shows whole.
    """

    def __init__(self, collage: Collage, paths: Ragged, objects: Ragged) -> None:
        self._paths = paths  # the stencils point at these
        patches = collage.patches
        self._objects = objects.take(patches["source"])  # by patch
        self._starts = collage.starts
        pictures = np.arange(len(collage.height)).repeat(np.diff(collage.starts))
        self._heights = collage.height[pictures]
        self._widths = collage.width[pictures]
        self._addresses = np.zeros(len(patches), np.int64)
        patches["stencil"] = np.where(self._objects.counts, row_addresses(self._addresses), 0)

    def drawn(self, first: int, end: int) -> NDArray[np.uint8]:
        """Draw the stencils of these pictures. Keep the result until they have been painted."""
        patches = np.arange(self._starts[first], self._starts[end])
        objects = self._objects.take(patches)
        sizes = self._heights[patches] * self._widths[patches] * (objects.counts > 0)
        memory = np.zeros(sizes.sum(), np.uint8)
        self._addresses[patches] = address_of(memory) + sizes.cumsum() - sizes

        owners = patches[objects.owners]
        stencils = stencils_for(self._paths, objects.values, self._heights[owners], self._widths[owners])
        stencils["mask"] = self._addresses[owners]
        stencils["pitch"] = self._widths[owners]
        draw(stencils)
        return memory
