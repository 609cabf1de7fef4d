"""Albumentations' transforms that change each pixel, or each channel, by a random amount of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pixfeed.plan.primitives import (
    LARGEST,
    ColorMatrix,
    Curve,
    Images,
    Primitive,
    PrincipalColours,
    SensorNoise,
    Speckle,
)
from pixfeed.steps.albumentations.colour import draw_channel_shifts, white_for
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.draws import drawn
from pixfeed.steps.options import Fill, Range
from pixfeed.translation.albumentations.registering import UNIT_FLOATS, moves, translated_alike, translates

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class GaussNoise(Occasional):
    """Add normal noise, whose standard deviation and mean are drawn for each image as shares of white."""

    std_range: Range
    mean_range: Range
    per_channel: bool
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sigma = drawn(rng, self.std_range)
        mean = drawn(rng, self.mean_range)
        return [Speckle("add normal", mean, sigma, rng.between(0, 1), self.per_channel)]


@dataclass(frozen=True)
class UniformNoise(Occasional):
    """Add uniform noise, as shares of white. Only in the "constant" mode has each channel a range of its own."""

    ranges: tuple[tuple[float, ...], ...]
    spatial_mode: str
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if self.spatial_mode != "constant":
            low, high = self.ranges[0]
            return [Speckle("add uniform", low, high - low, rng.between(0, 1), self.spatial_mode == "per_pixel")]
        return [draw_channel_shifts(self, rng, images, self.ranges)]


def _check_full_size(scale: float) -> None:
    if scale != 1:
        raise ValueError("it draws its noise at a smaller size")


@translates("GaussNoise", "std_range mean_range per_channel noise_scale_factor", UNIT_FLOATS)
def _gauss_noise(transform: Any) -> list[Step]:
    _check_full_size(transform.noise_scale_factor)
    return [GaussNoise(transform.std_range, transform.mean_range, transform.per_channel)]


@translates("AdditiveNoise", "noise_type spatial_mode noise_params approximation", UNIT_FLOATS)
def _additive_noise(transform: Any) -> list[Step]:
    _check_full_size(transform.approximation)
    parameters = transform.noise_params
    mode = transform.spatial_mode
    if transform.noise_type == "uniform":
        return [UniformNoise(tuple(map(tuple, parameters["ranges"])), mode)]
    if transform.noise_type == "gaussian" and mode != "constant":
        return [GaussNoise(tuple(parameters["std_range"]), tuple(parameters["mean_range"]), mode == "per_pixel")]
    raise ValueError(f"pixfeed has no {mode} {transform.noise_type} noise")


@translated_alike()
@dataclass(frozen=True)
class MultiplicativeNoise(Occasional):
    """Multiply by a uniform number: one for the image or for each pixel, and for all channels or for each."""

    multiplier: tuple[float, float]
    per_channel: bool
    elementwise: bool
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        low, high = self.multiplier
        if self.elementwise:
            return [Speckle("multiply", low, high - low, rng.between(0, 1), self.per_channel)]
        if not self.per_channel:
            return [Curve(rng.between(low, high))]
        gains = rng.uniforms(images.channels, low, high)
        rounds_down = -0.499 if images.dtype in LARGEST else 0
        return [ColorMatrix(np.eye(images.channels) * gains[..., None], rounds_down)]


@dataclass(frozen=True)
class PixelDropout(Occasional):
    """Replace random pixels, or values, by a fill. With None for it, each image has a random colour."""

    dropout_prob: float
    per_channel: bool
    drop_value: Fill | None
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        key = rng.between(0, 1)
        fill = rng.uniforms(images.channels) * white_for(self, images) if self.drop_value is None else self.drop_value
        stored_fill = np.floor(fill) if images.dtype in LARGEST else fill
        return [Speckle("drop", -self.dropout_prob, 1, key, self.per_channel, stored_fill)]


@translates("PixelDropout", "dropout_prob per_channel drop_value mask_drop_value", UNIT_FLOATS)
def _pixel_dropout(transform: Any) -> list[Step]:
    if transform.mask_drop_value is not None:
        raise ValueError("it drops pixels of masks too")
    if moves(transform, "bboxes") and not transform.per_channel:
        raise ValueError("it drops boxes by the pixels that are left of them")
    return [PixelDropout(transform.dropout_prob, transform.per_channel, transform.drop_value)]


@translated_alike()
@dataclass(frozen=True)
class SaltAndPepper(Occasional):
    """Make a random share of the pixels white or black."""

    amount: Range
    salt_vs_pepper: Range
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        amount = drawn(rng, self.amount)
        salt = amount * drawn(rng, self.salt_vs_pepper)
        key = rng.between(0, 1)  # which both share, so that the white pixels are some of those that were made black
        return [Speckle("drop", -amount, 1, key, False), Speckle("drop", -salt, 1, key, False, white_for(self, images))]


@translated_alike()
@dataclass(frozen=True)
class ISONoise(Occasional):
    """Lighten random pixels and shake the hue, as a camera does in poor light."""

    color_shift: Range
    intensity: Range
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        degrees = drawn(rng, self.color_shift)
        intensity = drawn(rng, self.intensity)
        return [SensorNoise(intensity, degrees * intensity / 360, rng.between(0, 1))]


@translated_alike()
@dataclass(frozen=True)
class FancyPCA(Occasional):
    """Move the pixels along the principal axes of the image's colours, by normal factors with this deviation."""

    alpha: float
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [PrincipalColours(self.alpha * rng.normals(images.channels))]
