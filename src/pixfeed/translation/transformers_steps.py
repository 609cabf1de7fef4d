"""Steps that stand for the parts of Hugging Face's image processors, where those round otherwise than torchvision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.plan.primitives import Channels, Convert, Images, OnWhite, Primitive, Rescale, Window
from pixfeed.steps.base import Step
from pixfeed.translation.torchvision_steps import WITH_ALPHA, Rgb

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class ResizeBySides(Step):
    """Resize in proportion so that the short side is `shortest`, or less if the long side would pass `longest`."""

    shortest: int
    longest: int
    interpolation: str

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        short = np.minimum(images.height, images.width)
        long = np.maximum(images.height, images.width)
        exact_short = np.where(long / short * self.shortest > self.longest, self.longest * short / long, self.shortest)
        new_short = np.rint(exact_short).astype(np.int64)
        new_long = np.where(new_short == short, long, exact_short * long / short).astype(np.int64)
        is_tall = images.width < images.height
        height = np.where(is_tall, new_long, new_short)
        width = np.where(is_tall, new_short, new_long)
        return [Rescale(height, width, self.interpolation)]


@dataclass(frozen=True)
class ResizeToFit(Step):
    """Resize in proportion to the largest size that fits in `height` by `width`. Both sides are rounded down."""

    height: int
    width: int
    interpolation: str

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        factor = np.minimum(self.height / images.height, self.width / images.width)
        height = (images.height * factor).astype(np.int64)
        width = (images.width * factor).astype(np.int64)
        return [Rescale(height, width, self.interpolation)]


@dataclass(frozen=True)
class CropMiddle(Step):
    """Keep the middle of the image, and of an odd excess cut the larger half off the end.

    A smaller image is padded with zeros. The larger half of those goes first if it `pads_start_more`.
    """

    height: int
    width: int
    pads_start_more: bool

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        halves = np.array([images.height - self.height, images.width - self.width]) / 2
        top, left = (np.floor(halves) if self.pads_start_more else np.trunc(halves)).astype(np.int64)
        return [Window(top, left, self.height, self.width, border="constant")]


@dataclass(frozen=True)
class PadToSquare(Step):
    """Put the image in the middle of a square of the colour `fill`."""

    fill: tuple[int, ...]

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        side = np.maximum(images.height, images.width)
        top = -((side - images.height) // 2)
        left = -((side - images.width) // 2)
        return [Window(top, left, side, side, "constant", self.fill)]


@dataclass(frozen=True)
class Standardise(Step):
    """Turn each value into `(value * factor - mean) / std`, as float32, whatever its type and scale."""

    factor: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        gain = np.divide(self.factor, self.std)
        bias = -np.divide(self.mean, self.std)
        only_scales = images.white and self.mean == (0,) and self.std == (1,)
        white = self.factor * (images.white or 0) if only_scales else None
        return [Convert("float32", tuple(gain.tolist()), tuple(bias.tolist()), white)]


@dataclass(frozen=True)
class ReverseChannels(Step):
    """Turn RGB into BGR."""

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Channels(3)]


@dataclass(frozen=True)
class RgbOnWhite(Step):
    """Lay an image with alpha on white, and repeat a grey image's channel three times."""

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        laying: list[Primitive] = [OnWhite()] if images.channels in WITH_ALPHA else []
        return [*laying, *Rgb(drops_alpha=True).draw(rng, images)]


@dataclass(frozen=True)
class NeedsUint8(Step):
    """Refuse other types, whose scale Pillow's back end would guess from each image's values. It changes nothing."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if images.dtype != "uint8":
            remedy = 'Use the processor with backend="torchvision", or put ToDtype("uint8", scale=True) before it'
            raise images.error(f"this processor resizes only uint8, and the pixels are {images.dtype}. {remedy}")
        return []
