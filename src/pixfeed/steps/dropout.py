"""Steps that paint over several rectangles of an image, and of its masks if asked."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import LARGEST, Holes, Images, Primitive
from pixfeed.steps.base import Occasional
from pixfeed.steps.blurs import drawn_whole
from pixfeed.steps.opencv_codes import mask_fill_of
from pixfeed.steps.options import Fill, bare_if_single, fill_values, low_and_high, not_negative
from pixfeed.steps.shades import white_for
from pixfeed.support.arguments import one_of, several, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_MOST_HOLES = 100_000


def random_levels(step: Occasional, images: Images, shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn uniform numbers from 0 to 1 into values from black to white, with every integer level equally likely."""
    white = white_for(step, images)
    return np.floor(shares * (white + 1)) if images.dtype in LARGEST else shares * white


def open_ended(rng: Rng) -> Rng:
    """Return a generator for one call, in which a row's first numbers are the same however many are asked for.

    That is for a count that depends on the images, since a row must not depend on those that are drawn with it.
    """
    return type(rng)(0, 0, 0, rng.up_to(2**53))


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
        if isinstance(self.fill, str):
            one_of("fill", self.fill, ("random", "random_uniform"))
        else:
            self._set(fill=bare_if_single(fill_values(self.fill)))
        self._set(fill_mask=mask_fill_of(self.fill_mask))

    @abstractmethod
    def draw_holes(self, rng: Rng, images: Images) -> NDArray[np.int64]:
        """Return the rectangles' edges, as `Holes` takes them."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        edges = self.draw_holes(rng, images)
        if self.fill == "random":
            return [Holes(edges, noise_key=rng.between(0, 1), mask_fill=self.fill_mask)]
        if isinstance(self.fill, str):
            shares = open_ended(rng).uniforms(edges.shape[1] * images.channels)
            colours = random_levels(self, images, shares).reshape(len(edges), -1, images.channels)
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
        counts = several("num_holes_range", self.num_holes_range, (2,))
        self._set(num_holes_range=tuple(whole("num_holes_range", count, most=_MOST_HOLES) for count in counts))
        low_and_high("num_holes_range", counts)
        for name in ("hole_height_range", "hole_width_range"):
            low, high = low_and_high(name, getattr(self, name))
            self._set(**{name: (not_negative(name, low), high)})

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
