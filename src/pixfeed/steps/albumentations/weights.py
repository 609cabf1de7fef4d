"""Make the weights of filters and colour matrices, for many rows at once."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.plan.primitives import LARGEST, Convolve, Curve, Images, Primitive

_MOST_TOTAL = 32_000  # of a sum's whole weights, with a little to spare for their rounding
_MOST_BITS = 14


def shortened(weights: ArrayLike, images: Images, axes: int = 2) -> NDArray[np.float64]:
    """For uint8 images, round weights to binary fractions that are short enough for the CPU to work in integers.

    The last `axes` axes hold the weights of one sum. Each rounding error is carried on to the next weight that is not
    zero, so that their total stays.
    """
    exact = np.asarray(weights, np.float64)
    if images.dtype != "uint8":
        return exact
    flat = exact.reshape(*exact.shape[:-axes], -1)
    total = np.maximum(abs(flat).sum(axis=-1, keepdims=True), _MOST_TOTAL / 2**_MOST_BITS)
    scale = 2 ** np.floor(np.log2(_MOST_TOTAL / total))
    whole = np.diff(np.rint(flat.cumsum(axis=-1) * scale), prepend=0)
    return np.asarray(whole / scale).reshape(exact.shape)


def convolve(weights: NDArray[np.float64], images: Images) -> Convolve:
    """Return the primitive that filters with (rows, height, width) weights, which may be rounded a little."""
    return Convolve(shortened(weights, images))


def clip_floats(images: Images) -> list[Primitive]:
    """Return what keeps floats between black and white, after a filter that does not."""
    return [] if images.dtype in LARGEST else [Curve()]


def convolve_and_clip(weights: NDArray[np.float64], images: Images) -> list[Primitive]:
    """Return the primitives that `convolve`, and keep the result between black and white."""
    return [convolve(weights, images), *clip_floats(images)]


def normalised(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale (rows, height, width) weights so that each row's add up to 1."""
    return np.asarray(weights / weights.sum(axis=(1, 2), keepdims=True))


def bells(sigma: ArrayLike, reach: int) -> NDArray[np.float64]:
    """Return for each sigma a Gaussian whose peak is 1, at the places from `-reach` to `reach`."""
    return np.asarray(np.exp(-0.5 * (np.arange(-reach, reach + 1) / np.asarray(sigma)[..., None]) ** 2))


def blur_each_axis(weights: NDArray[np.float64], images: Images) -> list[Primitive]:
    """Return the primitives that blur across and then down, by (rows, side) weights that need not add up to 1."""
    shares = shortened(weights / weights.sum(axis=1, keepdims=True), images, axes=1)
    return [Convolve(shares[:, None, :]), Convolve(shares[:, :, None])]


def within_reach(reach: NDArray[np.int64], widest: int) -> NDArray[np.bool_]:
    """Return for each row which of the places from `-widest` to `widest` it reaches."""
    return np.asarray(abs(np.arange(-widest, widest + 1)) <= reach[:, None])


def with_identity(effects: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (rows, side, side) weights that mix each row's share of a filter's result into the image."""
    middle = effects.shape[-1] // 2
    weights = effects * shares[:, None, None]
    weights[:, middle, middle] += 1 - shares
    return weights
