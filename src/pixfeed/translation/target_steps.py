"""Steps that stand for what a transform says about targets. They change no image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.base import Step

if TYPE_CHECKING:
    from pixfeed.fields.schema import Schema
    from pixfeed.steps.randomness import Rng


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
