"""Albumentations' transforms that paint over rectangles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images
from pixfeed.steps.albumentations.dropout import CoarseDropout, Dropout, placed_at_random
from pixfeed.steps.draws import drawn_whole, open_ended
from pixfeed.steps.options import Fill
from pixfeed.translation.albumentations.registering import moves, translated_alike

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_USUAL_CELLS = 10  # along each side of a grid


def _refuse_objects(transform: Any) -> None:
    if moves(transform, "bboxes"):
        raise ValueError("it shrinks and drops boxes by what its holes cover")
    if moves(transform, "keypoints") and transform.processors["keypoints"].params.remove_invisible:
        raise ValueError("it drops the keypoints in its holes")


_translated_dropout = translated_alike(adapt=_refuse_objects)
_translated_dropout(CoarseDropout)


@_translated_dropout
@dataclass(frozen=True)
class Erasing(Dropout):
    """Paint over one rectangle. Its area is drawn from those that fit at every ratio, and then its ratio, uniformly."""

    scale: tuple[float, float]
    ratio: tuple[float, float]  # of its width to its height
    fill: Fill | str
    fill_mask: float | None
    p: float = 1.0

    def draw_holes(self, rng: Rng, images: Images) -> NDArray[np.int64]:
        height = images.height[:, None].astype(float)
        width = images.width[:, None].astype(float)
        narrowest, widest = self.ratio
        least_area = self.scale[0] * height * width
        most_area = np.minimum(self.scale[1] * height * width, np.minimum(narrowest * height**2, width**2 / widest))
        fits = (most_area >= least_area) & (most_area > 0)
        area = (least_area + rng.uniforms(1) * (most_area - least_area)) * fits
        ratio = np.where(fits, rng.uniforms(1, narrowest, widest), 1)
        return placed_at_random(rng, images, np.rint(np.sqrt(area / ratio)), np.rint(np.sqrt(area * ratio)))


@_translated_dropout
@dataclass(frozen=True)
class XYMasking(Dropout):
    """Paint over stripes that cross the whole image: upright ones for x, and level ones for y."""

    num_masks_x: tuple[int, int]
    num_masks_y: tuple[int, int]
    mask_x_length: tuple[int, int]
    mask_y_length: tuple[int, int]
    fill: Fill | str
    fill_mask: float | None
    p: float = 1.0

    def draw_holes(self, rng: Rng, images: Images) -> NDArray[np.int64]:
        is_small = (images.width < self.mask_x_length[1]) | (images.height < self.mask_y_length[1])
        if is_small.any():
            raise images.error("its stripes may be broader than the image. Lower their lengths", int(is_small.argmax()))
        widths = _draw_breadths(rng, self.num_masks_x, self.mask_x_length)
        heights = _draw_breadths(rng, self.num_masks_y, self.mask_y_length)
        upright = placed_at_random(rng, images, np.broadcast_to(images.height[:, None], widths.shape), widths)
        level = placed_at_random(rng, images, heights, images.width[:, None])
        return np.concatenate([upright, level], axis=1)


def _draw_breadths(rng: Rng, counts: tuple[int, int], lengths: tuple[int, int]) -> NDArray[np.float64]:
    """Return (rows, stripes) breadths in pixels, with 0 for the stripes that a row does not have."""
    most = max(counts[1], 1)
    is_used = np.arange(most) < drawn_whole(rng, counts)[:, None]
    return np.asarray(np.floor(rng.uniforms(most, lengths[0], lengths[1] + 1)) * is_used)


@_translated_dropout
@dataclass(frozen=True)
class GridDropout(Dropout):
    """Cut the image into cells whose sides differ by at most a pixel, and paint over a part of each."""

    ratio: float
    random_offset: bool
    unit_size_range: tuple[int, int] | None
    holes_number_xy: tuple[int, int] | None  # in spite of its name, the cells down and then across
    shift_xy: tuple[int, int]
    fill: Fill | str
    fill_mask: float | None
    p: float = 1.0

    def draw_holes(self, rng: Rng, images: Images) -> NDArray[np.int64]:
        rows, columns = self._draw_counts(rng, images)
        cell_tops, cell_heights = _draw_cells(rng, images.height, rows)
        cell_lefts, cell_widths = _draw_cells(rng, images.width, columns)

        # Each image numbers its own cells row by row. The spare numbers repeat its last cell.
        counts = rows * columns
        numbers = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        row, column = np.divmod(numbers, columns[:, None])
        shift_x, shift_y = self.shift_xy
        top, bottom = self._draw_spans(rng, cell_tops, cell_heights, row, shift_y, images.height)
        left, right = self._draw_spans(rng, cell_lefts, cell_widths, column, shift_x, images.width)
        is_spare = np.arange(counts.max()) >= counts[:, None]
        return np.stack([top, left, np.where(is_spare, top, bottom), right], axis=-1)

    def _draw_counts(self, rng: Rng, images: Images) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return how many cells each image has down, and across."""
        sides = np.array([images.height, images.width])
        if self.holes_number_xy:
            counts = np.broadcast_to(np.array(self.holes_number_xy)[:, None], sides.shape)
        elif self.unit_size_range:
            low, high = self.unit_size_range
            counts = sides // drawn_whole(rng, (low, max(high - 1, low)))
        else:
            counts = sides // np.maximum(sides // _USUAL_CELLS, 2)
        rows, columns = np.maximum(counts, 1)
        return rows, columns

    def _draw_spans(
        self,
        rng: Rng,
        cell_starts: NDArray[np.int64],
        cell_sides: NDArray[np.int64],
        cells: NDArray[np.int64],
        shift: int,
        lengths: NDArray[np.int64],
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return where each hole starts and ends along one axis. `cells` has the number of its cell along that."""
        starts = np.take_along_axis(cell_starts, cells, axis=1)
        sides = np.take_along_axis(cell_sides, cells, axis=1)
        hole_sides = np.minimum(np.maximum(sides * self.ratio, 1), sides - 1).astype(np.int64)
        shares = open_ended(rng).uniforms(cells.shape[1])
        starts += (shares * (sides - hole_sides + 1)).astype(np.int64) if self.random_offset else shift
        starts = np.minimum(starts, lengths[:, None] - hole_sides)
        return starts, starts + hole_sides


def _draw_cells(
    rng: Rng, lengths: NDArray[np.int64], counts: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Cut each length into its count of cells, of which random ones take the spare pixels. Return starts and sides."""
    lots = open_ended(rng).uniforms(int(counts.max()))
    lots[np.arange(lots.shape[1]) >= counts[:, None]] = np.inf
    side, spare = np.divmod(lengths, counts)
    sides = side[:, None] + (lots.argsort(axis=1).argsort(axis=1) < spare[:, None])
    return sides.cumsum(axis=1) - sides, sides
