"""Steps that spread an image's values by its own statistics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.primitives import EqualizeTiles, Images, Levels, Primitive
from pixfeed.steps.base import Sometimes, Step
from pixfeed.steps.options import Range, Size, low_and_high, probability
from pixfeed.support.arguments import positive, reals, several, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class RandomAutocontrast(Sometimes):
    """With probability `p`, stretch each channel so that its darkest value is black and its lightest white."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Levels("stretch", rng.chance(self.p))]


@dataclass(frozen=True)
class RandomEqualize(Sometimes):
    """With probability `p`, flatten each channel's histogram of 256 levels."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Levels("equalize", rng.chance(self.p))]


@dataclass(frozen=True)
class Clahe(Step):
    """With probability `p`, OpenCV's contrast-limited adaptive equalisation of a grey image, or of Lab's lightness.

    `clip_limit` is one number or (low, high). `tile_grid_size` is the tiles across and down. The image must be uint8.
    """

    clip_limit: Range = 4.0
    tile_grid_size: Size = 8
    p: float = 1.0

    def __post_init__(self) -> None:
        limits = tuple(positive("clip_limit", limit) for limit in reals("clip_limit", self.clip_limit, (1, 2)))
        self._set(
            clip_limit=low_and_high("clip_limit", limits) if limits[1:] else limits[0], p=probability("p", self.p)
        )
        tiles = tuple(
            whole("tile_grid_size", count, most=256) for count in several("tile_grid_size", self.tile_grid_size, (1, 2))
        )
        self._set(tile_grid_size=tiles if tiles[1:] else tiles[0])

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        limits, tiles = reals("clip_limit", self.clip_limit), several("tile_grid_size", self.tile_grid_size)
        return [EqualizeTiles(rng.between(limits[0], limits[-1]), tiles[-1], tiles[0], rng.chance(self.p))]
