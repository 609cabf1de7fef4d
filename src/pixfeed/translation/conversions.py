"""Steps that stand for torchvision's conversions of an image's form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Channels, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.values import ToDtype

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

WITH_ALPHA = (2, 4)  # the numbers of channels of Pillow's modes LA and RGBA

_TO_FLOAT = ToDtype("float32")
_TO_SCALED_FLOAT = ToDtype("float32", scale=True)
_TO_SCALED_UINT8 = ToDtype("uint8", scale=True)


@dataclass(frozen=True)
class Rgb(Step):
    """torchvision's `RGB`: repeat a grey image's channel three times, and on PIL images drop alpha."""

    drops_alpha: bool = False

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        channels = images.channels
        primitives: list[Primitive] = []
        if self.drops_alpha and channels in WITH_ALPHA:
            channels -= 1
            primitives.append(Channels(channels))
        return [*primitives, Channels(3)] if channels == 1 else primitives


@dataclass(frozen=True)
class ToTensor(Step):
    """torchvision's `ToTensor`: convert to float32. uint8 is scaled to 0 to 1, and deeper images keep their values."""

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        conversion = _TO_FLOAT if images.dtype == "uint16" else _TO_SCALED_FLOAT
        return conversion.draw(rng, images)


@dataclass(frozen=True)
class ToPILImage(Step):
    """torchvision's `ToPILImage`: convert floats from 0 to 1 to uint8, and leave integers as they are."""

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if images.dtype == "uint16":
            return []
        return _TO_SCALED_UINT8.draw(rng, images)
