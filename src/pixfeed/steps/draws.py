"""Draws that several steps make, built on those of `Rng`. Each gives a value for every row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

LARGEST_SEED = 2**52  # that a uniform number has the bits for
_GAMMA_TRIES = 8  # each fails less than one time in twenty


def drawn(rng: Rng, bounds: Any) -> NDArray[np.float64]:
    """Draw uniformly from an argument that a check has made (low, high)."""
    low, high = bounds
    return rng.between(low, high)


def drawn_several(rng: Rng, count: int, bounds: Any) -> NDArray[np.float64]:
    """Like `drawn`, but (rows, count) numbers."""
    low, high = bounds
    return rng.uniforms(count, low, high)


def drawn_whole(rng: Rng, bounds: Any) -> NDArray[np.int64]:
    """Draw a whole number from (low, high), with both included. Either may be an array with a value for each row."""
    low, high = bounds
    numbers: NDArray[np.int64] = low + rng.up_to(high - low)
    return numbers


def drawn_from(rng: Rng, choices: ArrayLike) -> NDArray[Any]:
    """Draw one of the choices, which are equally likely."""
    table = np.asarray(choices)
    return table[rng.up_to(len(table) - 1)]


def open_ended(rng: Rng) -> Rng:
    """Return a generator for one call, in which a row's first numbers are the same however many are asked for.

    That is for a count that depends on the images, since a row must not depend on those that are drawn with it.
    """
    return type(rng)(0, 0, 0, rng.up_to(2**53))


def dirichlet(rng: Rng, alpha: float, count: int) -> NDArray[np.float64]:
    """Return (rows, count) shares that add up to 1, from the Dirichlet distribution with every parameter `alpha`."""
    logs = np.stack([_log_gamma(rng, alpha) for _ in range(count)], axis=1)
    shares: NDArray[np.float64] = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _log_gamma(rng: Rng, shape: float) -> NDArray[np.float64]:
    """Return the logarithm of a gamma variate for each row. The variate itself can be too small for a float.

    This is Marsaglia and Tsang's method, for a shape that is larger by 1, and their way from that to the shape itself.
    """
    centre = shape + 2 / 3
    normal = rng.normals(_GAMMA_TRIES)
    cube = np.maximum(1 + normal / np.sqrt(9 * centre), 1e-30) ** 3
    is_accepted = np.log1p(-rng.uniforms(_GAMMA_TRIES)) < normal**2 / 2 + centre * (1 - cube + np.log(cube))
    first_accepted = cube[np.arange(len(cube)), is_accepted.argmax(axis=1)]
    logs: NDArray[np.float64] = np.log(centre * first_accepted) + np.log1p(-rng.between(0, 1)) / shape
    return logs
