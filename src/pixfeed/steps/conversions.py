"""Steps that only translations make: torchvision's ways of changing an image's form or a target's type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Channels, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.values import ToDtype

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class Rgb(Step):
    """Repeat a grey image's channel three times."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Channels(3)] if images.channels == 1 else []


@dataclass(frozen=True)
class ToTensor(Step):
    """uint8 becomes float32 from 0 to 1. Deeper images keep their values."""

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return ToDtype("float32", scale=images.dtype != "uint16").draw(rng, images)


@dataclass(frozen=True)
class ToPILImage(Step):
    """Floats from 0 to 1 become uint8. Integers stay as they are."""

    reshapes = True

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [] if images.dtype == "uint16" else ToDtype("uint8", scale=True).draw(rng, images)


@dataclass(frozen=True)
class TargetsToDtype(Step):
    """Give the targets of each kind a type."""

    dtypes: tuple[tuple[str, str], ...]

    reshapes = True
    takes_stream = False

    @property
    def target_dtypes(self) -> Mapping[str, str]:
        return dict(self.dtypes)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []
