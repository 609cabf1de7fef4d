"""Steps that blur, sharpen and compress."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.operations.neighbourhood import MOST_REACH
from pixfeed.plan.primitives import Average, Conventions, Images, Jpeg, Median, Primitive
from pixfeed.steps.albumentations.weights import (
    bells,
    clip_floats,
    convolve,
    convolve_and_clip,
    normalised,
    with_identity,
)
from pixfeed.steps.base import Occasional
from pixfeed.steps.draws import drawn, drawn_whole
from pixfeed.steps.options import Pair, Range, Size, low_and_high, share_range, whole_range, wholes
from pixfeed.support.arguments import flag, one_of, positive, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_NARROWEST = 3  # pixels along a blur's side
_WIDEST = 2 * MOST_REACH + 1


def drawn_reach(rng: Rng, sides: Any) -> NDArray[np.int64]:
    """Return for each row how far a square reaches from its middle, whose side is any odd number in (low, high)."""
    low, high = sides
    return drawn_whole(rng, (low // 2, high // 2))


def _odd_sides(name: str, value: Size) -> tuple[int, int]:
    """Check a `blur_limit`. As in Albumentations, even and too small sides are raised to the next that can be."""
    given = wholes(name, value, (1, 2), least=0, most=_WIDEST)
    sides = [max(side | 1, _NARROWEST) for side in given]
    return (min(sides) if len(sides) == 2 else _NARROWEST), sides[-1]


@dataclass(frozen=True)
class Blur(Occasional):
    """Replace each value by the mean of a square of random size round it. The image is reflected at its edges.

    Args:
        blur_limit: (low, high) of the square's side in pixels, or one number b for (3, b). Each odd side is as likely
            as the others, and an even limit counts as the next odd number.
        p: The probability that an image is blurred, from 0 to 1.

    >>> pf.Pipeline(pf.Blur(3, p=1))(np.uint8([[0, 0, 90, 0, 0]])).ravel().tolist()
    [0, 30, 30, 30, 0]
    """

    blur_limit: Size = (3, 7)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(blur_limit=_odd_sides)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Average(drawn_reach(rng, self.blur_limit))]


@dataclass(frozen=True)
class MedianBlur(Occasional):
    """Replace each value by the median of a square of random size round it. The image's edges are repeated.

    Args:
        blur_limit: The range of the square's side in pixels, as in `Blur`.
        p: The probability that an image is blurred, from 0 to 1.

    >>> pf.Pipeline(pf.MedianBlur(3, p=1))(np.uint8([[5, 5, 90, 7, 7]])).ravel().tolist()
    [5, 5, 7, 7, 7]
    """

    blur_limit: Size = (3, 7)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(blur_limit=_odd_sides)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Median(drawn_reach(rng, self.blur_limit))]


@dataclass(frozen=True)
class MotionBlur(Occasional):
    """Replace each value by the mean of those on a line of random length and angle. Edges are reflected.

    Args:
        blur_limit: The range of the side of the square that holds the line, in pixels, as in `Blur`.
        allow_shifted: Whether the line is moved off the middle, by up to a quarter of that side along each axis.
        angle_range: (low, high) of the line's angle in degrees, within 0 to 360. 0 points right, and 90 down.
        direction_range: (low, high) of how one-sided the line is, within -1 to 1. At 0 it reaches equally far both
            ways, at 1 only forwards, and at -1 only backwards.
        p: The probability that an image is blurred, from 0 to 1.

    >>> step = pf.MotionBlur(3, allow_shifted=False, angle_range=(0, 0), direction_range=(0, 0), p=1)
    >>> pf.Pipeline(step)(np.uint8([[0, 0, 90, 0, 0]])).ravel().tolist()
    [0, 30, 30, 30, 0]
    """

    blur_limit: Size = (3, 7)
    allow_shifted: bool = True
    angle_range: Range = (0, 360)
    direction_range: Range = (-1.0, 1.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(
            blur_limit=_odd_sides,
            allow_shifted=flag,
            angle_range=partial(low_and_high, least=0, most=360),
            direction_range=partial(low_and_high, least=-1, most=1),
        )

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        side = cast(Pair, self.blur_limit)[1]  # every row's weights are centred in the widest square
        reach = drawn_reach(rng, self.blur_limit)[:, None]
        angle = np.deg2rad(drawn(rng, self.angle_range))[:, None]
        direction = drawn(rng, self.direction_range)[:, None]
        shifts = rng.uniforms(2, -0.5, 0.5) * reach * self.allow_shifted

        # The line has a point for each pixel of its own square's side. The spare points repeat its last.
        start = -reach * (1 - direction.clip(0, 1))
        end = reach * (1 + direction.clip(-1, 0))
        along = start + np.minimum(np.arange(side), 2 * reach) * ((end - start) / (2 * reach))

        def pixels(distances: NDArray[np.float64], shift: NDArray[np.float64]) -> NDArray[np.int64]:
            in_own_square = np.rint(reach + distances + shift).clip(0, 2 * reach).astype(np.int64)
            return np.asarray(in_own_square - reach + side // 2)

        columns = pixels(along * np.cos(angle), shifts[:, :1])
        rows = pixels(along * np.sin(angle), shifts[:, 1:])
        weights = np.zeros((len(reach), side, side))
        weights[np.arange(len(reach))[:, None], rows, columns] = 1
        blur = convolve(normalised(weights), images)
        return [blur, *clip_floats(images)] if self.conventions else [blur]  # as Albumentations does


@dataclass(frozen=True)
class Sharpen(Occasional):
    """Mix a sharpened copy into the image. The result is clipped to black and white.

    Args:
        alpha: (low, high) of the copy's share, within 0 to 1.
        lightness: For "kernel", (low, high) of the copy's brightness, where 1 keeps it. Both must be 0 or more.
        method: With "kernel", the copy is `8 + lightness` times each value, less its eight neighbours. With
            "gaussian", it is twice the value, less a Gaussian blur.
        kernel_size: For "gaussian", the blur's side in pixels, 3 or more. An even one counts as the next odd number.
        sigma: For "gaussian", the blur's standard deviation in pixels, above 0.
        p: The probability that an image is sharpened, from 0 to 1.

    >>> step = pf.Sharpen(alpha=(0.1, 0.1), lightness=(1, 1), p=1)
    >>> pf.Pipeline(step)(np.uint8([[100, 100, 150, 150]])).ravel().tolist()
    [100, 85, 165, 150]
    """

    alpha: Range = (0.2, 0.5)
    lightness: Range = (0.5, 1.0)
    method: str = "kernel"
    kernel_size: int = 5
    sigma: float = 1.0
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("method", self.method, ("kernel", "gaussian"))
        self._check(alpha=share_range, lightness=partial(low_and_high, least=0), sigma=positive)
        self._set(kernel_size=whole("kernel_size", self.kernel_size, _NARROWEST, _WIDEST) | 1)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        alpha = drawn(rng, self.alpha)
        if self.method == "kernel":
            effects = np.full((len(alpha), 3, 3), -1.0)
            effects[:, 1, 1] = 8 + drawn(rng, self.lightness)
        else:
            reach = self.kernel_size // 2
            bell = bells(self.sigma, reach)
            effects = -np.outer(bell, bell)[None] / bell.sum() ** 2
            effects[:, reach, reach] += 2
        return convolve_and_clip(with_identity(effects, alpha), images)


@dataclass(frozen=True)
class ImageCompression(Occasional):
    """Give an image the artefacts of JPEG compression, as OpenCV's encoder and decoder would.

    Those take the first channel for blue, which `JPEG` does not. Each channel after the third is compressed as a grey
    image. Other types than uint8 go by way of 8 bits.

    Args:
        compression_type: "jpeg". WebP is not supported.
        quality_range: (low, high) of libjpeg's quality, both included, within 1 to 100.
        p: The probability that an image is compressed, from 0 to 1.

    >>> pf.Pipeline(pf.ImageCompression(quality_range=(1, 1), p=1))(np.uint8([[100, 110, 120]])).ravel().tolist()
    [128, 128, 128]
    """

    compression_type: str = "jpeg"
    quality_range: Sequence[int] = (99, 100)
    p: float = 0.5

    conventions = Conventions(through_bytes=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("compression_type", self.compression_type, ("jpeg",))
        self._check(quality_range=partial(whole_range, most=100))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Jpeg(drawn_whole(rng, self.quality_range), as_opencv=True)]
