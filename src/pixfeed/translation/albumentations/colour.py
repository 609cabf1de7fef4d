"""Albumentations' changes of each pixel's colour."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pixfeed.plan.primitives import (
    BLEND,
    LARGEST,
    SOLARIZE,
    Channels,
    ColorMatrix,
    Conventions,
    Curve,
    EqualizeTiles,
    Hsv,
    Images,
    Levels,
    Lut,
    Primitive,
    Tone,
)
from pixfeed.steps.albumentations.colour import (
    BYTE_LEVELS,
    ChannelShuffle,
    HueSaturationValue,
    RandomBrightnessContrast,
    RandomGamma,
    RGBShift,
    white_for,
)
from pixfeed.steps.albumentations.weights import shortened
from pixfeed.steps.base import Occasional, Step
from pixfeed.steps.colour import check_grey_or_rgb
from pixfeed.steps.draws import drawn, drawn_whole
from pixfeed.steps.options import Range
from pixfeed.support.arguments import one_of
from pixfeed.translation.albumentations.registering import THROUGH_BYTES, UNIT_FLOATS, translated_alike, translates

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_GREY_SHARES = (0.299, 0.587, 0.114)
_SEPIA = ((0.393, 0.769, 0.189), (0.349, 0.686, 0.168), (0.272, 0.534, 0.131))
_BYTES = np.arange(BYTE_LEVELS + 1)

translated_alike()(RandomBrightnessContrast)
translated_alike()(RandomGamma)
translated_alike()(RGBShift)
translated_alike()(ChannelShuffle)
translated_alike(THROUGH_BYTES)(HueSaturationValue)


@translated_alike(Conventions(unit_floats=True, as_pillow=True))  # whose saturation rounds the grey, as OpenCV's does
@dataclass(frozen=True)
class ColorJitter(Occasional):
    """Change brightness, contrast, saturation and hue in a random order, with the rounding of OpenCV's tables."""

    brightness: Range
    contrast: Range
    saturation: Range
    hue: Range
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        check_grey_or_rgb(images)
        brightness = drawn(rng, self.brightness)
        contrast = drawn(rng, self.contrast)
        saturation = drawn(rng, self.saturation)
        hue = drawn(rng, self.hue)
        has_colour = images.channels == 3
        primitives: list[Primitive] = []
        for picks in rng.order(4):  # every row's first change, and then its second, and so on
            primitives.append(Curve(brightness, where=(picks == 0) & (brightness != 1)))
            primitives.append(
                Curve(contrast, 1 - contrast, bias_unit="mean grey", where=(picks == 1) & (contrast != 1))
            )
            if has_colour:
                primitives.append(Tone(BLEND, saturation, 1 - saturation, where=picks == 2))
                primitives.append(Hsv(hue, where=(picks == 3) & (hue != 0)))
        return primitives


@dataclass(frozen=True)
class ToGray(Occasional):
    """Give each channel the pixel's grey, or the mean of its channels. A grey image stays as it is."""

    num_output_channels: int = 3
    method: str = "weighted_average"
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        channels = images.channels
        wanted = self.num_output_channels
        if channels == 1:
            return []
        grey: Primitive
        if self.method == "average":
            rounds_down = (1 / channels - 1) / 2 if images.dtype in LARGEST else 0
            grey = ColorMatrix(np.full((channels, channels), 1 / channels), rounds_down, clip=False)
        elif images.dtype in LARGEST:
            check_grey_or_rgb(images)
            grey = Tone(BLEND, 0, 1, to_grey=wanted != channels)
        else:
            grey = ColorMatrix([_GREY_SHARES] * 3, clip=False)
        if wanted == channels:
            return [grey]
        one_channel: list[Primitive] = [grey] if isinstance(grey, Tone) else [grey, Channels(1)]
        return [*one_channel, Channels(wanted)] if wanted > 1 else one_channel


class ToGrayChannels(ToGray):
    """One that changes the number of an RGB image's channels."""

    reshapes = True


@translates("ToGray", "num_output_channels method", UNIT_FLOATS)
def _to_gray(transform: Any) -> list[Step]:
    kind = ToGray if transform.num_output_channels == 3 else ToGrayChannels
    return [kind(transform.num_output_channels, one_of("method", transform.method, ("weighted_average", "average")))]


@translated_alike()
@dataclass(frozen=True)
class ToSepia(Occasional):
    """Tint an RGB image brown. A grey one stays as it is."""

    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        check_grey_or_rgb(images)
        return [ColorMatrix(shortened(_SEPIA, images, axes=1))] if images.channels == 3 else []


@translated_alike()
@dataclass(frozen=True)
class InvertImg(Occasional):
    """Turn each value into white less itself."""

    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Tone(SOLARIZE, -np.inf) if images.dtype in LARGEST else Curve(-1, 1, clip=False)]


@translated_alike()
@dataclass(frozen=True)
class Solarize(Occasional):
    """Invert the values from a random share of white up."""

    threshold_range: Range
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Tone(SOLARIZE, drawn(rng, self.threshold_range) * white_for(self, images))]


@translated_alike(THROUGH_BYTES)
@dataclass(frozen=True)
class Posterize(Occasional):
    """Keep a random number of each value's highest bits. `num_bits` is a range, or a list with one for each channel."""

    num_bits: Any
    p: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        ranges = self.num_bits if isinstance(self.num_bits, list) else [self.num_bits]
        self._set(num_bits=tuple(map(tuple, ranges)))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        dropped_bits = 8 - np.stack([drawn_whole(rng, bounds) for bounds in self.num_bits], axis=1)[..., None]
        return [Lut(_BYTES >> dropped_bits << dropped_bits)]


@translated_alike(THROUGH_BYTES)
@dataclass(frozen=True)
class RandomToneCurve(Occasional):
    """Send the values along a cubic Bézier curve from black to white, whose two inner points are drawn."""

    scale: float
    per_channel: bool
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        curves = images.channels if self.per_channel else 1
        shadows = (0.25 + self.scale * rng.normals(curves)).clip(0, 1)[..., None]
        highlights = (0.75 + self.scale * rng.normals(curves)).clip(0, 1)[..., None]
        along = _BYTES / BYTE_LEVELS
        left = 1 - along
        tables = shadows * (3 * left**2 * along) + highlights * (3 * left * along**2) + along**3
        return [Lut(tables * BYTE_LEVELS)]


@translated_alike()
@dataclass(frozen=True)
class ChannelDropout(Occasional):
    """Replace a random number of the channels by a fill."""

    channel_drop_range: tuple[int, int]
    fill: float
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if self.channel_drop_range[1] >= images.channels:
            raise images.error(f"it may drop all of the image's {images.channels} channels. Lower channel_drop_range")
        is_dropped = drawn_whole(rng, self.channel_drop_range)[:, None] > rng.order(images.channels).T
        fill = int(self.fill) if images.dtype in LARGEST else self.fill
        return [ColorMatrix(np.eye(images.channels) * ~is_dropped[..., None], is_dropped * fill, clip=False)]


@dataclass(frozen=True)
class Equalize(Occasional):
    """Flatten each channel's histogram."""

    mode: str
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Levels("equalize as OpenCV" if self.mode == "cv" else "equalize inclusively")]


@translates("Equalize", "mode by_channels mask mask_params", THROUGH_BYTES)
def _equalize(transform: Any) -> list[Step]:
    if transform.mask is not None or not transform.by_channels:
        raise ValueError("it equalises by a mask, or only the luma")
    return [Equalize(one_of("mode", transform.mode, ("cv", "pil")))]


@translated_alike(THROUGH_BYTES)
@dataclass(frozen=True)
class CLAHE(Occasional):
    """Raise local contrast as `Clahe` does, but in OpenCV's 8-bit Lab, whose rounding the equalising magnifies."""

    clip_limit: Range
    tile_grid_size: tuple[int, int]
    p: float = 1.0

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        columns, rows = self.tile_grid_size
        return [EqualizeTiles(drawn(rng, self.clip_limit), rows, columns, rounds_lab=True)]
