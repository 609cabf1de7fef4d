"""AugMix: a blend of an image with several differently augmented copies of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, Mixture, Primitive
from pixfeed.steps.options import Fill
from pixfeed.steps.policies import NUMBER_OF, Limits, Policy
from pixfeed.support.arguments import flag, positive, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_WARPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_BASIC_OPERATIONS = (*_WARPS, "posterize", "solarize", "autocontrast", "equalize")
_ALL_OPERATIONS = (*_BASIC_OPERATIONS, "brightness", "saturation", "contrast", "sharpness")
_LIMITS = Limits(shear=0.3, shift=1 / 3, degrees=30, factor=0.9, lost_bits=4)

_HIGHEST_SEVERITY = 10
_DEEPEST_RANDOM_CHAIN = 3
_MOST_CHAINS = 100
_MOST_DEPTH = 100
_GAMMA_TRIES = 8  # each fails less than one time in twenty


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


@dataclass(frozen=True)
class AugMix(Policy):
    """Blend each image with several copies of it, each of which has been through a short chain of random operations.

    The operations are `RandAugment`'s, without doing nothing. Targets stay with the unchanged image.

    Args:
        severity: How strong the operations may be, from 1 to 10. Each draws its strength from those up to this.
        mixture_width: The number of chains, from 1 to 100.
        chain_depth: The number of operations in a chain, at most 100. With 0 or less, each chain has one to three.
        alpha: The parameter of the beta distribution of the image's own share, and of the Dirichlet distribution by
            which the chains share the rest.
        all_ops: Whether brightness, contrast, saturation and sharpness are among the operations.
        interpolation: That of the warps: "nearest", "bilinear" or "bicubic".
        fill: The value of what a warp leaves bare, in the pixels' own scale: one number, or one for each channel.
            None means 0.

    >>> image = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    >>> augmented = pf.Pipeline(pf.AugMix(severity=5), seed=0)(image)
    >>> augmented.shape, np.array_equal(augmented, image)
    ((8, 8, 3), False)
    """

    severity: int = 3
    mixture_width: int = 3
    chain_depth: int = -1
    alpha: float = 1.0
    all_ops: bool = True
    interpolation: str = "bilinear"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        self._check_warp_arguments()
        self._set(severity=whole("severity", self.severity, most=_HIGHEST_SEVERITY))
        self._set(mixture_width=whole("mixture_width", self.mixture_width, most=_MOST_CHAINS))
        self._set(chain_depth=whole("chain_depth", self.chain_depth, least=-1, most=_MOST_DEPTH))
        self._set(alpha=positive("alpha", self.alpha))
        self._set(all_ops=flag("all_ops", self.all_ops))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        own_share, chains_share = dirichlet(rng, self.alpha, 2).T
        chain_shares = dirichlet(rng, self.alpha, self.mixture_width) * chains_share[:, None]
        chains = [self._draw_chain(rng, images) for _ in range(self.mixture_width)]
        return [Mixture(chains, np.column_stack([own_share, chain_shares]))]

    def _draw_chain(self, rng: Rng, images: Images) -> list[Primitive]:
        choices = np.array([NUMBER_OF[name] for name in (_ALL_OPERATIONS if self.all_ops else _BASIC_OPERATIONS)])
        is_fixed = self.chain_depth > 0
        depth = self.chain_depth if is_fixed else 1 + rng.up_to(_DEEPEST_RANDOM_CHAIN - 1)
        primitives = []
        for number in range(self.chain_depth if is_fixed else _DEEPEST_RANDOM_CHAIN):
            operations = np.where(number < depth, choices[rng.up_to(len(choices) - 1)], NUMBER_OF["identity"])
            strength = rng.up_to(self.severity - 1) / (_HIGHEST_SEVERITY - 1)
            strength += operations == NUMBER_OF["posterize"]  # it starts at four bits, where RandAugment's ends
            primitives += self._draw_round(rng, images, _LIMITS, operations, strength)
        return primitives
