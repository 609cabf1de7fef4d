"""Albumentations' blurs, and its other transforms that mix neighbouring pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import GAUSSIAN, Filter, Images, Pixelate, Primitive, Unsharp
from pixfeed.steps.albumentations.arguments import INTER_NEAREST
from pixfeed.steps.albumentations.colour import BYTE_LEVELS
from pixfeed.steps.albumentations.filters import Blur, ImageCompression, MedianBlur, MotionBlur, Sharpen, drawn_reach
from pixfeed.steps.albumentations.weights import (
    bells,
    blur_each_axis,
    clip_floats,
    convolve_and_clip,
    normalised,
    with_identity,
    within_reach,
)
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.draws import drawn, drawn_several, drawn_whole
from pixfeed.steps.options import Range, positive_range
from pixfeed.translation.albumentations.registering import THROUGH_BYTES, translated_alike, translates

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_SIGMAS_REACHED = 3.5  # by a Gaussian whose side is not given
_NEGLIGIBLE = 1e-7  # as a weight
_SMALL_BELLS = ((2, 1), (6, 4, 1), (18, 14, 7, 2), (60, 51, 30, 13, 4))  # OpenCV's, from the middle outwards
_SMALL_DISC = 8  # pixels of radius, which is also the least that a disc's weights reach


def _refuse_gaussian(sharpen: Any) -> None:
    if sharpen.method == "gaussian":
        raise ValueError("with method='gaussian', its uint8 arithmetic wraps round, and pixfeed's does not")


translated_alike()(Blur)
translated_alike()(MotionBlur)
translated_alike(adapt=_refuse_gaussian)(Sharpen)
translated_alike(THROUGH_BYTES)(MedianBlur)
translated_alike(THROUGH_BYTES)(ImageCompression)


@translated_alike()
@dataclass(frozen=True)
class GaussianBlur(Occasional):
    """Blur with a Gaussian whose side and sigma are both drawn. A side of 0 follows from the sigma."""

    blur_limit: tuple[int, int]
    sigma_limit: tuple[float, float]
    p: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sigma_limit[1] > 0:
            raise ValueError("its sigma is 0, with which its weights are not numbers")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sigma = np.maximum(drawn(rng, self.sigma_limit), np.finfo(np.float32).tiny)
        side = drawn_whole(rng, self.blur_limit)
        reach = np.where(side > 0, side // 2, (sigma * _SIGMAS_REACHED).astype(np.int64))
        if images.dtype != "uint8":
            return [Filter(GAUSSIAN, sigma, reach, reach), *clip_floats(images)]
        widest = max(self.blur_limit[1] // 2, 0 if self.blur_limit[0] else int(self.sigma_limit[1] * _SIGMAS_REACHED))
        return blur_each_axis(bells(sigma, widest) * within_reach(reach, widest), images)


@translated_alike()
@dataclass(frozen=True)
class Emboss(Occasional):
    """Mix in a copy that has the slope from the top left to the bottom right added to it."""

    alpha: Range
    strength: Range
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        alpha = drawn(rng, self.alpha)
        slope = np.array([[-1, -1, 0], [-1, 0, 1], [0, 1, 1]])
        effects = np.diag([-1, 1, 1]) + drawn(rng, self.strength)[:, None, None] * slope
        return convolve_and_clip(with_identity(effects, alpha), images)


@translated_alike()
@dataclass(frozen=True)
class Defocus(Occasional):
    """Average over a disc of random radius, whose rim is softened by a Gaussian."""

    radius: tuple[int, int]
    alias_blur: tuple[float, float]
    p: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.alias_blur[1] > 0:
            raise ValueError("with no alias_blur, it takes OpenCV's own sigma")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        radii = drawn_whole(rng, self.radius)
        sigmas = np.maximum(drawn(rng, self.alias_blur), np.finfo(np.float32).tiny)
        widest = max(self.radius[1], _SMALL_DISC)
        weights = np.zeros((len(radii), 2 * widest + 1, 2 * widest + 1))
        for radius in np.unique(radii).tolist():
            rows = radii == radius
            spare = widest - max(radius, _SMALL_DISC)
            inside = slice(spare, weights.shape[1] - spare)
            weights[rows, inside, inside] = _soft_discs(radius, sigmas[rows])
        weights[weights < _NEGLIGIBLE] = 0  # which the kernel then skips
        return convolve_and_clip(weights, images)


def _soft_discs(radius: int, sigmas: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a disc's weights, blurred within their square by each of the sigmas."""
    reach = max(radius, _SMALL_DISC)
    softening = 1 if radius <= _SMALL_DISC else 2
    squares = np.arange(-reach, reach + 1) ** 2
    disc = squares[:, None] + squares <= radius**2
    profiles = bells(sigmas, softening)
    softeners = normalised(profiles[:, :, None] * profiles[:, None])
    padded = np.pad(disc / disc.sum(), softening, "reflect")
    return np.tensordot(softeners, np.lib.stride_tricks.sliding_window_view(padded, disc.shape))


@translated_alike()
@dataclass(frozen=True)
class AdvancedBlur(Occasional):
    """Blur with a turned and stretched bell of random shape, whose weights are each multiplied by noise."""

    blur_limit: tuple[int, int]
    sigma_x_limit: Range
    sigma_y_limit: Range
    rotate_limit: Range
    beta_limit: tuple[float, float]
    noise_limit: Range
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        def for_weights(values: NDArray[Any]) -> NDArray[Any]:
            return values[:, None, None]

        widest = self.blur_limit[1] // 2
        reach = for_weights(drawn_reach(rng, self.blur_limit))
        angle = for_weights(np.deg2rad(drawn(rng, self.rotate_limit)))
        sigma_x = for_weights(drawn(rng, self.sigma_x_limit))
        sigma_y = for_weights(drawn(rng, self.sigma_y_limit))
        is_peaked = rng.chance(0.5)
        beta = np.where(is_peaked, rng.between(self.beta_limit[0], 1), rng.between(1, self.beta_limit[1]))

        down, across = np.mgrid[-widest : widest + 1, -widest : widest + 1]
        along_x = (across * np.cos(angle) + down * np.sin(angle)) / sigma_x
        along_y = (down * np.cos(angle) - across * np.sin(angle)) / sigma_y
        shapes = np.exp(-0.5 * (along_x**2 + along_y**2) ** for_weights(beta))
        noise = drawn_several(rng, down.size, self.noise_limit).reshape(shapes.shape)
        weights = normalised(shapes * noise * (np.maximum(abs(down), abs(across)) <= reach))
        weights[weights < _NEGLIGIBLE] = 0
        return convolve_and_clip(weights, images)


@translated_alike()
@dataclass(frozen=True)
class UnsharpMask(Occasional):
    """Add some of the image's difference from a Gaussian blur, where that is over a threshold in levels of 255."""

    blur_limit: tuple[int, int]
    sigma_limit: Range
    alpha: Range
    threshold: float
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        reach = drawn_reach(rng, self.blur_limit)
        weights = _opencv_bells(reach, drawn(rng, self.sigma_limit), self.blur_limit[1] // 2)
        return [Unsharp(weights, drawn(rng, self.alpha), self.threshold / BYTE_LEVELS)]


def _opencv_bells(reach: NDArray[np.int64], sigma: NDArray[np.float64], widest: int) -> NDArray[np.float64]:
    """Return each row's weights from the middle outwards. With a sigma of 0, OpenCV chooses them by the reach."""
    deviation = np.where(sigma > 0, sigma, 0.3 * reach + 0.5)
    halves = (bells(deviation, widest) * within_reach(reach, widest))[:, widest:]
    for weights in _SMALL_BELLS[:widest]:
        halves[(sigma <= 0) & (reach == len(weights) - 1), : len(weights)] = weights
    return np.asarray(halves / (2 * halves.sum(axis=1, keepdims=True) - halves[:, :1]))


@dataclass(frozen=True)
class Downscale(Occasional):
    """Shrink the image by a random factor and enlarge it again, with the nearest pixels. Targets stay as they are."""

    scale_range: tuple[float, float]
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Pixelate(drawn(rng, self.scale_range))]


@translates("Downscale", "scale_range interpolation_pair", THROUGH_BYTES)
def _downscale(transform: Any) -> list[Step]:
    if set(transform.interpolation_pair.values()) != {INTER_NEAREST}:
        raise ValueError("it interpolates, and pixfeed's takes only the nearest pixels")
    return [Downscale(positive_range("scale_range", transform.scale_range))]
