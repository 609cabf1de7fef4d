"""Displace: bend the image by a coarse field of displacements."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from pixfeed.plan.operations.base import Amount, PerRow, Primitive
from pixfeed.plan.operations.geometry import PICK_OPERATION, WARP_OPERATION


@dataclass(frozen=True)
class SmoothNoise:
    """Displacements that vary as noise does which is drawn for every pixel, uniformly, and blurred by a Gaussian.

    No such picture is ever made. The worker that needs the field draws it on a grid that is just fine enough for the
    blur, with the same variance and correlation.

    Args:
        seeds: A whole number that decides the noise, per row.
        amplitude: The largest value of the noise before the blur, in pixels, per row.
        sigma: The blur's standard deviations in pixels, as (down, across). They may be 0.
        radius: The most pixels that the blur reaches to either side.
        border: The noise that the blur finds beyond the picture: "symmetric" or "edge", as in `np.pad`.
        part: Which of how many pictures it is, where several are laid one below the other and blurred as one.

    >>> from pixfeed.plan.primitives import Displace, SmoothNoise
    >>> class Ripple(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Displace(SmoothNoise(rng.up_to(2**52), 40, (4, 4), 16), 0)]
    >>> pf.Pipeline(Ripple())(np.zeros((80, 60, 3), np.uint8)).shape
    (80, 60, 3)
    """

    seeds: PerRow
    amplitude: Amount
    sigma: tuple[float, float]
    radius: int
    border: str = "symmetric"
    part: tuple[int, int] = (0, 1)


@dataclass(frozen=True)
class Displace(Primitive):
    """Make each pixel show the place that is `x` to its right and `y` below it. The picture keeps its size.

    Each of the two is known at the nodes of a grid, is interpolated bilinearly between them, and stays the same beyond
    the last. A grid's first node is at the centre of the top left pixel. It is sampled in one pass with a warp on
    either side of it, and with a resize. No matrix can stand for it, so a row's `transform` becomes NaN.

    Args:
        x: In pixels: an array of (height, width) nodes, or (rows, height, width) for one per row; or a `SmoothNoise`.
        y: The same. Its grid may have another shape.
        spacing: The pixels from one node to the next, as (down, across), each per row. With None, a grid's last node is
            at the centre of the bottom right pixel.
        interpolation: "nearest", "bilinear" or "bicubic".
        border: What lies outside the image: "constant", "edge", "reflect", "symmetric" or "wrap", as in `np.pad`.
        fill: The value of a "constant" border, in the image's own units: one number, or one for each channel.
        scale: How many of the image's pixels each of the pixels above stands for.

    >>> from pixfeed.plan.primitives import Displace
    >>> class Squeeze(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Displace(x=[[0, 2, 0]], y=0)]
    >>> pf.Pipeline(Squeeze())(np.uint8([[0, 10, 20, 30, 40]])).ravel().tolist()
    [0, 20, 40, 40, 40]
    """

    x: ArrayLike | SmoothNoise
    y: ArrayLike | SmoothNoise
    spacing: tuple[Amount, Amount] | None = None
    interpolation: str = "bilinear"
    border: str = "constant"
    fill: tuple[float, ...] = (0,)
    scale: float = 1

    operations = (WARP_OPERATION, PICK_OPERATION)
