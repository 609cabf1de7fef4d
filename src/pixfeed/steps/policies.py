"""RandAugment, TrivialAugmentWide and AutoAugment. Every row draws its own operations; targets follow the warps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import SHARPEN, Filter, Images, Levels, Primitive, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.colour import ADJUSTMENTS, adjust
from pixfeed.steps.matrices import about
from pixfeed.steps.options import Fill, check_fill, check_filter, fill_values
from pixfeed.steps.policy_tables import POLICIES
from pixfeed.support.arguments import one_of, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_WARPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_OPERATIONS = (*ADJUSTMENTS, "sharpness", "autocontrast", "equalize", "identity", *_WARPS)
_NUMBER = {name: number for number, name in enumerate(_OPERATIONS)}
_DRAWN = np.array([number for name, number in _NUMBER.items() if name not in ("hue", "invert")])
_TABLES = {
    name: np.array(
        [
            [
                (_NUMBER[kind], int(tenths), int(size))
                for kind, tenths, size in (half.split(":") for half in pair.split("+"))
            ]
            for pair in text.split()
        ]
    )
    for name, text in POLICIES.items()
}


@dataclass(frozen=True)
class _Space:
    """Each kind of operation at full strength."""

    shear: float
    shift: float  # below 1, a share of the side; otherwise pixels
    degrees: float
    factor: float
    lost_bits: int


_USUAL, _WIDE = _Space(0.3, 150 / 331, 30, 0.9, 4), _Space(0.99, 32, 135, 0.99, 6)


class _Policy(Step):
    interpolation: str
    fill: Fill | None

    def _check(self) -> None:
        self._set(interpolation=check_filter(self.interpolation, False)["interpolation"])
        self._set(fill=self.fill and check_fill(self.fill)["fill"])

    def _apply(
        self, rng: Rng, images: Images, space: _Space, which: NDArray[np.int64], strength: Any
    ) -> list[Primitive]:
        """One operation for each row, at a strength from 0 to 1."""
        signed, height, width = np.where(rng.chance(0.5), -strength, strength), images.height, images.width

        def only(name: str, values: Any = 1) -> Any:
            return (which == _NUMBER[name]) * values

        slants = tuple(np.degrees(np.arctan(only(name, signed * space.shear))) for name in _WARPS[:2])
        shift_x, shift_y = (
            np.trunc(only(name, signed * space.shift * (side if space.shift < 1 else 1)) * (1 + 1e-9))
            for name, side in zip(_WARPS[2:4], (width, height), strict=True)
        )
        x, y = only("rotate", width / 2), only("rotate", height / 2)  # shears are about the corner
        matrix = about((x, y), (x + shift_x, y + shift_y), only("rotate", -signed * space.degrees), 1, slants)
        factor = 1 + signed * space.factor
        amount = np.where(only("solarize"), images.full_brightness() * (1 - strength), factor)
        amount = np.where(only("posterize"), np.rint(8 - strength * space.lost_bits), amount)
        return [
            Warp(matrix, height, width, self.interpolation, False, fill_values(self.fill or 0)),
            adjust(images, which % len(ADJUSTMENTS), amount, which < len(ADJUSTMENTS)),
            Filter(SHARPEN, factor, 1, 1, which == _NUMBER["sharpness"]),
            Levels("stretch", which == _NUMBER["autocontrast"]),
            Levels("equalize", which == _NUMBER["equalize"]),
        ]


def _any_operation(rng: Rng) -> NDArray[np.int64]:
    return _DRAWN[rng.up_to(len(_DRAWN) - 1)]


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply `num_ops` of fourteen operations, each at `magnitude` out of `num_magnitude_bins - 1`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        self._check()
        whole("num_ops", self.num_ops, 0, 100)
        whole("magnitude", self.magnitude, 0, whole("num_magnitude_bins", self.num_magnitude_bins, 2) - 1)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        rounds = [self._apply(rng, images, _USUAL, _any_operation(rng), strength) for _ in range(self.num_ops)]
        return [primitive for primitives in rounds for primitive in primitives]


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one of fourteen operations, at one of `num_magnitude_bins` strengths from none to very strong."""

    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        self._check()
        whole("num_magnitude_bins", self.num_magnitude_bins, 2)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        highest = self.num_magnitude_bins - 1
        return self._apply(rng, images, _WIDE, _any_operation(rng), rng.up_to(highest) / highest)


@dataclass(frozen=True)
class AutoAugment(_Policy):
    """Apply one of the 25 pairs of operations that were learnt for "imagenet", "cifar10" or "svhn"."""

    policy: Any = "imagenet"
    interpolation: str = "nearest"
    fill: Fill | None = None

    def __post_init__(self) -> None:
        self._check()
        self._set(policy=one_of("policy", str(getattr(self.policy, "value", self.policy)).lower(), POLICIES))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        table, primitives = _TABLES[self.policy], []
        for which, tenths, magnitude in table[rng.up_to(len(table) - 1)].transpose(1, 2, 0):
            which = np.where(rng.between(0, 10) < tenths, which, _NUMBER["identity"])
            primitives += self._apply(rng, images, _USUAL, which, magnitude / 9)
        return primitives
