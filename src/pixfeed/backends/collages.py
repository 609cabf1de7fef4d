"""Run a plan whose inputs are collages, on the CPU; and paint a collage from finished arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.base import Backend
from pixfeed.backends.cpu.backend import CpuBackend, _workspace
from pixfeed.backends.cpu.painting import BoundCollage, Easel, find_spans, paint_chunk, paint_picture
from pixfeed.backends.cpu.sizes import CACHE_LINE, aligned
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY
from pixfeed.plan.collage import Collage
from pixfeed.plan.table import Plan
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Ragged
from pixfeed.system.thread_local import ThreadStruct

_easel = ThreadStruct(Easel)


class Painting(NamedTuple):
    """A collage, and the plan that makes its pieces."""

    collage: Collage
    plan: Plan
    inputs: Inputs  # of the plan: images, or else the pictures of an earlier collage


def images_of(paintings: Sequence[Painting]) -> Ragged:
    """For each picture of the last painting, the first painting's inputs that show in it."""
    first, *others = (painting.collage for painting in paintings)
    images = Ragged(first.patches["source"].copy(), first.starts)
    for collage in others:
        by_patch = images.take(collage.patches["source"])
        images = Ragged(by_patch.values, by_patch.starts[collage.starts])
    return images


def costs_of(paintings: Sequence[Painting], backends: Sequence[Backend]) -> NDArray[np.float64]:
    """Rough seconds for each picture of the last painting, given the back end that makes each painting's pieces."""
    costs = np.zeros(1)
    for painting, backend in zip(paintings, backends, strict=True):
        by_piece = np.append(backend.costs() + costs, 0)[painting.collage.patches["source"]]
        costs = np.diff(np.append(0, by_piece.cumsum())[painting.collage.starts])
    return costs


class CollageBackend(CpuBackend):
    """Runs plans on the pictures of the last of some `paintings`, each of which has the one before for its pieces."""

    def __init__(self, plans: Sequence[Plan], inputs: Inputs, paintings: Sequence[Painting]) -> None:
        super().__init__(plans, inputs)
        paint_chunk.address()
        self._paintings = paintings
        self._image_rows = images_of(paintings)
        self._backends = [CpuBackend([painting.plan], painting.inputs) for painting in paintings]
        self._images = self._backends[0]
        bound = [_bound(*pair, has_inner=at > 0) for at, pair in enumerate(zip(paintings, self._backends, strict=True))]
        self._collages = np.array(bound[::-1], BoundCollage.dtype)
        self._memory_bytes = 2 * int(self._collages["picture_bytes"].sum())

    def costs(self) -> NDArray[np.float64]:
        return costs_of(self._paintings, self._backends) + super().costs()

    def _run_natively(self, first: int, end: int) -> int:
        images = self._images.inputs
        tables = (self._bound_address, len(self.plans), address_of(self._collages))
        made_of = (images.address, address_of(self._image_rows.values), address_of(self._image_rows.starts))
        memory = (_easel.address, self._memory_bytes, _workspace.address)
        unfinished = int(paint_chunk.entry(*tables, *made_of, *memory, first, end))
        _easel.trim()
        return unfinished

    def _finish(self, number: int) -> BadSample | None:
        rows = self._image_rows[number].tolist()
        error = self._paint_with_python_decoders(number, rows)
        if error:
            self._images.inputs.set_status(rows, FOREIGN)  # some may not have run, and no cache may keep those
        return error

    def _paint_with_python_decoders(self, number: int, rows: list[int]) -> BadSample | None:
        """Decode those of an input's images that wait for Python, and paint it again."""
        images = self._images.inputs
        decoded = []  # the images point at these
        while waiting := [row for row in rows if images.statuses[row] == FOREIGN]:
            try:
                decoded += [self._images._decode_in_python(row) for row in waiting]
            except BadSample as error:
                return error
            if not self._run_natively(number, number + 1):
                return None
        for row in rows:
            if images.statuses[row] != DONE:
                return images.error_in(row)
        self.inputs.set_status(number, NO_MEMORY)  # nothing else stops work on pixels that are at hand
        return self.inputs.error_in(number)


def _bound(painting: Painting, backend: CpuBackend, has_inner: bool) -> tuple[int, ...]:
    """The fields of a BoundCollage."""
    collage = painting.collage
    dtype = np.dtype(painting.plan.dtype)
    channels = painting.plan.channels
    picture_bytes = int((collage.height * collage.width).max()) * channels * dtype.itemsize
    aligned_bytes = aligned(picture_bytes, CACHE_LINE)
    painter = paint_picture.address(dtype)
    tables: tuple[Any, ...] = collage
    return *map(address_of, tables), channels, backend._bound_address, painter, aligned_bytes, has_inner


def painted(collage: Collage, number: int, pieces: Sequence[NDArray[Any]], fill: NDArray[Any]) -> NDArray[Any]:
    """One picture of an opaque collage, from the (H, W, ...) arrays of its patches. `fill` is one pixel."""
    picture = np.empty((collage.height[number], collage.width[number], *fill.shape), fill.dtype)
    picture[...] = fill
    for at, piece in enumerate(pieces, collage.starts[number]):
        patch = collage.patches[at : at + 1]
        top, left, bottom, right = patch["area"].item()
        area = picture[top:bottom, left:right]
        if patch["is_slanted"]:
            spans = spans_of(patch)
            columns = np.arange(left, right)
            is_covered = (columns >= spans[:, :1]) & (columns < spans[:, 1:])
            area[is_covered] = piece[is_covered]
        else:
            area[...] = piece
    return picture


def spans_of(patch: NDArray[np.void]) -> NDArray[np.int64]:
    """The first column and the end of each row of a patch's area. It is given as an array of one."""
    top, _, bottom, _ = patch["area"].item()
    spans = np.empty((bottom - top, 2), np.int64)
    find_spans(patch, spans)
    return spans
