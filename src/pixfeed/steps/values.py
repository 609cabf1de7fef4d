"""Steps that change the type and scale of pixel values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from pixfeed.plan.primitives import DTYPES, LARGEST, UNIT_RANGE, Convert, Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.support.arguments import flag, one_of, reals
from pixfeed.support.dtypes import dtype_name

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

PerChannel: TypeAlias = tuple[float, ...]

_WIDEST_UNIT_STD = 16  # a larger std can only have been meant for pixel levels
_MOST_DEVIATIONS = 100  # under one in ten thousand of any data's values can lie so far from their mean


@dataclass(frozen=True)
class Normalize(Step):
    """Turn each value into `(value - mean) / std`, as float32.

    Integers are first divided by their type's maximum, so no `ToTensor` is needed before it; but not if the mean and
    std can only be in the pixels' own levels, as those of satellite bands are. Those that are plainly for another scale
    than the pixels' are an error.

    Args:
        mean: What to subtract: one number for every channel, or one for each. For integer images it is on the 0 to 1
            scale or in their levels, and for floats on their own scale.
        std: What to divide by, above 0, in the same forms and on the same scale.
        inplace: Accepted as in torchvision. It changes nothing.

    >>> pf.Pipeline(pf.Normalize(mean=0.5, std=0.5))(np.uint8([[0, 51, 255]])).ravel().round(2)
    array([-1. , -0.6,  1. ], dtype=float32)
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    reshapes = True

    def __post_init__(self) -> None:
        means = reals("mean", self.mean)
        stds = reals("std", self.std)
        if min(stds) <= 0:
            raise ValueError(f"std must be above 0, not {self.std}")
        if len(means) != len(stds) and min(len(means), len(stds)) > 1:
            raise ValueError(f"mean has {len(means)} values and std has {len(stds)}; give one for each channel")
        self._set(mean=means, std=stds)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        means = cast(PerChannel, self.mean)
        stds = cast(PerChannel, self.std)
        if len(means) < len(stds):
            means *= len(stds)
        elif len(stds) < len(means):
            stds *= len(means)

        are_in_levels = not self.conventions and _are_in_levels(images, means, stds)
        is_anything_allowed = self.conventions and images.dtype not in LARGEST  # as in the library that it comes from
        expected_range = None if are_in_levels or is_anything_allowed else _check_scale(images, means, stds)
        divisor = 1 if are_in_levels else LARGEST.get(images.dtype, 1)
        gain = tuple([1 / (divisor * std) for std in stds])
        bias = tuple([-mean / std for mean, std in zip(means, stds, strict=True)])
        dtype = images.dtype if is_anything_allowed else "float32"  # torchvision keeps half floats
        return [Convert(dtype, gain, bias, expects=expected_range)]


def _are_in_levels(images: Images, means: PerChannel, stds: PerChannel) -> bool:
    """Whether statistics are for an integer image's own levels. It is an error if they may be for another type's."""
    if images.dtype not in LARGEST or (max(map(abs, means)) <= 1 and min(stds) <= _WIDEST_UNIT_STD):
        return False
    largest = max(*map(abs, means), *stds)
    if images.dtype == "uint8" and largest > LARGEST["uint8"] + 1:
        raise images.error(f"the pixels are uint8, but the mean or std is {largest:g}, which is for deeper ones")
    if images.dtype == "uint16" and largest <= LARGEST["uint8"] + 1:
        remedy = 'If they are, divide them by 255. If they are in these pixels\' levels, put ToDtype("float32") first'
        raise images.error(f"the pixels are uint16, and the mean and std may be for 8-bit levels. {remedy}")
    return True


def _check_scale(images: Images, means: PerChannel, stds: PerChannel) -> tuple[float, float] | None:
    """Raise an error if Normalize's statistics are for one scale and the pixels are known to be on another.

    The scale of floats from a source shows only once they are read. So for statistics that are on the 0 to 1 scale,
    this returns the range in which the values must then lie.
    """
    white = 1 if images.dtype in LARGEST else images.white
    largest_mean = max(map(abs, means))
    if white == 1 and (largest_mean > 1 or min(stds) > _WIDEST_UNIT_STD):
        remedy = "Divide mean and std by 255, or for 16 bits by 65535; or leave out the step that scales the pixels"
        raise images.error(f"the pixels are on the 0 to 1 scale here, but the mean or std is not. {remedy}")

    if largest_mean > 1 or max(stds) > 1:
        return None  # they are for another scale
    if largest_mean == 0 and min(stds) == 1:
        return None  # they change nothing, so they suit any scale
    if white and white > 1:
        remedy = "Give ToDtype scale=True, or leave it out"
        raise images.error(f"the pixels still go from 0 to {white:g}, but the mean and std are for 0 to 1. {remedy}")
    reach = max(largest_mean + _MOST_DEVIATIONS * max(stds), _WIDEST_UNIT_STD)
    return -reach, reach


@dataclass(frozen=True)
class ToDtype(Step):
    """Convert the image to another number type.

    Integers drop the fraction, as in torchvision, and are clipped to their range.

    Args:
        dtype: uint8, uint16, float32, float16 or bfloat16, by name or as a NumPy or torch type. bfloat16 needs a
            Loader with `to="torch"`, or the `bfloat16` extra.
        scale: Whether full brightness stays full, which is 1.0 for floats and the maximum for integers. Without it,
            the values are kept.

    >>> image = np.uint8([[0, 51, 255]])
    >>> pf.Pipeline(pf.ToDtype("float16", scale=True))(image).ravel()
    array([0. , 0.2, 1. ], dtype=float16)
    """

    dtype: Any
    scale: bool = False

    reshapes = True

    def __post_init__(self) -> None:
        self._set(dtype=one_of("dtype", dtype_name(self.dtype), DTYPES))
        self._check(scale=flag)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        # Each of these is None for floats.
        old_maximum = LARGEST.get(images.dtype)
        new_maximum = LARGEST.get(self.dtype)
        if self.scale and old_maximum and new_maximum:
            return [Convert(self.dtype, gain=((new_maximum + 1) / (old_maximum + 1),), white=new_maximum)]
        if self.scale and old_maximum:
            return [Convert(self.dtype, gain=(1 / old_maximum,), white=1)]
        if self.scale and new_maximum:
            gain = new_maximum + 0.999  # so that every level gets an equal share of 0 to 1
            return [Convert(self.dtype, gain=(gain,), white=new_maximum, expects=UNIT_RANGE)]
        return [Convert(self.dtype, white=old_maximum or images.white)]
