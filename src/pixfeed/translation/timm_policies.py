"""Steps that stand for timm's RandAugment, AutoAugment and AugMix, which differ from torchvision's in most details.

As in `steps/policies.py`, they work in rounds. In a round each row has one operation, and there is a primitive for
every family of operations, which leaves alone the rows that have another.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import SHARPEN, Filter, Images, Levels, Lut, Primitive, Warp
from pixfeed.steps.augmix import DEEPEST_RANDOM_CHAIN, draw_mixture
from pixfeed.steps.base import Step
from pixfeed.steps.colour import ADJUSTMENTS, adjust
from pixfeed.steps.matrices import Matrices, affine_matrices
from pixfeed.support.fork_safety import cached_property
from pixfeed.translation.pillow_steps import PILLOW, gaussian_blur

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

FULL_MAGNITUDE = 10

# Effects go by the names of timm's functions. These are the ones that `adjust` makes, with its names for them.
_ADJUSTMENT_OF = {
    "brightness": "brightness",
    "contrast": "contrast",
    "color": "saturation",
    "desaturate": "saturation",
    "solarize": "solarize",
    "posterize": "posterize",
    "invert": "invert",
}
WARPS = ("rotate", "shear_x", "shear_y", "translate_x_abs", "translate_y_abs", "translate_x_rel", "translate_y_rel")
_BLURS = ("gaussian_blur", "gaussian_blur_rand")
EFFECTS = (*_ADJUSTMENT_OF, *WARPS, *_BLURS, "solarize_add", "sharpness", "auto_contrast", "equalize")

_NO_EFFECT = len(EFFECTS)
_ADJUSTMENT_NUMBERS = np.array([ADJUSTMENTS.index(_ADJUSTMENT_OF.get(name, "brightness")) for name in (*EFFECTS, "")])
_BYTES = np.arange(256, dtype=np.float32)
_IS_DARK = _BYTES < 128  # the values that "solarize_add" adds to
_LEAST_RANDOM_SIGMA = 0.1
_MOST_RANDOM_SIGMA = 2.0  # at an amount of 1


class Scale(NamedTuple):
    """How a magnitude becomes an effect's amount, such as an angle or a factor."""

    span: float = 0  # how far the amount is from `start` at FULL_MAGNITUDE
    start: float = 0
    is_signed: bool = False  # whether it goes either way, at random
    is_whole: bool = False  # whether that distance loses its fraction
    lowest: float = -math.inf
    highest: float = math.inf


def amount_for(scale: Any, magnitude: Any, is_backwards: Any) -> Any:
    """Return an effect's amount. `scale` is a Scale, whose fields may be arrays as the other arguments may."""
    distance = magnitude / FULL_MAGNITUDE * scale.span
    distance = np.where(scale.is_whole, np.trunc(distance), distance)
    distance = np.where(np.logical_and(scale.is_signed, is_backwards), -distance, distance)
    return np.clip(scale.start + distance, scale.lowest, scale.highest)


class Operation(NamedTuple):
    """One of timm's `AugmentOp`s."""

    effect: int  # a position in EFFECTS
    p: float
    magnitude: float
    deviation: float  # of normal noise on the magnitude. With infinity, the magnitude is uniform from 0
    most_magnitude: float
    scale: Scale


_DOES_NOTHING = Operation(_NO_EFFECT, 0, 0, 0, 0, Scale())


class _Round(NamedTuple):
    """Each row's effect, and its amount."""

    effects: NDArray[np.int64]
    amounts: NDArray[np.float64]

    def has(self, *names: str) -> NDArray[np.bool_]:
        """Tell which rows have one of these effects."""
        return np.array([name in names for name in (*EFFECTS, "")])[self.effects]

    def amount_of(self, *names: str) -> NDArray[np.float64]:
        """Return the amounts of the rows that have one of these effects, and 0 for the others."""
        return np.where(self.has(*names), self.amounts, 0)


def _warp_matrices(drawn: _Round, images: Images) -> Matrices:
    """Return each row's turn, shear or shift. timm gives the last two from the result to the image."""
    middle = (images.width / 2, images.height / 2)
    matrices = affine_matrices(middle, middle, clockwise=-drawn.amount_of("rotate"))
    matrices[:, 0, 1] -= drawn.amount_of("shear_x")
    matrices[:, 1, 0] -= drawn.amount_of("shear_y")
    matrices[:, 0, 2] -= drawn.amount_of("translate_x_abs") + drawn.amount_of("translate_x_rel") * images.width
    matrices[:, 1, 2] -= drawn.amount_of("translate_y_abs") + drawn.amount_of("translate_y_rel") * images.height
    return matrices


def _adjustments(drawn: _Round, images: Images) -> Primitive:
    amounts = drawn.amount_of(*_ADJUSTMENT_OF)
    amounts = np.where(drawn.has("desaturate"), np.clip(1 - amounts, 0, 1), amounts)
    amounts = np.where(drawn.has("posterize"), amounts.clip(0, 8), amounts)
    return adjust(images, _ADJUSTMENT_NUMBERS[drawn.effects], amounts, where=drawn.has(*_ADJUSTMENT_OF))


def _blurs(drawn: _Round, shares: NDArray[np.float64]) -> list[Primitive]:
    """`shares` are uniform numbers from 0 to 1, for the blur that draws its own sigma."""
    amounts = drawn.amount_of(*_BLURS)
    random_sigma = _LEAST_RANDOM_SIGMA + shares * (_MOST_RANDOM_SIGMA * amounts - _LEAST_RANDOM_SIGMA)
    return gaussian_blur(np.where(drawn.has("gaussian_blur_rand"), random_sigma, amounts), drawn.has(*_BLURS))


@dataclass(frozen=True)
class _Policy(Step):
    """What the policies share. A warp takes one of the `interpolations` at random."""

    operations: tuple[Operation, ...]
    interpolations: tuple[str, ...]
    fill: tuple[int, ...]

    conventions = PILLOW

    @cached_property
    def _table(self) -> NDArray[np.float64]:
        """A row for each operation, and a last one that does nothing. Its scale takes up the last columns."""
        return np.array([(*operation[:-1], *operation.scale) for operation in (*self.operations, _DOES_NOTHING)])

    @cached_property
    def _effects(self) -> frozenset[str]:
        return frozenset(EFFECTS[operation.effect] for operation in self.operations)

    def _chain(self, rng: Rng, images: Images, rounds: NDArray[np.int64]) -> list[Primitive]:
        """`rounds` is (rounds, rows), with each row's operations in turn, by their positions. -1 stands for none."""
        if images.dtype != "uint8" or images.channels not in (1, 3):
            found = f"{images.channels} channels of {images.dtype}"
            raise images.error(f"timm's policies need a grey or RGB uint8 image, and this has {found}")
        primitives: list[Primitive] = []
        for chosen in rounds:
            primitives += self._primitives(rng, images, self._draw_round(rng, chosen))
        return primitives

    def _draw_round(self, rng: Rng, chosen: NDArray[np.int64]) -> _Round:
        effect, p, magnitude, deviation, most_magnitude, *scale = self._table[chosen].T
        is_uniform = np.isinf(deviation)
        noise = rng.normals(1)[:, 0] * np.where(is_uniform, 0, deviation)
        magnitude = np.where(is_uniform, rng.between(0, 1) * magnitude, magnitude + noise)
        amounts = amount_for(Scale(*scale), magnitude.clip(0, most_magnitude), is_backwards=rng.chance(0.5))
        return _Round(np.where(rng.between(0, 1) < p, effect, _NO_EFFECT).astype(np.int64), amounts)

    def _primitives(self, rng: Rng, images: Images, drawn: _Round) -> Iterator[Primitive]:
        """Yield one round's primitives. Families that no operation belongs to are left out."""
        effects = self._effects
        if effects.intersection(WARPS):
            yield from self._warps(rng, images, drawn)
        if effects.intersection(_ADJUSTMENT_OF):
            yield _adjustments(drawn, images)
        if effects.intersection(_BLURS):
            yield from _blurs(drawn, rng.between(0, 1))
        if "solarize_add" in effects:
            additions = drawn.amounts.astype(np.float32)[:, None, None]
            yield Lut(_BYTES + _IS_DARK * additions, where=drawn.has("solarize_add"))
        if "sharpness" in effects:
            yield Filter(SHARPEN, drawn.amounts, reach_y=1, reach_x=1, where=drawn.has("sharpness"))
        if "auto_contrast" in effects:
            yield Levels("stretch", where=drawn.has("auto_contrast"))
        if "equalize" in effects:
            yield Levels("equalize", where=drawn.has("equalize"))

    def _warps(self, rng: Rng, images: Images, drawn: _Round) -> Iterator[Primitive]:
        """Yield a warp for each interpolation, which is the identity for the rows that have another."""
        matrices = _warp_matrices(drawn, images)
        choices = rng.up_to(len(self.interpolations) - 1)
        fill = (*self.fill, 0, 0)[: images.channels]  # to Pillow, one number is a red
        for number, interpolation in enumerate(self.interpolations):
            own_matrices = np.where((choices == number)[:, None, None], matrices, np.eye(3))
            yield Warp(own_matrices, images.height, images.width, interpolation, antialias=False, fill=fill)


@dataclass(frozen=True)
class TimmRandAugment(_Policy):
    """Draw `rounds` of the operations. With `weights`, a row has none of them twice."""

    rounds: int
    weights: tuple[float, ...] | None = None

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        count = len(self.operations)
        if self.weights is None:
            return self._chain(rng, images, rng.uniforms(self.rounds, 0, count).astype(np.int64).T)
        # Each operation waits for an exponential time, at its weight's rate, and the first to finish are taken.
        with np.errstate(divide="ignore"):
            waits = -np.log1p(-rng.uniforms(count)) / self.weights
        return self._chain(rng, images, waits.argsort(axis=1)[:, : self.rounds].T)

    def __str__(self) -> str:
        return f"TimmRandAugment({self.rounds} of {len(self.operations)} operations)"


@dataclass(frozen=True)
class TimmAutoAugment(_Policy):
    """Draw one sub-policy. Their operations follow each other in `operations`, and `lengths` has how many each has."""

    lengths: tuple[int, ...]

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        lengths = np.array(self.lengths)
        starts = lengths.cumsum() - lengths
        chosen = rng.up_to(len(lengths) - 1)
        rounds = np.arange(lengths.max())[:, None]
        return self._chain(rng, images, np.where(rounds < lengths[chosen], starts[chosen] + rounds, -1))

    def __str__(self) -> str:
        return f"TimmAutoAugment({len(self.lengths)} sub-policies)"


@dataclass(frozen=True)
class TimmAugMix(_Policy):
    """Blend the image with `width` chains of `depth` operations each. With a depth below 1, each draws its own."""

    alpha: float
    width: int
    depth: int

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [draw_mixture(rng, self.alpha, self.width, lambda: self._chain(rng, images, self._draw_rounds(rng)))]

    def _draw_rounds(self, rng: Rng) -> NDArray[np.int64]:
        deepest = self.depth if self.depth > 0 else DEEPEST_RANDOM_CHAIN
        depths = self.depth if self.depth > 0 else 1 + rng.up_to(deepest - 1)
        chosen = rng.uniforms(deepest, 0, len(self.operations)).astype(np.int64).T
        return np.where(np.arange(deepest)[:, None] < depths, chosen, -1)

    def __str__(self) -> str:
        return f"TimmAugMix({self.width} chains of {len(self.operations)} operations)"
