"""Fold the geometry that follows a join into the joined images, so that their canvas need never be made.

A mosaic's canvas is usually warped or cropped next. Each of its images, a *piece*, can take that geometry itself, and
be resampled once from its file to its place in the result. This module finds how much of the geometry can be moved so,
for each canvas: its first flips and crops, one resize or warp, and one padding. Whatever follows runs on the result.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import Rows, reaches_outside
from pixfeed.plan.draft import ALL, Draft
from pixfeed.plan.geometry import BICUBIC, CONSTANT, NEAREST
from pixfeed.plan.requests import FLIP, PROJECTION, RESCALE, WINDOW, borders_of, touches_no_pixel
from pixfeed.plan.splicing import asked_of, fills_of, matrices_of, without_first

Matrices = NDArray[np.floating[Any]]
Rectangles = NDArray[Any]  # (n, 4): left, top, right, bottom


def scaling(scales: Any, shifts: Any) -> Matrices:
    """Matrices that multiply x and y by the (n, 2) `scales`, and then add the `shifts`. One may be a number."""
    matrices = np.zeros((len(scales if np.ndim(scales) else shifts), 3, 3))
    matrices[:, (0, 1), (0, 1)] = scales
    matrices[:, :2, 2] = shifts
    matrices[:, 2, 2] = 1
    return matrices


def bounds_after(matrices: Matrices, rectangles: Rectangles) -> Rectangles:
    """The rectangles round these, once each has been moved by its matrix."""
    corners = np.ones((len(rectangles), 3, 4))
    corners[:, 0] = rectangles[:, (0, 2, 0, 2)]
    corners[:, 1] = rectangles[:, (1, 1, 3, 3)]
    moved = matrices @ corners
    places = moved[:, :2] / moved[:, 2:]
    return np.hstack([places.min(axis=2), places.max(axis=2)])


def from_origin(sizes: NDArray[Any]) -> Rectangles:
    """Rectangles of these (n, 2) widths and heights."""
    return np.hstack([np.zeros_like(sizes), sizes])


class Fold:
    """The leading geometry of a draft's rows, as one move for each. If it is not `wanted`, that moves nothing.

    Attributes:
        matrices: from each canvas to the result.
        sizes: the result's width and height.
        frames: the rectangle of the canvas that crops have left before any padding, outside which is `outer_fills`.
        is_padded: whether anything outside that can show.
        outer_fills: (rows, channels).
        filters: of the resize or the warp, or -1 if there is none.
        antialias: whether that antialiases.
    """

    def __init__(self, draft: Draft, wanted: bool) -> None:
        canvases = draft.original
        count = len(canvases.height)
        self._draft = draft
        self.sizes = np.stack([canvases.width, canvases.height], axis=1)
        self.matrices = scaling(1, np.zeros((count, 2)))
        self.frames = from_origin(self.sizes).astype(np.float64)
        self.is_padded = np.zeros(count, np.bool_)
        self.outer_fills = np.zeros((count, canvases.channels), np.float32)
        self.filters = np.full(count, -1)
        self.antialias = np.zeros(count, np.bool_)
        self._counts = np.zeros(count, np.int64)  # of the primitives that are folded

        is_open = np.full(count, wanted)  # whether all of a row's primitives so far are
        for requests, is_own_move in asked_of(draft):
            folds = is_open & is_own_move & self._can_fold(requests)
            if folds.any():
                self._fold(np.flatnonzero(folds), requests[folds])
            is_open &= folds | touches_no_pixel(requests["kind"])
            self._counts += is_open
            if not is_open.any():
                break

    @property
    def is_slanted(self) -> NDArray[np.bool_]:
        """Whether each row's move does more than scale, mirror and shift."""
        return np.asarray(self.matrices[:, (0, 1, 2, 2), (1, 0, 0, 1)].any(axis=1))

    def rest(self) -> Draft:
        """The draft without what has been folded."""
        return without_first(self._draft, self._counts, self.sizes[:, 1].copy(), self.sizes[:, 0].copy())

    def _pads(self, requests: NDArray[np.void], rows: Rows) -> NDArray[np.bool_]:
        """Whether each of these rows' requests may show anything beyond its picture."""
        width, height = self.sizes[rows].T
        window = requests["top"], requests["left"], requests["height"], requests["width"]
        is_outside = reaches_outside(*window, height, width)
        return np.asarray(((requests["kind"] == WINDOW) & is_outside) | (requests["kind"] == PROJECTION))

    def _can_fold(self, requests: NDArray[np.void]) -> NDArray[np.bool_]:
        kinds = requests["kind"]
        may_resample = (self.filters < 0) & (requests["mode"] <= BICUBIC)
        may_pad = ~self.is_padded & (borders_of(requests) <= CONSTANT)  # a collage paints a fill, and no other border
        is_plain = (kinds == FLIP) | (kinds == WINDOW) | (((kinds == RESCALE) | (kinds == PROJECTION)) & may_resample)
        return np.asarray(is_plain & (may_pad | ~self._pads(requests, ALL)))

    def _fold(self, rows: NDArray[np.int64], requests: NDArray[np.void]) -> None:
        """Take in one primitive's requests for these rows."""
        pads = self._pads(requests, rows)
        if pads.any():
            padded = rows[pads]
            self.frames[padded] = bounds_after(np.linalg.inv(self.matrices[padded]), from_origin(self.sizes[padded]))
            self.outer_fills[padded] = fills_of(self._draft, requests[pads])
            self.is_padded[padded] = True

        kind = requests["kind"][0]
        sizes = self.sizes[rows]
        new_sizes = np.stack([requests["width"], requests["height"]], axis=1)
        corners = np.stack([requests["left"], requests["top"]], axis=1)  # or for a flip, whether to
        if kind == FLIP:
            new_sizes = sizes
            matrices = scaling(1 - 2 * corners, corners * sizes)
        elif kind == WINDOW:
            matrices = scaling(1, -corners)
        else:
            matrices = scaling(new_sizes / sizes, 0) if kind == RESCALE else matrices_of(self._draft, requests)
            self.filters[rows] = requests["mode"]
            self.antialias[rows] = requests["antialias"] & (requests["mode"] != NEAREST)
        self.matrices[rows] = matrices @ self.matrices[rows]
        self.sizes[rows] = new_sizes
