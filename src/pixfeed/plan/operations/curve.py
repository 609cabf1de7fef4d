"""Curve: a power, a gain and a bias on every value. Neighbouring curves run as one pass."""

from dataclasses import dataclass

import numpy as np

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType
from pixfeed.plan.operations.values import WHOLE_IMAGE, Binding, ValuePrimitive, clipping_range
from pixfeed.support.arguments import one_of

BIAS_UNITS = ("white", "mean", "mean grey")
OF_WHITE, OF_MEAN, OF_MEAN_GREY = range(len(BIAS_UNITS))

_GPU_KERNEL = "pixfeed.backends.cuda.value_kernels.curve.apply_curves"
_WITH_MEANS = GpuLowering(_GPU_KERNEL, statistics="range")

CURVE_OPERATION = OperationType(
    name="curve",
    parameters=("white", "power", "gain", "bias", "low", "high"),  # with OF_WHITE, `bias` is in the image's units
    modes=BIAS_UNITS,
    chains=True,
    cpu_kernel="pixfeed.backends.cpu.curve.apply_curves",
    gpu=GpuLowering(_GPU_KERNEL),
    gpu_by_mode={OF_MEAN: _WITH_MEANS, OF_MEAN_GREY: _WITH_MEANS},
    describe=lambda operations: f"{len(operations)} in one pass" if len(operations) > 1 else "",
)


@dataclass(frozen=True)
class Curve(ValuePrimitive):
    """Turn each value into `gain * value ** power + bias`, on a scale where white is 1.

    Integers are clipped and lose their fraction. For uint8, a run of curves costs one look-up in a table.

    Args:
        gain: The factor, per row.
        bias: What is added, as a share of `bias_unit`, per row.
        power: The exponent, above 0, per row. Unless it is 1, values below black count as black.
        bias_unit: "white"; the "mean" of all the image's values; or its "mean grey", in which the channels of an RGB
            image count as in `Grayscale`.
        clip: Whether floats too stay between black and white.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import Curve
    >>> class Fade(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Curve(gain=0.5, bias=0.2)]
    >>> pf.Pipeline(Fade())(np.uint8([[0, 100, 255]])).ravel().tolist()
    [51, 101, 178]
    """

    gain: Amount = 1
    bias: Amount = 0
    power: Amount = 1
    bias_unit: str = "white"
    clip: bool = True
    where: Choice = True

    operations = (CURVE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        if not np.min(self.power) > 0:
            raise ValueError(f"a Curve's power must be above 0, not {self.power!r}")
        unit = BIAS_UNITS.index(one_of("a Curve's bias_unit", self.bias_unit, BIAS_UNITS))
        white = images.full_brightness()
        parameters = {
            "white": white,
            "power": self.power,
            "gain": self.gain,
            "bias": self.bias * white if unit == OF_WHITE else self.bias,
            **clipping_range(images, self.clip),
        }
        margin = 0 if unit == OF_WHITE else WHOLE_IMAGE
        return Binding(CURVE_OPERATION, parameters, self.where, unit, (margin, margin), needs_unit_range=True)
