"""Albumentations' turns, warps and distortions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, SmoothNoise
from pixfeed.steps.albumentations.affine import Affine, Rotate, SafeRotate, ShiftScaleRotate
from pixfeed.steps.albumentations.arguments import BORDER_CONSTANT, INTER_LINEAR, INTER_NEAREST
from pixfeed.steps.albumentations.distortions import GridDistortion, OpticalDistortion
from pixfeed.steps.albumentations.perspective import Perspective
from pixfeed.steps.albumentations.turns import D4, RandomRotate90, Transpose
from pixfeed.steps.albumentations.warp import OpenCvWarp
from pixfeed.steps.base import Step
from pixfeed.steps.draws import LARGEST_SEED
from pixfeed.steps.options import Fill
from pixfeed.translation.albumentations.registering import (
    Adapt,
    StepClass,
    refuse_reflected_objects,
    translated_alike,
    translates,
)

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_APPROXIMATE_RADIUS = 8
_ROUNDS = 3


def _translated_warp(adapt: Adapt) -> Callable[[StepClass], StepClass]:
    return translated_alike(None, adapt, keeps_box_offsets=True)


def _with_listed_fill(transform: Any) -> dict[str, Any]:
    """Some hand OpenCV their fill as it is, and OpenCV takes a lone number to be for the first channel only."""
    return {"fill": tuple(np.ravel(transform.fill).tolist())}


def _with_limits(transform: Any) -> dict[str, Any]:
    """ShiftScaleRotate keeps the factors themselves, and only a limit for the shift along each axis."""
    refuse_reflected_objects(transform)
    scale_limit = tuple(round(factor - 1, 12) for factor in transform.scale_limit)
    return {"scale_limit": scale_limit, "shift_limit": transform.shift_limit_x}


translated_alike(None)(RandomRotate90)
translated_alike(None)(Transpose)
_translated_warp(refuse_reflected_objects)(Affine)
_translated_warp(refuse_reflected_objects)(Rotate)
_translated_warp(refuse_reflected_objects)(SafeRotate)
_translated_warp(_with_limits)(ShiftScaleRotate)
_translated_warp(_with_listed_fill)(Perspective)
_translated_warp(_with_listed_fill)(GridDistortion)
_translated_warp(_with_listed_fill)(OpticalDistortion)


@translates("D4")
@translates("SquareSymmetry")
def _d4(transform: Any) -> list[Step]:
    return [D4()]


def _largest_normal(rng: Rng, counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Draw the largest magnitude among so many numbers from the standard normal distribution."""
    tail = -np.expm1(np.log1p(-rng.between(0, 1)) / counts)  # the chance that one of them is larger
    largest = np.full(len(counts), 4.0)
    for _ in range(_ROUNDS):  # the tail is the density at its start times Mills' ratio, which changes slowly
        mills_ratio = 2 / (largest + np.sqrt(largest * largest + 3.5))
        largest = np.sqrt(np.maximum(-2 * np.log(np.maximum(tail, 1e-300) * np.sqrt(np.pi / 2) / mills_ratio), 0.01))
    return largest


@_translated_warp(_with_listed_fill)
@dataclass(frozen=True)
class ElasticTransform(OpenCvWarp):
    """Move each pixel by blurred noise. The public step of this name is torchvision's, which draws otherwise.

    The noise is uniform, or Gaussian and divided by its largest magnitude, and goes up to `alpha` pixels. That for x
    lies above that for y while they are blurred, and beyond their edges the edge's noise goes on.
    """

    alpha: float = 1
    sigma: float = 50
    approximate: bool = False
    same_dxdy: bool = False
    noise_distribution: str = "gaussian"
    keypoint_remapping_method: str = "mask"  # with either, a keypoint goes exactly where its pixel goes
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 0.5

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        parts = 1 if self.same_dxdy else 2
        seeds = rng.up_to(LARGEST_SEED)
        amplitude = np.full(len(seeds), float(self.alpha))
        if self.noise_distribution == "gaussian":  # the blur leaves only its variance, which uniform noise can have too
            amplitude *= np.sqrt(3) / _largest_normal(rng, parts * images.height * images.width)
        radius = _APPROXIMATE_RADIUS if self.approximate else round(8 * self.sigma + 1) // 2
        x, y = (
            SmoothNoise(seeds, amplitude, (self.sigma, self.sigma), radius, "edge", (part, parts))
            for part in (0, parts - 1)
        )
        return [self._displace(images, x, y)]
