"""The scalings and crops of detection recipes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, KeepObjects, Primitive, Rescale, Window
from pixfeed.steps.base import Step
from pixfeed.steps.options import (
    Fill,
    Size,
    check_fill,
    check_filter,
    fill_values,
    height_and_width,
    low_and_high,
    not_negative,
    probability,
)
from pixfeed.support.arguments import flag, reals, whole
from pixfeed.support.columns import Ragged

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_ROUNDS = 100  # of options, where torchvision would go on for ever


def _pixels(sides: NDArray[Any]) -> NDArray[np.int64]:
    return sides.clip(1, 2**40).astype(np.int64)


@dataclass(frozen=True)
class RandomZoomOut(Step):
    """With probability `p`, put the image anywhere on a canvas of `fill`, larger by a factor from `side_range`."""

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(
            side_range=low_and_high("side_range", self.side_range), p=probability("p", self.p), **check_fill(self.fill)
        )
        if self.side_range[0] < 1:
            raise ValueError(f"side_range enlarges the canvas, so it must start at 1 or more, not {self.side_range}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        factor = np.where(rng.chance(self.p), rng.between(*self.side_range), 1)
        height, width = _pixels(images.height * factor), _pixels(images.width * factor)
        top, left = (
            (spare * rng.between(0, 1)).astype(np.int64) for spare in (height - images.height, width - images.width)
        )
        return [Window(-top, -left, height, width, "constant", fill_values(self.fill))]


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Resize to fit `target_size`, times a factor from `scale_range`. As in torchvision, that is (width, height)."""

    target_size: Size
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._set(target_size=height_and_width(self.target_size), **check_filter(self.interpolation, self.antialias))
        self._set(scale_range=low_and_high("scale_range", self.scale_range, above=0))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        width, height = height_and_width(self.target_size)
        factor = np.minimum(height / images.height, width / images.width) * rng.between(*self.scale_range)
        return [
            Rescale(_pixels(images.height * factor), _pixels(images.width * factor), self.interpolation, self.antialias)
        ]


@dataclass(frozen=True)
class Letterbox(Step):
    """Resize to fit `size`, keeping the shape, and pad the rest with `fill`, whose default is YOLO's grey.

    The image is in the middle, or without `center` at the top left. Without `scale_up`, a small one is only padded.
    """

    size: Size
    fill: Fill = 114
    interpolation: str = "bilinear"
    antialias: bool = True
    center: bool = True
    scale_up: bool = True

    def __post_init__(self) -> None:
        self._set(
            size=height_and_width(self.size),
            **check_fill(self.fill),
            **check_filter(self.interpolation, self.antialias),
        )
        self._set(center=flag("center", self.center), scale_up=flag("scale_up", self.scale_up))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height, width = height_and_width(self.size)
        factor = np.minimum(height / images.height, width / images.width).clip(max=np.inf if self.scale_up else 1)
        inner_height, inner_width = _pixels(np.rint(images.height * factor)), _pixels(np.rint(images.width * factor))
        top, left = (height - inner_height) // 2 * self.center, (width - inner_width) // 2 * self.center
        fill = images.grey(114) if self.fill == 114 else fill_values(self.fill)
        return [
            Rescale(inner_height, inner_width, self.interpolation, self.antialias),
            Window(-top, -left, height, width, "constant", fill),
        ]


@dataclass(frozen=True)
class FilterObjects(Step):
    """Drop the objects that are too small, or too little of which is left, from all their fields.

    A box stays if, at this point in the steps, both its sides have `min_size` pixels and it covers `min_area` pixels,
    and crops have left the share `min_visibility` of it. Inserting it changes no other step's draws.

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
        not_negative("min_size", self.min_size)
        not_negative("min_area", self.min_area)
        probability("min_visibility", self.min_visibility)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [KeepObjects(self.min_size, self.min_area, self.min_visibility)]


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """SSD's crop: draw a least overlap from `sampler_options`, and try crops until one has that IoU with a box.

    An option of 1 or more keeps the whole image. Objects whose centres are outside the crop are dropped.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    needs = ("boxes",)

    def __post_init__(self) -> None:
        low_and_high("min_scale and max_scale", (self.min_scale, probability("max_scale", self.max_scale)), above=0)
        low_and_high("min_aspect_ratio and max_aspect_ratio", (self.min_aspect_ratio, self.max_aspect_ratio), above=0)
        self._set(trials=whole("trials", self.trials, most=10_000))
        if self.sampler_options is not None:
            self._set(sampler_options=reals("sampler_options", self.sampler_options))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if (boxes := images.targets().boxes) is None:
            raise images.error("it chooses its crop by the field 'boxes', and there is none")
        options = np.array(self.sampler_options or (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1))
        sizes = np.stack([images.width, images.height], axis=1)
        windows, rows = np.hstack([np.zeros_like(sizes), sizes]), np.flatnonzero(boxes.counts)
        for _ in range(_MOST_ROUNDS):
            numbers = rng.uniforms(1 + 4 * self.trials, rows=rows)
            least = options[(numbers[:, 0] * len(options)).astype(np.int64)]
            rows, numbers, least = rows[least < 1], numbers[least < 1, 1:].reshape(-1, self.trials, 4), least[least < 1]
            if not len(rows):
                break
            crops, overlaps = self._trials(numbers, sizes[rows, None], boxes.take(rows))
            good = overlaps >= least.clip(0)[:, None]
            found = good.any(axis=1)
            windows[rows[found]] = crops[found, good[found].argmax(axis=1)]
            rows = rows[~found]
        left, top, right, bottom = windows.T
        return [Window(top, left, bottom - top, right - left, by_centres=True)]

    def _trials(
        self, numbers: NDArray[np.float64], sizes: NDArray[np.int64], boxes: Ragged
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(rows, trials) crops, and each one's best IoU with a box that is centred in it; -1 if it is not allowed."""
        sides = np.floor(sizes * (self.min_scale + (self.max_scale - self.min_scale) * numbers[..., :2]))
        corners = np.floor((sizes - sides) * numbers[..., 2:])
        crops = np.concatenate([corners, corners + sides], axis=2)
        crop, box = crops[boxes.owners], boxes.values[:, None]
        centres = (box[..., :2] + box[..., 2:]) / 2
        centred = ((crop[..., :2] < centres) & (centres < crop[..., 2:])).all(axis=2)
        shared = (
            (np.minimum(crop[..., 2:], box[..., 2:]) - np.maximum(crop[..., :2], box[..., :2])).clip(0).prod(axis=2)
        )
        areas = sides.prod(axis=2)[boxes.owners] + (box[..., 2:] - box[..., :2]).prod(axis=2)
        best = np.maximum.reduceat(np.where(centred, shared / (areas - shared), -1), boxes.starts[:-1])
        ratios = sides[..., 0] / sides[..., 1].clip(1)
        return crops, np.where((self.min_aspect_ratio <= ratios) & (ratios <= self.max_aspect_ratio), best, -1)
