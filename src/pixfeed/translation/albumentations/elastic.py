"""Albumentations' elastic transform, whose name in pixfeed is torchvision's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Primitive, SmoothNoise
from pixfeed.steps.distortions import LARGEST_SEED
from pixfeed.steps.opencv_codes import BORDER_CONSTANT, INTER_LINEAR, INTER_NEAREST
from pixfeed.steps.opencv_warp import OpenCvWarp
from pixfeed.steps.options import Fill

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_APPROXIMATE_RADIUS = 8
_ROUNDS = 3


def _largest_normal(rng: Rng, counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Draw the largest magnitude among so many numbers from the standard normal distribution."""
    tail = -np.expm1(np.log1p(-rng.between(0, 1)) / counts)  # the chance that one of them is larger
    largest = np.full(len(counts), 4.0)
    for _ in range(_ROUNDS):  # the tail is the density at its start times Mills' ratio, which changes slowly
        mills_ratio = 2 / (largest + np.sqrt(largest * largest + 3.5))
        largest = np.sqrt(np.maximum(-2 * np.log(np.maximum(tail, 1e-300) * np.sqrt(np.pi / 2) / mills_ratio), 0.01))
    return largest


@dataclass(frozen=True)
class Elastic(OpenCvWarp):
    """Its noise is uniform, or Gaussian and divided by its largest magnitude, and goes up to `alpha` pixels.

    The noise for x lies above that for y while they are blurred, and beyond their edges the edge's noise goes on.
    """

    alpha: float = 1
    sigma: float = 50
    approximate: bool = False
    same_dxdy: bool = False
    noise_distribution: str = "gaussian"
    interpolation: int | str = INTER_LINEAR
    mask_interpolation: int | str = INTER_NEAREST
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: Fill | None = None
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
