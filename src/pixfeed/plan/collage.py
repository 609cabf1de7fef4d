"""A collage: pictures that are each painted from several *pieces*, as a mosaic is.

Each piece is a row of an ordinary plan, which makes just the part of it that shows. The collage says where that goes.
A piece that is only scaled is resized to whole pixels, so that it is exactly a resize, and its seams are sharp. That
moves its edges by at most half a pixel, and its targets move with it.
"""

from fractions import Fraction
from itertools import product
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import helper
from pixfeed.native.memory import Doubles, Ints, Struct
from pixfeed.native.picture import Region
from pixfeed.plan.draft import Draft
from pixfeed.plan.folding import Fold, Matrices, Rectangles, bounds_after, from_origin, scaling
from pixfeed.plan.geometry import NEAREST
from pixfeed.plan.primitives import INTERPOLATIONS, Flip, KeepObjects, Rescale, Warp, Window
from pixfeed.plan.projection import clamped
from pixfeed.plan.scales import times
from pixfeed.plan.splicing import followed_by, forked, without_last_resize
from pixfeed.support.columns import starts_of

_SIDES = ("left", "top", "right", "bottom")  # in the order of a rectangle's numbers


class Patch(Struct):
    """A part of a picture, and what is painted there."""

    area: Region
    is_slanted: int  # whether it is only that part of its area in which all its `edges` are positive
    edges: Annotated[Doubles, 12]  # four times the a, b and c of a * x + b * y + c
    source: int  # the number of the piece
    opacity: float
    stencil: Ints  # holds the address of a byte for each pixel of the picture, 0 where it is not painted; or null


@helper
def span_of(patch: Patch, row: int) -> tuple[int, int]:
    """The range of a row's columns that have their centres in the patch."""
    first = float(patch.area.left)
    end = float(patch.area.right)
    if patch.is_slanted:
        for at in range(0, 12, 3):
            slope = patch.edges[at]
            rest = patch.edges[at + 1] * (row + 0.5) + patch.edges[at + 2]
            if slope > 0:
                first = clamped(-rest / slope - 0.5, first, end)
            elif slope < 0:
                end = clamped(-rest / slope - 0.5, first, end)
            elif rest < 0:
                end = first
    return ceil(first), ceil(end)


class Collage(NamedTuple):
    """How each of some pictures is painted: with its outer fill, its frame with the fill, and then its patches."""

    height: NDArray[np.int64]
    width: NDArray[np.int64]
    outer_fills: NDArray[np.float32]  # (pictures, channels)
    fill: NDArray[np.float32]  # (channels,)
    frames: NDArray[np.void]  # a Patch for each picture
    patches: NDArray[np.void]  # one for each piece that shows
    starts: NDArray[np.int64]  # of each picture's patches, and then their end

    def scaled(self, scale: Fraction) -> "Collage":
        """The same for pictures at another scale, at which all its sizes must be whole."""
        if scale == 1:
            return self
        frames = self.frames.copy()
        patches = self.patches.copy()
        for table, side in product((frames, patches), _SIDES):
            table["area"][side] = times(table["area"][side], scale)
        height = times(self.height, scale)
        width = times(self.width, scale)
        return self._replace(height=height, width=width, frames=frames, patches=patches)

    def for_every_frame(self, frames: int) -> "Collage":
        """The same for clips, whose pictures and pieces each become so many consecutive ones."""
        pictures = np.arange(len(self.height)).repeat(frames)
        counts = np.diff(self.starts)[pictures]
        starts = starts_of(counts)
        patches = self.patches.take(np.arange(starts[-1]) + (self.starts[pictures] - starts[:-1]).repeat(counts))
        patches["source"] = patches["source"] * frames + (np.arange(len(pictures)) % frames).repeat(counts)
        each = (self.height[pictures], self.width[pictures], self.outer_fills[pictures])
        return Collage(*each, self.fill, self.frames.take(pictures), patches, starts)


class Placement(NamedTuple):
    """Where pieces lie on their canvases, before any later step."""

    canvases: NDArray[np.int64]  # the number of each piece's
    rectangles: Rectangles
    opacity: NDArray[np.float64]
    fill: tuple[float, ...]  # for each channel


def moved_to_canvases(
    pieces: Draft, rectangles: Rectangles, later: Draft, canvases: NDArray[np.int64], is_joined: NDArray[np.bool_]
) -> Draft:
    """A draft for targets, which takes each piece to its rectangle of its canvas, and then through the `later` draft.

    Where a piece `is_joined` with others, what the canvas shows of an object counts as all of it from there on.
    """
    images = pieces.images()
    scales = (rectangles[:, 2:] - rectangles[:, :2]) / np.stack([images.width, images.height], axis=1)
    placed = forked(pieces)
    sizes = later.original
    matrices = scaling(scales, rectangles[:, :2]).astype(np.float64)
    placed.add(Warp(matrices, sizes.height[canvases], sizes.width[canvases]))
    placed.add(KeepObjects(resets_visibility=True), np.flatnonzero(is_joined))
    return followed_by(placed, later, canvases)


class Layout:
    """Where each piece shows once its canvas has been through a fold.

    Attributes:
        collage: how to paint the results.
        rectangles: where the pieces lie on their canvases, now that they have been moved to whole pixels.
    """

    def __init__(self, placement: Placement, fold: Fold) -> None:
        self._placement = placement
        self._fold = fold
        canvases = placement.canvases
        self._matrices = fold.matrices[canvases]
        self._is_slanted = fold.is_slanted[canvases]

        # What shows of each piece: on its canvas, and then in the result.
        self._parts = _overlap(placement.rectangles, fold.frames[canvases])
        patches = _patches(self._parts, self._matrices, self._is_slanted, fold.sizes[canvases])
        patches["source"] = np.arange(len(patches))
        patches["opacity"] = placement.opacity
        self._areas = np.stack([patches["area"][side] for side in _SIDES], axis=1)
        self._shows = _has_area(self._parts) & _has_area(self._areas) & (placement.opacity > 0)

        self._resized = np.flatnonzero(self._shows & ~self._is_slanted)
        matrices = self._matrices[self._resized]
        self._whole_areas = _rounded(bounds_after(matrices, placement.rectangles[self._resized]))
        self.rectangles = placement.rectangles.astype(np.float64)
        self.rectangles[self._resized] = bounds_after(np.linalg.inv(matrices), self._whole_areas)

        fill = np.array(placement.fill, np.float32)
        self.collage = Collage(
            height=fold.sizes[:, 1].copy(),
            width=fold.sizes[:, 0].copy(),
            outer_fills=np.where(fold.is_padded[:, None], fold.outer_fills, fill),
            fill=fill,
            frames=_patches(fold.frames, fold.matrices, fold.is_slanted, fold.sizes),
            patches=patches[self._shows],
            starts=starts_of(np.bincount(canvases[self._shows], minlength=len(fold.sizes))),
        )

    def cut(self, pieces: Draft) -> Draft:
        """The pieces' draft, with the primitives that make of each just what its patch needs."""
        draft = self._with_resizes(pieces)
        self._add_warps(draft)
        hidden = np.flatnonzero(~self._shows)
        if len(hidden):
            draft.add(Window(0, 0, np.ones_like(hidden), np.ones_like(hidden)), hidden)
        return draft

    def _with_resizes(self, pieces: Draft) -> Draft:
        rows = self._resized
        canvases = self._placement.canvases
        filters = self._fold.filters[canvases]
        is_smooth = self._shows & ~self._is_slanted & (filters > NEAREST)
        draft, earlier_filters, earlier_antialias = without_last_resize(pieces, is_smooth)
        if not len(rows):
            return draft

        filters = np.where(is_smooth, np.maximum(filters, earlier_filters), filters)
        antialias = self._fold.antialias[canvases] | (earlier_antialias != 0)
        width, height = (self._whole_areas[:, 2:] - self._whole_areas[:, :2]).T
        for where, interpolation, antialiases in _by_filter(filters[rows], antialias[rows]):
            draft.add(Rescale(height[where], width[where], interpolation, antialiases), rows[where])
        draft.add(Flip(vertical=self._matrices[rows, 1, 1] < 0, horizontal=self._matrices[rows, 0, 0] < 0), rows)
        draft.add(_window(self._areas[rows], self._whole_areas), rows)
        return draft

    def _add_warps(self, draft: Draft) -> None:
        rows = np.flatnonzero(self._shows & self._is_slanted)
        if not len(rows):
            return
        parts = _rounded(self._parts[rows])
        areas = self._areas[rows]
        draft.add(_window(parts, self._placement.rectangles[rows]), rows)
        matrices = scaling(1, -areas[:, :2]) @ self._matrices[rows] @ scaling(1, parts[:, :2])
        width, height = (areas[:, 2:] - areas[:, :2]).T
        canvases = self._placement.canvases[rows]
        fill = self._placement.fill
        for where, interpolation, antialias in _by_filter(self._fold.filters[canvases], self._fold.antialias[canvases]):
            draft.add(Warp(matrices[where], height[where], width[where], interpolation, antialias, fill), rows[where])


def _by_filter(filters: NDArray[np.int64], antialias: NDArray[np.bool_]) -> list[tuple[NDArray[np.bool_], str, bool]]:
    """Group the rows that are resampled, since a primitive has one filter."""
    groups = []
    for (number, name), antialiases in product(enumerate(INTERPOLATIONS), (False, True)):
        where = (filters == number) & (antialias == antialiases)
        if where.any():
            groups.append((where, name, antialiases))
    return groups


def _window(parts: Rectangles, wholes: Rectangles) -> Window:
    """The crop that takes these parts from images that fill the `wholes`."""
    left, top = (parts[:, :2] - wholes[:, :2]).T
    width, height = (parts[:, 2:] - parts[:, :2]).T
    return Window(top, left, height, width)


def _rounded(rectangles: Rectangles) -> NDArray[np.int64]:
    return np.floor(rectangles + 0.5).astype(np.int64)


def _has_area(rectangles: Rectangles) -> NDArray[np.bool_]:
    return np.asarray((rectangles[:, 2:] > rectangles[:, :2]).all(axis=1))


def _overlap(rectangles: Rectangles, frames: Rectangles) -> Rectangles:
    """The part of each rectangle that is in its frame. An empty one still lies in the frame."""
    return np.clip(rectangles, frames[:, (0, 1, 0, 1)], frames[:, (2, 3, 2, 3)])


def _patches(
    rectangles: Rectangles, matrices: Matrices, is_slanted: NDArray[np.bool_], sizes: NDArray[np.int64]
) -> NDArray[np.void]:
    """What rectangles cover of pictures of these sizes, once they have been moved by their matrices."""
    patches = np.zeros(len(rectangles), Patch.dtype)
    areas = _rounded(_overlap(bounds_after(matrices, rectangles), from_origin(sizes)))
    for side, values in zip(_SIDES, areas.T, strict=True):
        patches["area"][side] = values
    patches["is_slanted"] = is_slanted
    if is_slanted.any():
        # A pixel is inside if its place on the canvas, which is (x, y) / depth, is within each side.
        x, y, depth = np.linalg.inv(matrices).transpose(1, 0, 2)
        left, top, right, bottom = rectangles.T[..., None]
        patches["edges"] = np.hstack([x - left * depth, y - top * depth, right * depth - x, bottom * depth - y])
    return patches
