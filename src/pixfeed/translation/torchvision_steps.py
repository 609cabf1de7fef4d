"""Steps that stand for torchvision's conversions of an image, and for what its transforms say about targets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Channels, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.values import ToDtype

if TYPE_CHECKING:
    from pixfeed.fields.schema import Schema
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


@dataclass(frozen=True)
class MaskFill(Step):
    """Marks a fill that a transform names for masks, so that it cannot be overruled in silence."""

    value: int

    def adjust(self, schema: Schema) -> Schema:
        if schema.mask_fill not in (None, self.value):
            raise ValueError(
                f"masks have one fill, but a transform gives {self.value} and mask_fill {schema.mask_fill}"
            )
        return schema

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []


@dataclass(frozen=True)
class BoxFormat(Step):
    """Have boxes handed over in a format. Until all steps have run they stay corners."""

    box_format: str

    reshapes = True
    takes_stream = False

    def adjust(self, schema: Schema) -> Schema:
        return replace(schema, box_format=self.box_format)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []


@dataclass(frozen=True)
class TargetsToDtype(Step):
    """Give the targets of each kind a type."""

    dtypes: tuple[tuple[str, str], ...]

    reshapes = True
    takes_stream = False

    def adjust(self, schema: Schema) -> Schema:
        return replace(schema, dtypes={**schema.dtypes, **dict(self.dtypes)})

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []
