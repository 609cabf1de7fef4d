"""Steps that stand for what small functions do to a PIL image or a tensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.plan.primitives import BLEND, LARGEST, Channels, Convert, Images, Lut, Primitive, Tone
from pixfeed.steps.base import Step
from pixfeed.translation.torchvision_steps import WITH_ALPHA

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

# The modes that a PIL image of some pixels would have, by their type and number of channels.
PIL_MODES = {
    ("uint8", 1): "L",
    ("uint8", 2): "LA",
    ("uint8", 3): "RGB",
    ("uint8", 4): "RGBA",
    ("uint16", 1): "I;16",
    ("float32", 1): "F",
}
TARGET_MODES = ("L", "RGB")  # that ConvertMode can make


@dataclass(frozen=True)
class ConvertMode(Step):
    """Pillow's `convert`. `routes` has, for each of PIL_MODES, the TARGET_MODES that such an image goes through."""

    routes: tuple[tuple[str, ...], ...]

    reshapes = True
    takes_stream = False

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        route = self._route_for(images)
        if not route:
            return []
        primitives: list[Primitive] = []
        channels = images.channels
        if channels == 1 and images.dtype != "uint8":  # Pillow clips deep values, and does not scale them
            primitives.append(Convert("uint8", white=LARGEST["uint8"]))
        if channels in WITH_ALPHA:  # alpha is dropped
            channels -= 1
            primitives.append(Channels(channels))
        if channels == 3 and "L" in route:
            primitives.append(Tone(BLEND, 0, 1, to_grey=route[-1] == "L"))
        if channels == 1 and route[-1] == "RGB":
            primitives.append(Channels(3))
        return primitives

    def _route_for(self, images: Images) -> tuple[str, ...]:
        """Deep colour, which Pillow cannot hold, keeps its depth and takes the route of 8-bit colour."""
        routes = dict(zip(PIL_MODES, self.routes, strict=True))
        route = routes.get((images.dtype, images.channels), routes.get(("uint8", images.channels)))
        if route is None:
            raise images.error(f"it converts a PIL image's mode, and Pillow has none for {images.channels} channels")
        return route

    def __str__(self) -> str:
        longest = max(self.routes, key=len)
        return f"ConvertMode({' then '.join(longest)})"


@dataclass(frozen=True)
class PickChannels(Step):
    """Drop, reverse or repeat channels.

    `counts` has an item for an image with one channel, one for an image with two, and so on. That is the count of each
    `Channels` that it needs, or None if it cannot be done.
    """

    counts: tuple[tuple[int, ...] | None, ...]

    reshapes = True
    takes_stream = False

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        counts = self.counts[images.channels - 1] if images.channels <= len(self.counts) else None
        if counts is None:
            cause = f"a function picks or repeats channels, in a way that does not suit the image's {images.channels}"
            raise images.error(f"{cause}. For grey files, give mode='L'")
        return [Channels(count) for count in counts]

    def __str__(self) -> str:
        return "PickChannels()"


@dataclass(frozen=True)
class Arithmetic(Step):
    """`value * gain + bias`, in the type that torch would give the result, or else in `dtype`.

    If both numbers are ints, integers stay integers and wrap round. Otherwise they become float32.
    """

    gain: float = 1
    bias: float = 0
    dtype: str | None = None

    reshapes = True
    takes_stream = False

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        is_integer = images.dtype in LARGEST
        if is_integer and not self.dtype and isinstance(self.gain, int) and isinstance(self.bias, int):
            levels = LARGEST[images.dtype] + 1
            return [Lut((np.arange(levels) * (self.gain % levels) + self.bias % levels) % levels)]
        dtype = self.dtype or ("float32" if is_integer else images.dtype)
        return [Convert(dtype, (self.gain,), (self.bias,), white=1 if self._stays_in_unit_range(images) else None)]

    def _stays_in_unit_range(self, images: Images) -> bool:
        """Tell whether black and white end up from 0 to 1, as after `1 - x`, so that colour steps may follow."""
        scale = images.from_brightness
        assert scale is not None
        ends = np.array([scale.bias, np.add(scale.bias, scale.gain)]) * self.gain + self.bias
        return bool(np.allclose(ends, ends.clip(0, 1)))
