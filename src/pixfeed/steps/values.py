"""Steps that change the type and scale of pixel values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from pixfeed.errors import BadSample
from pixfeed.plan.primitives import DTYPES, LARGEST, UNIT_RANGE, Convert, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.support.arguments import flag, one_of, reals
from pixfeed.support.dtypes import dtype_name

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

Values = tuple[float, ...]
_WIDEST_UNIT_STD = 16  # a larger std can only have been meant for pixel levels


@dataclass(frozen=True)
class Normalize(Step):
    """`(value - mean) / std` per channel, as float32. Integers are first divided by their type's maximum.

    One mean or std serves every channel. `inplace` is accepted as in torchvision, and changes nothing.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    reshapes = True

    def __post_init__(self) -> None:
        mean, std = reals("mean", self.mean), reals("std", self.std)
        if min(std) <= 0:
            raise ValueError(f"std must be above 0, not {self.std}")
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            raise ValueError(f"mean has {len(mean)} values and std has {len(std)}; give one for each channel")
        self._set(mean=mean, std=std)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        mean, std, divisor = cast(Values, self.mean), cast(Values, self.std), LARGEST.get(images.dtype, 1)
        mean, std = mean * (len(std) // len(mean) or 1), std * (len(mean) // len(std) or 1)
        farthest = max(map(abs, mean))
        white = 1 if images.dtype in LARGEST else images.white
        if white == 1 and (farthest > 1 or min(std) > _WIDEST_UNIT_STD):
            remedy = f"Divide mean and std by {LARGEST.get(images.dtype, 255)}"
            raise images.error(f"the pixels are on the 0 to 1 scale here, but the mean or std is not. {remedy}")
        is_for_unit_scale = farthest <= 1 and max(std) <= 1 and bool(farthest or min(std) != 1)
        if white and white > 1 and is_for_unit_scale:
            remedy = "Give ToDtype scale=True, or leave it out"
            raise BadSample(
                0, f"the pixels still go from 0 to {white:g}, but the mean and std are for 0 to 1. {remedy}"
            )
        bias = tuple([-centre / spread for centre, spread in zip(mean, std, strict=True)])
        gain = tuple([1 / (divisor * spread) for spread in std])
        # Under one in ten thousand of any data's values can lie a hundred deviations from their mean.
        reach = max(farthest + 100 * max(std), _WIDEST_UNIT_STD)
        return [Convert("float32", gain, bias, expects=(-reach, reach) if is_for_unit_scale else None)]


@dataclass(frozen=True)
class ToDtype(Step):
    """Convert to uint8, uint16, float32, float16 or bfloat16, given by name or as a NumPy or torch type.

    With `scale`, full brightness stays full: 1.0 for floats and the maximum for integers. Without it, values are kept.
    Integers drop the fraction, as in torchvision, and are clipped to their range.
    """

    dtype: Any
    scale: bool = False

    reshapes = True

    def __post_init__(self) -> None:
        self._set(dtype=one_of("dtype", dtype_name(self.dtype), DTYPES), scale=flag("scale", self.scale))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        before, after = LARGEST.get(images.dtype), LARGEST.get(self.dtype)
        if not self.scale or not (before or after):
            return [Convert(self.dtype, white=before or images.white)]
        if not after:
            gain = 1 / LARGEST[images.dtype]
        elif not before:
            gain = after + 0.999  # so that every level gets an equal share of 0 to 1
        else:
            gain = (after + 1) / (before + 1)
        return [Convert(self.dtype, (gain,), white=after or 1, expects=None if before else UNIT_RANGE)]
