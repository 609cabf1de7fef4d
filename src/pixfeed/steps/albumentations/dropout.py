"""Steps that paint over several rectangles of an image, and of its masks if asked."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import LARGEST, Holes, Images, Primitive
from pixfeed.steps.albumentations.arguments import mask_value
from pixfeed.steps.albumentations.colour import white_for
from pixfeed.steps.base import Occasional
from pixfeed.steps.draws import drawn_whole, open_ended
from pixfeed.steps.options import Fill, colour_or, low_and_high, optional, whole_range

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_HOLES = 100_000


def _random_levels(step: Occasional, images: Images, shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn uniform numbers from 0 to 1 into values from black to white, with every integer level equally likely."""
    white = white_for(step, images)
    return np.floor(shares * (white + 1)) if images.dtype in LARGEST else shares * white


def placed_at_random(rng: Rng, images: Images, heights: NDArray[Any], widths: NDArray[Any]) -> NDArray[np.int64]:
    """Return the edges of rectangles with these (rows, holes) sides, each anywhere that it fits in its image."""
    count = heights.shape[1]
    tops = np.floor(rng.uniforms(count) * (images.height[:, None] - heights + 1))
    lefts = np.floor(rng.uniforms(count) * (images.width[:, None] - widths + 1))
    return np.stack([tops, lefts, tops + heights, lefts + widths], axis=-1).astype(np.int64)


class Dropout(Occasional):
    """A step with the fields `fill` and `fill_mask`, which paints over the rectangles that `draw_holes` gives."""

    fill: Fill | str
    fill_mask: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(fill=colour_or("random", "random_uniform"), fill_mask=optional(mask_value))

    @abstractmethod
    def draw_holes(self, rng: Rng, images: Images) -> NDArray[np.int64]:
        """Return the rectangles' edges, as `Holes` takes them."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        edges = self.draw_holes(rng, images)
        if self.fill == "random":
            return [Holes(edges, noise_key=rng.between(0, 1), mask_fill=self.fill_mask)]
        if isinstance(self.fill, str):
            shares = open_ended(rng).uniforms(edges.shape[1] * images.channels)
            colours = _random_levels(self, images, shares).reshape(len(edges), -1, images.channels)
            return [Holes(edges, colours, mask_fill=self.fill_mask)]
        return [Holes(edges, self.fill, mask_fill=self.fill_mask)]


@dataclass(frozen=True)
class CoarseDropout(Dropout):
    """Paint over several rectangles of random size and place. Boxes and keypoints stay as they are.

    Args:
        num_holes_range: (low, high) of the number of rectangles, both included, and 1 or more.
        hole_height_range: (low, high) of each one's height. If `high` is below 1 they are shares of the image's height,
            and otherwise pixels, with both included.
        hole_width_range: The same for the width. It is in pixels if the height is.
        fill: What to paint, in the pixels' own scale: one number, or one for each channel. "random" paints uniform
            noise, and "random_uniform" gives each rectangle a random colour.
        fill_mask: What to paint on masks. With None they stay as they are. Otherwise the other fields that cover the
            image, but for photos, get 0 there.
        p: The probability that an image is painted on, from 0 to 1.

    >>> step = pf.CoarseDropout((1, 1), (4, 4), (5, 5), p=1)
    >>> int((pf.Pipeline(step)(np.full((20, 20), 255, np.uint8)) == 0).sum())
    20
    """

    num_holes_range: Sequence[int] = (1, 2)
    hole_height_range: Sequence[float] = (0.1, 0.2)
    hole_width_range: Sequence[float] = (0.1, 0.2)
    fill: Fill | str = 0
    fill_mask: float | None = None
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(
            num_holes_range=partial(whole_range, most=_MOST_HOLES),
            hole_height_range=partial(low_and_high, least=0),
            hole_width_range=partial(low_and_high, least=0),
        )

    def draw_holes(self, rng: Rng, images: Images) -> NDArray[np.int64]:
        is_used = np.arange(self.num_holes_range[1]) < drawn_whole(rng, self.num_holes_range)[:, None]
        heights = self._draw_sides(rng, self.hole_height_range, images.height[:, None])
        widths = self._draw_sides(rng, self.hole_width_range, images.width[:, None])
        return placed_at_random(rng, images, heights * is_used, widths)

    def _draw_sides(self, rng: Rng, bounds: Sequence[float], lengths: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return (rows, holes) sides in whole pixels, which are no longer than the images' `lengths`."""
        low, high = bounds
        shares = rng.uniforms(self.num_holes_range[1])
        if self.hole_height_range[1] < 1:
            sides = lengths * (low + shares * (high - low))
        else:
            sides = int(low) + shares * (np.minimum(int(high), lengths) + 1 - int(low))
        return np.asarray(np.minimum(np.floor(sides), lengths))
