"""Hsv: change hue, saturation and value."""

from dataclasses import dataclass

import numpy as np

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType
from pixfeed.plan.operations.values import Binding, ValuePrimitive

HUE_STEPS = 180  # to a turn, in OpenCV's HSV for uint8
_NUDGE = 1e-9  # of a step, so that a whole number of them survives being divided by HUE_STEPS

# The hue is counted in HUE_STEPS, from 0 up. The biases are in the image's own units.
HSV_OPERATION = OperationType(
    name="hsv",
    parameters=("hue", "saturation_gain", "saturation_bias", "value_gain", "value_bias", "white"),
    cpu_kernel="pixfeed.backends.cpu.hsv.change_hsv",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.hsv.change_hsv"),
)


@dataclass(frozen=True)
class Hsv(ValuePrimitive):
    """Turn an RGB image's hue, and scale and shift its saturation and value, which are then clipped. Grey stays grey.

    uint8 goes through OpenCV's HSV, which has 180 hues and 256 saturations, and each result is rounded down to one of
    those. Other types lose nothing on the way.

    Args:
        hue: How far to turn it, in whole turns, per row.
        saturation_gain: The factor on the saturation, per row.
        saturation_bias: What is then added to the saturation, which goes from 0 to 1, per row.
        value_gain: The factor on the value, per row.
        value_bias: What is then added to the value, as a share of white, per row.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import Hsv
    >>> class RedToDarkGreen(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Hsv(hue=1 / 3, value_gain=0.5)]
    >>> pf.Pipeline(RedToDarkGreen())(np.uint8([[[200, 0, 0]]])).ravel().tolist()
    [0, 100, 0]
    """

    hue: Amount = 0
    saturation_gain: Amount = 1
    saturation_bias: Amount = 0
    value_gain: Amount = 1
    value_bias: Amount = 0
    where: Choice = True

    operations = (HSV_OPERATION,)

    def bind(self, images: Images) -> Binding:
        if images.channels != 3:
            raise images.error(f"it needs an RGB image, and this has {images.channels} channels")
        white = images.full_brightness()
        hue = self.hue * HUE_STEPS
        if images.dtype == "uint8":
            hue = np.floor(hue + _NUDGE)
        parameters = {
            "hue": hue % HUE_STEPS,
            "saturation_gain": self.saturation_gain,
            "saturation_bias": self.saturation_bias * white,
            "value_gain": self.value_gain,
            "value_bias": self.value_bias * white,
            "white": white,
        }
        return Binding(HSV_OPERATION, parameters, self.where, needs_unit_range=True)
