"""The operation and the parameters for each primitive that changes values and leaves pixels in their places."""

from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from pixfeed.plan.primitives import (
    CONTRAST,
    DTYPES,
    FILTERS,
    HUE,
    LARGEST,
    SHARPEN,
    TONES,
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
from pixfeed.support.arguments import one_of


@dataclass(frozen=True)
class Shade:
    """`values` are in the order that the opcode's kernel reads them."""

    opcode: int
    values: tuple[Amount, ...]
    where: Choice = True
    mode: PerRow = 0
    margins: tuple[Any, Any] = (0, 0)
    fill: tuple[float, ...] | None = None
    clips: bool = False  # whether it cuts floats to the range from black to white


def _bounds(images: Images, clips: bool) -> tuple[float, float]:
    return (0, images.full_brightness()) if clips or images.dtype in LARGEST else (-np.inf, np.inf)


def _noise_values(noise: Noise, images: Images) -> tuple[Amount, ...]:
    key = np.floor(np.multiply(noise.key, 2.0**48))  # in two halves, each of which a float32 holds
    return noise.mean, noise.sigma, *_bounds(images, noise.clip), key // 2**24, key % 2**24


def _check_kind(name: str, kind: PerRow, names: tuple[str, ...]) -> None:
    if np.min(kind) < 0 or np.max(kind) >= len(names):
        raise ValueError(f"a {name}'s kind must be the number of one of {', '.join(names)}, not {kind!r}")


def _check_tone(tone: Tone, images: Images) -> None:
    _check_kind("Tone", tone.kind, TONES)
    if images.channels != 3 and np.any((np.asarray(tone.kind) == HUE) & tone.where):
        raise images.error(f"turning the hue needs an RGB image, and this has {images.channels} channels")


def shade_for(primitive: Shading, images: Images) -> Shade:
    match primitive:
        case Tone(kind, first, second, where):
            _check_tone(primitive, images)
            margin = (kind == CONTRAST) * WHOLE
            values = (first, second, 0, images.full_brightness())
            return Shade(TONE, values, where, kind, (margin, margin), clips=True)
        case Levels(method, where):
            opcode = EQUALIZE if one_of("method", method, ("stretch", "equalize")) == "equalize" else STRETCH
            mode = DTYPES.index(images.dtype if images.dtype in LARGEST else "float32")
            return Shade(opcode, (images.full_brightness(),), where, mode, (WHOLE, WHOLE), clips=opcode == EQUALIZE)
        case EqualizeTiles(clip_limit, rows, columns, where):
            if images.dtype != "uint8" or images.channels not in (1, 3):
                found = f"{images.channels} channels of {images.dtype}"
                raise images.error(f"it needs a grey or RGB uint8 image, and this has {found}")
            return Shade(CLAHE, (clip_limit, rows, columns), where, margins=(WHOLE, WHOLE))
        case Filter(kind, amount, reach_y, reach_x, where):
            _check_kind("Filter", kind, FILTERS)
            clips = kind == SHARPEN
            return Shade(FILTER, (amount, *_bounds(images, clips)), where, kind, (reach_y, reach_x), clips=clips)
        case Noise():
            return Shade(NOISE, _noise_values(primitive, images), clips=primitive.clip)
        case Erase(top, left, height, width, fill, where):
            noise, fill = (fill, (0,)) if isinstance(fill, Noise) else (Noise(0, 0, 0, False), fill)
            return Shade(
                ERASE, (*_noise_values(noise, images), top, left, top + height, left + width), where, fill=fill
            )
    assert_never(primitive)
