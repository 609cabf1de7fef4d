"""AugMix: a blend of an image with several differently augmented copies of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.plan.primitives import Images, Mixture, Primitive
from pixfeed.steps.draws import dirichlet, drawn_from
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
DEEPEST_RANDOM_CHAIN = 3
_MOST_CHAINS = 100
_MOST_DEPTH = 100


def draw_mixture(rng: Rng, alpha: float, width: int, draw_chain: Callable[[], list[Primitive]]) -> Mixture:
    """Return AugMix's blend of the image with `width` chains. `alpha` is the parameter of all the shares."""
    own_share, chains_share = dirichlet(rng, alpha, 2).T
    chain_shares = dirichlet(rng, alpha, width) * chains_share[:, None]
    chains = [draw_chain() for _ in range(width)]
    return Mixture(chains, np.column_stack([own_share, chain_shares]))


@dataclass(frozen=True)
class AugMix(Policy):
    """Blend each image with several copies of it, each of which has been through a short chain of random operations.

    The operations are `RandAugment`'s, without doing nothing. Targets stay with the unchanged image.

    Args:
        severity: How strong the operations may be, from 1 to 10. Each draws its strength from those up to this.
        mixture_width: The number of chains, from 1 to 100.
        chain_depth: The number of operations in a chain, at most 100. With 0 or -1, each chain has one to three.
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
        super().__post_init__()
        self._check(
            severity=partial(whole, most=_HIGHEST_SEVERITY),
            mixture_width=partial(whole, most=_MOST_CHAINS),
            chain_depth=partial(whole, least=-1, most=_MOST_DEPTH),
            alpha=positive,
            all_ops=flag,
        )

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [draw_mixture(rng, self.alpha, self.mixture_width, lambda: self._draw_chain(rng, images))]

    def _draw_chain(self, rng: Rng, images: Images) -> list[Primitive]:
        choices = np.array([NUMBER_OF[name] for name in (_ALL_OPERATIONS if self.all_ops else _BASIC_OPERATIONS)])
        is_fixed = self.chain_depth > 0
        depth = self.chain_depth if is_fixed else 1 + rng.up_to(DEEPEST_RANDOM_CHAIN - 1)
        primitives = []
        for number in range(self.chain_depth if is_fixed else DEEPEST_RANDOM_CHAIN):
            operations = np.where(number < depth, drawn_from(rng, choices), NUMBER_OF["identity"])
            strength = rng.up_to(self.severity - 1) / (_HIGHEST_SEVERITY - 1)
            strength += operations == NUMBER_OF["posterize"]  # it starts at four bits, where RandAugment's ends
            primitives += self._draw_round(rng, images, _LIMITS, operations, strength)
        return primitives
