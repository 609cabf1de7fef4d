"""The operation and the parameters for each primitive that changes values and leaves pixels in their places."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.plan.primitives import (
    CONTRAST,
    DTYPES,
    LARGEST,
    SHARPEN,
    Amount,
    Choice,
    EqualizeTiles,
    Erase,
    Filter,
    Images,
    Levels,
    Noise,
    PerRow,
    Shading,
    Tone,
)
from pixfeed.plan.table import CLAHE, EQUALIZE, ERASE, FILTER, NOISE, STRETCH, TONE, WHOLE


@dataclass(frozen=True)
class Shade:
    """`values` are in the order that the opcode's kernel reads them."""

    opcode: int
    values: tuple[Amount, ...]
    where: Choice = True
    mode: PerRow = 0
    margins: tuple[Any, Any] = (0, 0)
    fill: tuple[float, ...] | None = None


def _bounds(images: Images, clips: bool) -> tuple[float, float]:
    return (0, images.full_brightness()) if clips or images.dtype in LARGEST else (-np.inf, np.inf)


def _noise_values(noise: Noise, images: Images) -> tuple[Amount, ...]:
    key = np.floor(np.multiply(noise.key, 2.0**48))  # in two halves, each of which a float32 holds
    return noise.mean, noise.sigma, *_bounds(images, noise.clip), key // 2**24, key % 2**24


def shade_for(primitive: Shading, images: Images) -> Shade:
    match primitive:
        case Tone(kind, first, second, where):
            margin = (kind == CONTRAST) * WHOLE
            return Shade(TONE, (first, second, 0, images.full_brightness()), where, kind, (margin, margin))
        case Levels(method, where):
            opcode, dtype = (
                STRETCH if method == "stretch" else EQUALIZE,
                images.dtype if images.dtype in LARGEST else "float32",
            )
            return Shade(opcode, (images.full_brightness(),), where, DTYPES.index(dtype), (WHOLE, WHOLE))
        case EqualizeTiles(clip_limit, rows, columns, where):
            return Shade(CLAHE, (clip_limit, rows, columns), where, margins=(WHOLE, WHOLE))
        case Filter(kind, amount, reach_y, reach_x, where):
            return Shade(FILTER, (amount, *_bounds(images, kind == SHARPEN)), where, kind, (reach_y, reach_x))
        case Noise():
            return Shade(NOISE, _noise_values(primitive, images))
        case Erase(top, left, height, width, fill, where):
            noise, fill = (fill, (0,)) if isinstance(fill, Noise) else (Noise(0, 0, 0, False), fill)
            return Shade(
                ERASE, (*_noise_values(noise, images), top, left, top + height, left + width), where, fill=fill
            )
