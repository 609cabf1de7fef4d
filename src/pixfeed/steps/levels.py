"""Steps that spread an image's values over the range from black to white, by the image's own statistics."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

from pixfeed.plan.primitives import EqualizeTiles, Images, Levels, Primitive
from pixfeed.steps.base import Sometimes, Step
from pixfeed.steps.draws import drawn
from pixfeed.steps.options import Pair, Range, Size, positive_or_range, probability, whole_pair

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_TILES = 256  # along one axis


@dataclass(frozen=True)
class RandomAutocontrast(Sometimes):
    """Stretch each channel so that its darkest value is black and its lightest is white, in some of the images.

    Args:
        p: The probability that an image is stretched, from 0 to 1.

    >>> pf.Pipeline(pf.RandomAutocontrast(p=1))(np.uint8([[100, 110, 151]])).ravel().tolist()
    [0, 50, 255]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Levels("stretch", where=rng.chance(self.p))]


@dataclass(frozen=True)
class RandomEqualize(Sometimes):
    """Flatten each channel's histogram of 256 levels, in some of the images.

    Args:
        p: The probability that an image is equalised, from 0 to 1.

    >>> dark = np.tile(np.uint8([10, 11, 12, 13]), (255, 1))
    >>> pf.Pipeline(pf.RandomEqualize(p=1))(dark)[0, :, 0].tolist()
    [0, 85, 170, 255]
    """

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Levels("equalize", where=rng.chance(self.p))]


@dataclass(frozen=True)
class Clahe(Step):
    """Raise local contrast, with OpenCV's contrast-limited adaptive histogram equalisation.

    The image must be uint8. A grey one is equalised itself, and an RGB one in Lab's lightness.

    Args:
        clip_limit: The most that a bin of a tile's histogram may hold, as a multiple of the average bin, above 0. The
            higher it is, the more the contrast may rise. It is one number, or (low, high) to draw from.
        tile_grid_size: The number of tiles, from 1 to 256: (across, down), or one number for both.
        p: The probability that an image is equalised, from 0 to 1.

    >>> faint = np.tile(np.arange(100, 132, dtype=np.uint8), (32, 1))
    >>> clear = pf.Pipeline(pf.Clahe(clip_limit=4, tile_grid_size=1))(faint)
    >>> int(np.ptp(faint)), int(np.ptp(clear))
    (31, 139)
    """

    clip_limit: Range = 4.0
    tile_grid_size: Size = 8
    p: float = 1.0

    def __post_init__(self) -> None:
        self._check(clip_limit=positive_or_range, tile_grid_size=partial(whole_pair, most=_MOST_TILES), p=probability)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        columns, rows = cast(Pair, self.tile_grid_size)
        return [EqualizeTiles(drawn(rng, self.clip_limit), rows, columns, where=rng.chance(self.p))]
