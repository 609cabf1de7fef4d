"""Albumentations' changes of the pixels' type, scale and number of channels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pixfeed.plan.primitives import LARGEST, Channels, Convert, Images, Primitive, Standardize
from pixfeed.steps.base import Step
from pixfeed.steps.colour import check_grey_or_rgb
from pixfeed.support.arguments import one_of, positive, reals
from pixfeed.translation.albumentations.registering import translates

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_EPSILON = 1e-4  # that Albumentations adds to an image's spread, in the pixels' own units
_LIMIT = 20  # to which it clips what it has normalised by an image's own statistics
_USUAL_MEAN = 0.5  # of photos from 0 to 1
_USUAL_STD = 0.25


@dataclass(frozen=True)
class Normalize(Step):
    """Turn each value into `(value - mean) / std` as float32, where both are in the pixels' own units."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        def for_channels(values: tuple[float, ...]) -> tuple[float, ...]:
            """Spare values are left out, and where there are too few, the first serves all."""
            return values[: images.channels] if len(values) >= images.channels else values[:1] * images.channels

        gains = tuple(1 / std for std in for_channels(self.std))
        biases = tuple(-mean * gain for mean, gain in zip(for_channels(self.mean), gains, strict=True))
        return [Convert("float32", gains, biases)]


@dataclass(frozen=True)
class NormalizeByImage(Step):
    """Centre and scale each image by its own statistics, as float32."""

    normalization: str

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        # The result is the same whatever scale the floats have. This one tells later steps, and `show`, roughly what
        # the values mean afterwards.
        by_range = self.normalization.startswith("min_max")
        white = LARGEST.get(images.dtype, 1)
        if by_range:
            to_floats = Convert("float32", (1 / white,), white=1)
        else:
            to_floats = Convert("float32", (1 / (white * _USUAL_STD),), (-_USUAL_MEAN / _USUAL_STD,))
        per_channel = self.normalization.endswith("per_channel")
        # Beyond uint8, Albumentations has it only for one range for each channel, and for moments for the whole image.
        has_epsilon = images.dtype == "uint8" or by_range == (per_channel and images.channels > 1)
        epsilon = _EPSILON * to_floats.gain[0] if has_epsilon else float(np.finfo(np.float32).tiny)
        return [to_floats, Standardize("range" if by_range else "moments", per_channel, epsilon, _LIMIT)]


@translates("Normalize", "mean std max_pixel_value normalization")
def _normalize(transform: Any) -> list[Step]:
    if transform.normalization != "standard":
        known = ("image", "image_per_channel", "min_max", "min_max_per_channel")
        return [NormalizeByImage(one_of("normalization", transform.normalization, known))]
    white = transform.max_pixel_value
    means = tuple(mean * white for mean in reals("mean", transform.mean))
    return [Normalize(means, tuple(positive("std", std * white) for std in reals("std", transform.std)))]


@dataclass(frozen=True)
class ToFloat(Step):
    """Divide integers by `max_value`, or by their type's largest, as float32. Floats stay as they are."""

    max_value: float | None = None

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if images.dtype not in LARGEST:
            return []
        divisor = self.max_value or LARGEST[images.dtype]
        return [Convert("float32", (1 / divisor,), white=1)]


@translates("ToFloat", "max_value")
def _to_float(transform: Any) -> list[Step]:
    return [ToFloat(None if transform.max_value is None else positive("max_value", transform.max_value))]


@dataclass(frozen=True)
class FromFloat(Step):
    """Multiply the values by `max_value`, and round and clip them to an integer type."""

    dtype: str
    max_value: float

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Convert(self.dtype, (self.max_value,), (0.5,), white=LARGEST[self.dtype])]


@translates("FromFloat", "dtype max_value")
def _from_float(transform: Any) -> list[Step]:
    return [FromFloat(one_of("dtype", np.dtype(transform.dtype).name, LARGEST), transform.max_value)]


@dataclass(frozen=True)
class ToRGB(Step):
    """Repeat a grey image's channel. An RGB image stays as it is."""

    num_output_channels: int = 3

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        check_grey_or_rgb(images)
        return [Channels(self.num_output_channels)] if images.channels == 1 else []


@translates("ToRGB", "num_output_channels")
def _to_rgb(transform: Any) -> list[Step]:
    return [ToRGB(transform.num_output_channels)]


@translates("NoOp")
def _no_op(transform: Any) -> list[Step]:
    return []
