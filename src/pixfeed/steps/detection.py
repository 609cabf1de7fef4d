"""The steps of object detection: SSD's zoom and crop, the filter of objects, and the size of their masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.mask_grid import MaskGrid
from pixfeed.plan.primitives import Images, KeepObjects, Primitive, Window
from pixfeed.steps.base import Step
from pixfeed.steps.options import Fill, colour, fill_values, low_and_high, not_negative, optional, probability
from pixfeed.steps.rectangles import scaled_sides
from pixfeed.support.arguments import positive, reals, whole
from pixfeed.support.columns import Ragged

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_SSD_OVERLAPS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
_MOST_TRIALS = 10_000
_MOST_ROUNDS = 100  # of drawing an overlap and trying crops, where torchvision would go on for ever
_DRAWS_PER_TRIAL = 4  # a crop's width, height, left and top
_NOT_ALLOWED = -1  # in place of an IoU


@dataclass(frozen=True)
class RandomZoomOut(Step):
    """Put some of the images at a random place on a larger canvas, so that their objects look smaller.

    Args:
        fill: The canvas's value, in the pixels' own scale: one number, or one for each channel.
        side_range: (low, high) of the factor by which the canvas's sides are longer than the image's, 1 or more.
        p: The probability that an image is zoomed out, from 0 to 1.

    >>> image = np.zeros((30, 40, 3), np.uint8)
    >>> pf.Pipeline(pf.RandomZoomOut(side_range=(2, 2), p=1))(image).shape
    (60, 80, 3)
    """

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check(fill=colour, side_range=partial(low_and_high, least=1), p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        is_zoomed = rng.chance(self.p)
        factor = np.where(is_zoomed, rng.between(*self.side_range), 1)
        height, width = scaled_sides(images, factor)
        pad_top = ((height - images.height) * rng.between(0, 1)).astype(np.int64)
        pad_left = ((width - images.width) * rng.between(0, 1)).astype(np.int64)
        return [Window(-pad_top, -pad_left, height, width, "constant", fill_values(self.fill))]


@dataclass(frozen=True)
class FilterObjects(Step):
    """Drop the objects that are too small, or too little of which is left, from all their fields.

    Objects are judged by their boxes, in the pixels of the image at this point in the steps. Inserting it changes no
    other step's draws.

    Args:
        min_size: The fewest pixels that each side of a box must have, 0 or more.
        min_area: The fewest square pixels that a box must cover, 0 or more.
        min_visibility: The least share of a box that crops must have left in the picture, from 0 to 1.

    >>> sample = {"image": np.zeros((9, 9, 3), np.uint8), "boxes": [[0, 0, 1, 8], [2, 2, 8, 8]], "labels": [5, 6]}
    >>> pf.Pipeline(pf.FilterObjects(min_size=2))(sample)["labels"]
    array([6])
    """

    min_size: float = 0
    min_area: float = 0
    min_visibility: float = 0

    needs = ("boxes",)
    takes_stream = False

    def __post_init__(self) -> None:
        self._check(min_size=not_negative, min_area=not_negative, min_visibility=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [KeepObjects(self.min_size, self.min_area, self.min_visibility)]


@dataclass(frozen=True)
class MaskStride(Step):
    """Deliver `instance_masks` at a fraction of the image's size, at which a model such as YOLO predicts them.

    A cell of a mask says whether the object covers the middle of its pixels. Masks that come from `polygons` are drawn
    at that size straight away. Put the step after any `Map` that is followed by steps that move pixels. Inserting it
    changes no other step's draws.

    Args:
        stride: The pixels of the image to one cell, along each axis; 1 or more. The masks' sides are rounded up.

    >>> square = [(0, 0), (8, 0), (8, 8), (0, 8)]
    >>> sample = {"image": np.zeros((8, 16, 3), np.uint8), "polygons": [square], "instance_masks": None}
    >>> pf.Pipeline(pf.MaskStride(4))(sample)["instance_masks"].tolist()
    [[[1, 1, 0, 0], [1, 1, 0, 0]]]
    """

    stride: int = 4

    reshapes = True
    takes_stream = False

    def __post_init__(self) -> None:
        self._check(stride=whole)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [MaskGrid(self.stride)]


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """Take SSD's crop: draw a least overlap, and try random crops until one overlaps some box by that much.

    Overlap is the intersection over the union (IoU) of the crop and a box whose centre is inside it. Objects whose
    centres are outside the crop are dropped. Samples need the field `boxes`, and an image with none is kept whole.

    Args:
        min_scale: The least share of the image's width, and of its height, that a crop has; above 0.
        max_scale: The greatest such share, at most 1.
        min_aspect_ratio: The least that a crop's width over its height may be, above 0.
        max_aspect_ratio: The most that it may be.
        sampler_options: The least overlaps to draw from. One of 1 or more keeps the whole image. None means
            (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1).
        trials: How many crops to try before drawing another overlap, from 1 to 10,000. After a hundred such rounds,
            the whole image is kept.

    >>> sample = {"image": np.zeros((100, 100, 3), np.uint8), "boxes": [[0, 0, 4, 4], [30, 30, 70, 70]]}
    >>> step = pf.RandomIoUCrop(min_scale=0.5, max_scale=0.5, sampler_options=[0.5])
    >>> cropped = pf.Pipeline(step, seed=0)(sample)
    >>> cropped["image"].shape, len(cropped["boxes"])
    ((50, 50, 3), 1)
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    needs = ("boxes",)

    def __post_init__(self) -> None:
        self._check(min_scale=positive, max_scale=probability, min_aspect_ratio=positive, max_aspect_ratio=positive)
        self._check(sampler_options=optional(reals), trials=partial(whole, most=_MOST_TRIALS))
        low_and_high("min_scale and max_scale", (self.min_scale, self.max_scale))
        low_and_high("min_aspect_ratio and max_aspect_ratio", (self.min_aspect_ratio, self.max_aspect_ratio))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        boxes = images.targets().boxes
        if boxes is None:
            raise images.error("it chooses its crop by the field 'boxes', and there is none")
        options = np.array(self.sampler_options or _SSD_OVERLAPS)
        sizes = np.stack([images.width, images.height], axis=1)
        windows = np.hstack([np.zeros_like(sizes), sizes])  # as x1, y1, x2, y2; whole images, until a crop is found

        pending = np.flatnonzero(boxes.counts)  # the rows that still need a crop
        for _ in range(_MOST_ROUNDS):
            draws = rng.uniforms(1 + _DRAWS_PER_TRIAL * self.trials, rows=pending)
            least_overlaps = options[(draws[:, 0] * len(options)).astype(np.int64)]
            is_cropped = least_overlaps < 1
            pending = pending[is_cropped]
            if not len(pending):
                break
            trial_draws = draws[is_cropped, 1:].reshape(-1, self.trials, _DRAWS_PER_TRIAL)
            crops, overlaps = self._try_crops(trial_draws, sizes[pending, None], boxes.take(pending))
            is_good = overlaps >= least_overlaps[is_cropped, None].clip(0)
            found = is_good.any(axis=1)
            first_good = is_good[found].argmax(axis=1)
            windows[pending[found]] = crops[found, first_good]
            pending = pending[~found]

        left, top, right, bottom = windows.T
        return [Window(top, left, bottom - top, right - left, by_centres=True)]

    def _try_crops(
        self, draws: NDArray[np.float64], sizes: NDArray[np.int64], boxes: Ragged
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Turn (rows, trials, 4) uniform draws into crops of images whose (rows, 1, 2) widths and heights are `sizes`.

        Returns the crops, as x1, y1, x2, y2, and each one's best IoU with one of its row's boxes. That is _NOT_ALLOWED
        for a crop of the wrong shape, or with no box's centre in it.
        """
        scales = self.min_scale + (self.max_scale - self.min_scale) * draws[..., :2]
        sides = np.floor(sizes * scales)
        corners = np.floor((sizes - sides) * draws[..., 2:])
        crops = np.concatenate([corners, corners + sides], axis=2)

        crop_areas = sides.prod(axis=2)
        overlaps = _overlaps(crops[boxes.owners], crop_areas[boxes.owners], boxes.values[:, None])
        best_overlaps = np.maximum.reduceat(overlaps, boxes.starts[:-1])
        ratios = sides[..., 0] / sides[..., 1].clip(1)
        has_allowed_shape = (self.min_aspect_ratio <= ratios) & (ratios <= self.max_aspect_ratio)
        return crops, np.where(has_allowed_shape, best_overlaps, _NOT_ALLOWED)


def _overlaps(crops: NDArray[np.float64], crop_areas: NDArray[np.float64], boxes: NDArray[Any]) -> NDArray[np.float64]:
    """Return the IoU of (n, 1, 4) boxes with their (n, trials, 4) crops, or _NOT_ALLOWED where a centre is outside."""
    crop_starts = crops[..., :2]
    crop_ends = crops[..., 2:]
    box_starts = boxes[..., :2]
    box_ends = boxes[..., 2:]
    centres = (box_starts + box_ends) / 2
    holds_centre = ((crop_starts < centres) & (centres < crop_ends)).all(axis=2)

    shared_sides = np.minimum(crop_ends, box_ends) - np.maximum(crop_starts, box_starts)
    intersections = shared_sides.clip(0).prod(axis=2)
    box_areas = (box_ends - box_starts).prod(axis=2)
    unions = crop_areas + box_areas - intersections
    return np.where(holds_centre, intersections / unions, _NOT_ALLOWED)
