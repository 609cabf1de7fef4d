"""Follow the objects of the source's images through a stage's joins, while those are drawn."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.follow import KEPT
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.objects import Objects
from pixfeed.plan.collage import moved_to_canvases
from pixfeed.plan.draft import Draft
from pixfeed.plan.folding import Rectangles
from pixfeed.plan.primitives import Targets
from pixfeed.runner.partners import Join
from pixfeed.support.columns import Ragged, starts_of
from pixfeed.support.fork_safety import cached_property


class Journey:
    """The way of some images, and of their `objects`, to the samples that they are part of by now.

    Attributes:
        draft: has a row for each image, and all the geometry that it has been through.
        owners: for each image, the row of its sample.
        left_out: the numbers of the objects that a join has not taken along.
    """

    def __init__(
        self,
        objects: Objects | None,
        draft: Draft,
        owners: NDArray[np.int64] | None = None,
        left_out: NDArray[np.int64] | None = None,
    ) -> None:
        self._objects = objects
        self.draft = draft
        self.owners = np.arange(len(draft.original.height)) if owners is None else owners
        self.left_out = np.zeros(0, np.int64) if left_out is None else left_out

    def through(self, join: Join, rectangles: Rectangles, later: Draft, left_out: NDArray[np.int64]) -> "Journey":
        """Carry on to these rectangles of a join's canvases, and through the `later` draft of those."""
        owners = join.owners[self.owners]
        is_joined = np.diff(join.starts)[owners] > 1
        draft = moved_to_canvases(self.draft, rectangles[self.owners], later, owners, is_joined)
        return Journey(self._objects, draft, owners, np.append(self.left_out, left_out))

    @cached_property
    def moved(self) -> MovedObjects:
        """Raises BadSample if the samples have no boxes."""
        if self._objects is None or self._objects.boxes is None:
            raise self.draft.original.error("it chooses objects by their boxes, and there are none")
        return MovedObjects(self._objects, self.draft)

    @cached_property
    def kept(self) -> Ragged:
        """For each sample, the numbers of the objects that are still in the picture."""
        is_kept = self.moved.fates_of(range(len(self.owners))) == KEPT
        is_kept[self.left_out] = False
        starts = self.moved.starts[starts_of(np.bincount(self.owners))]
        return Ragged(np.arange(len(is_kept)), starts).where(is_kept)

    def targets(self, rows: NDArray[np.int64]) -> Targets:
        """What a step may decide by, for these samples."""
        objects = self.kept.take(rows)
        assert self.moved.boxes is not None
        return Targets(Ragged(self.moved.boxes[objects.values], objects.starts))
