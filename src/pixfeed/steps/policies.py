"""The augmentation policies: RandAugment, TrivialAugmentWide and AutoAugment.

Each works in rounds. In a round every row draws one operation of its own, such as a shear or a change of contrast. So a
round returns a primitive for every family of operations, and each primitive leaves alone the rows that drew another.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import SHARPEN, Filter, Images, Levels, Primitive, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.colour import ADJUSTMENTS, adjust
from pixfeed.steps.draws import drawn_from
from pixfeed.steps.matrices import Matrices, affine_matrices
from pixfeed.steps.options import Fill, colour, fill_values, optional, warp_filter
from pixfeed.steps.policy_tables import HIGHEST_MAGNITUDE, POLICIES
from pixfeed.support.arguments import one_of, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

# The colour adjustments come first, so that they have the numbers by which `adjust` knows them.
_OPERATIONS = (
    *ADJUSTMENTS,
    "sharpness",
    "autocontrast",
    "equalize",
    "identity",
    "shear_x",
    "shear_y",
    "translate_x",
    "translate_y",
    "rotate",
)
NUMBER_OF = {name: number for number, name in enumerate(_OPERATIONS)}
# The fourteen that RandAugment and TrivialAugmentWide draw from.
_RANDOM_OPERATIONS = np.array([NUMBER_OF[name] for name in _OPERATIONS if name not in ("hue", "invert")])

_MOST_ROUNDS = 100
_NUDGE = 1 + 1e-9  # so that a shift which should be whole does not lose a pixel to rounding error


def _policy_table(policy: str) -> NDArray[np.int64]:
    """Return one of AutoAugment's policies as a (25, 2, 3) array, with numbers for the operations' names."""
    table = []
    for sub_policy in POLICIES[policy]:
        table.append([(NUMBER_OF[name], tenths, magnitude) for name, tenths, magnitude in sub_policy])
    return np.array(table)


_POLICY_TABLES = {policy: _policy_table(policy) for policy in POLICIES}


@dataclass(frozen=True)
class Limits:
    """How far each family of operations goes at full strength."""

    shear: float  # as a slope
    shift: float  # below 1, a share of the side; otherwise pixels
    degrees: float
    factor: float  # how far from 1 the factor on brightness, contrast, saturation or sharpness is
    lost_bits: int  # of eight, by posterizing


_USUAL_LIMITS = Limits(shear=0.3, shift=150 / 331, degrees=30, factor=0.9, lost_bits=4)
_WIDE_LIMITS = Limits(shear=0.99, shift=32, degrees=135, factor=0.99, lost_bits=6)


def _warp_matrices(
    images: Images, limits: Limits, operations: NDArray[np.int64], signed_strength: NDArray[np.float64]
) -> Matrices:
    """Return each row's shear, shift or turn, or the identity if its operation is none of those."""

    def only_for(name: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Keep the values of the rows that drew this operation, and make the others 0."""
        kept: NDArray[np.float64] = (operations == NUMBER_OF[name]) * values
        return kept

    slope = signed_strength * limits.shear
    shear_x = np.degrees(np.arctan(only_for("shear_x", slope)))
    shear_y = np.degrees(np.arctan(only_for("shear_y", slope)))

    shift = signed_strength * limits.shift
    is_share = limits.shift < 1
    shift_x = np.trunc(only_for("translate_x", shift * images.width if is_share else shift) * _NUDGE)
    shift_y = np.trunc(only_for("translate_y", shift * images.height if is_share else shift) * _NUDGE)

    # As in torchvision, a turn is about the middle, and a shear is about the top left corner.
    x = only_for("rotate", images.width / 2)
    y = only_for("rotate", images.height / 2)
    clockwise = only_for("rotate", -signed_strength * limits.degrees)
    return affine_matrices((x, y), (x + shift_x, y + shift_y), clockwise, shear=(shear_x, shear_y))


class Policy(Step):
    """What the policies share: the arguments for their warps, and the making of one round."""

    interpolation: str
    fill: Fill | None

    def __post_init__(self) -> None:
        self._check(interpolation=warp_filter, fill=optional(colour))

    def _draw_round(
        self,
        rng: Rng,
        images: Images,
        limits: Limits,
        operations: NDArray[np.int64],
        strength: float | NDArray[np.float64],
    ) -> list[Primitive]:
        """Return the primitives that apply each row's operation, at a strength from 0 to 1, in a random direction."""
        signed_strength = np.where(rng.chance(0.5), -strength, strength)
        matrix = _warp_matrices(images, limits, operations, signed_strength)

        factor = 1 + signed_strength * limits.factor
        threshold = images.full_brightness() * (1 - strength)
        bits = np.rint(8 - strength * limits.lost_bits)
        amount = np.where(operations == NUMBER_OF["solarize"], threshold, factor)
        amount = np.where(operations == NUMBER_OF["posterize"], bits, amount)
        is_adjustment = operations < len(ADJUSTMENTS)
        adjustments = operations % len(ADJUSTMENTS)  # the other rows need some valid number too

        fill = fill_values(self.fill or 0)
        return [
            Warp(matrix, images.height, images.width, self.interpolation, antialias=False, fill=fill),
            adjust(images, adjustments, amount, where=is_adjustment),
            Filter(SHARPEN, factor, reach_y=1, reach_x=1, where=operations == NUMBER_OF["sharpness"]),
            Levels("stretch", where=operations == NUMBER_OF["autocontrast"]),
            Levels("equalize", where=operations == NUMBER_OF["equalize"]),
        ]


@dataclass(frozen=True)
class RandAugment(Policy):
    """Apply a few randomly chosen operations to each image, all at one magnitude.

    There are fourteen: a shear or a shift along either axis, a turn, brightness, contrast, saturation, sharpness,
    solarizing, posterizing, autocontrast, equalising, and doing nothing. Targets follow the warps.

    Args:
        num_ops: How many operations to apply in turn, from 0 to 100.
        magnitude: Their strength, from 0 to `num_magnitude_bins - 1`. At the top, a turn is 30 degrees.
        num_magnitude_bins: The number of strengths on that scale, 2 or more.
        interpolation: That of the warps: "nearest", "bilinear" or "bicubic".
        fill: The value of what a warp leaves bare, in the pixels' own scale: one number, or one for each channel.
            None means 0.

    >>> image = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    >>> augmented = pf.Pipeline(pf.RandAugment(num_ops=2, magnitude=15), seed=0)(image)
    >>> augmented.shape, np.array_equal(augmented, image)
    ((8, 8, 3), False)
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(num_ops=partial(whole, least=0, most=_MOST_ROUNDS), num_magnitude_bins=partial(whole, least=2))
        self._check(magnitude=partial(whole, least=0, most=self.num_magnitude_bins - 1))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        primitives = []
        for _ in range(self.num_ops):
            operations = drawn_from(rng, _RANDOM_OPERATIONS)
            primitives += self._draw_round(rng, images, _USUAL_LIMITS, operations, strength)
        return primitives


@dataclass(frozen=True)
class TrivialAugmentWide(Policy):
    """Apply one of `RandAugment`'s fourteen operations to each image, at a random strength from none to very strong.

    At the strongest, a turn is 135 degrees and a shift is 32 pixels. Targets follow the warps.

    Args:
        num_magnitude_bins: The number of evenly spaced strengths to draw from, 2 or more.
        interpolation: That of the warps: "nearest", "bilinear" or "bicubic".
        fill: The value of what a warp leaves bare, in the pixels' own scale: one number, or one for each channel.
            None means 0.

    >>> image = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    >>> augmented = pf.Pipeline(pf.TrivialAugmentWide(), seed=0)(image)
    >>> augmented.shape, np.array_equal(augmented, image)
    ((8, 8, 3), False)
    """

    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(num_magnitude_bins=partial(whole, least=2))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        highest_magnitude = self.num_magnitude_bins - 1
        operations = drawn_from(rng, _RANDOM_OPERATIONS)
        strength = rng.up_to(highest_magnitude) / highest_magnitude
        return self._draw_round(rng, images, _WIDE_LIMITS, operations, strength)


@dataclass(frozen=True)
class AutoAugment(Policy):
    """Apply to each image one of the 25 pairs of operations that were learnt for a data set.

    Each operation of a pair has its own probability and magnitude. Targets follow the warps.

    Args:
        policy: The data set: "imagenet", "cifar10" or "svhn", or torchvision's constant for one of those.
        interpolation: That of the warps: "nearest", "bilinear" or "bicubic".
        fill: The value of what a warp leaves bare, in the pixels' own scale: one number, or one for each channel.
            None means 0.

    >>> image = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    >>> augmented = pf.Pipeline(pf.AutoAugment("imagenet"), seed=0)(image)
    >>> augmented.shape, np.array_equal(augmented, image)
    ((8, 8, 3), False)
    """

    policy: Any = "imagenet"
    interpolation: str = "nearest"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        name = str(getattr(self.policy, "value", self.policy)).lower()
        self._set(policy=one_of("policy", name, POLICIES))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        sub_policies = drawn_from(rng, _POLICY_TABLES[self.policy])  # (rows, 2, 3)
        primitives = []
        for operations, tenths, magnitudes in sub_policies.transpose(1, 2, 0):
            is_applied = rng.between(0, 10) < tenths
            operations = np.where(is_applied, operations, NUMBER_OF["identity"])
            primitives += self._draw_round(rng, images, _USUAL_LIMITS, operations, magnitudes / HIGHEST_MAGNITUDE)
        return primitives
