"""The primitives that change what a pixel is made of: its type, its scale or its channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.operations.base import GpuLowering, OperationType, Primitive

DTYPES = ("uint8", "uint16", "float32", "float16", "bfloat16")
LARGEST = {"uint8": 255, "uint16": 65535}  # the value of white, for each integer type
UNIT_RANGE = (-0.5, 2.0)  # where floats from 0 to 1 must lie, allowing for overshoot and highlights


def _describe_convert(operations: NDArray[np.void]) -> str:
    [operation] = operations
    dtype = DTYPES[operation["mode"]]
    return f"scaled to {dtype}" if operation["constants"] >= 0 else f"as {dtype}"


# Crops, and changes values and layout.
CONVERT_OPERATION = OperationType(
    name="convert",
    modes=DTYPES,
    cpu_kernel="pixfeed.backends.cpu.convert.convert_pixels",
    gpu=GpuLowering(schedule="move"),
    describe=_describe_convert,
)

CHANNELS_OPERATION = OperationType(
    name="channels",
    cpu_kernel="pixfeed.backends.cpu.channels.reverse_channels",
    gpu=GpuLowering(schedule="move", variant=1),  # which makes the `move` kernel reverse the channels
)

MEASURE_OPERATION = OperationType(name="measure", cpu_kernel="pixfeed.backends.cpu.measure.measure")


@dataclass(frozen=True)
class Convert(Primitive):
    """Compute `value * gain + bias` in another type, for every row. Integers are clipped and lose their fraction.

    Args:
        dtype: "uint8", "uint16", "float32", "float16" or "bfloat16".
        gain: The factor: one number, or one for each channel.
        bias: What is added, in the output's units: one number, or one for each channel.
        white: The value of full brightness afterwards, where that still means something.
        expects: The lowest and highest input that the step is meant for. Floats from a source that lie well outside
            them are on another scale, and are refused.

    >>> from pixfeed.plan.primitives import Convert
    >>> class Centre(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Convert("float32", gain=(1 / 128,), bias=(-1,))]
    >>> pf.Pipeline(Centre())(np.uint8([[0, 128, 192]])).ravel().tolist()
    [-1.0, 0.0, 0.5]
    """

    dtype: str
    gain: tuple[float, ...] = (1,)
    bias: tuple[float, ...] = (0,)
    white: float | None = None
    expects: tuple[float, float] | None = None

    operations = (CONVERT_OPERATION,)


@dataclass(frozen=True)
class Channels(Primitive):
    """Put the image's channels in the opposite order, repeat its only one, or drop its last ones, in every row.

    Args:
        count: The number of channels to make. If the image has that many, they are reversed. If it has more, the
            first ones are kept. Otherwise it must have one.

    >>> from pixfeed.plan.primitives import Channels
    >>> class ToBgr(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Channels(3)]
    >>> pf.Pipeline(ToBgr())(np.uint8([[[1, 2, 3]]])).ravel().tolist()
    [3, 2, 1]
    """

    count: int

    operations = (CHANNELS_OPERATION,)


@dataclass(frozen=True)
class Measure(Primitive):
    """Replace every image by one of 1 x 3 pixels, in float64. It must be the last primitive.

    The pixels hold each channel's pixel count, mean, and sum of squared deviations, on a scale where white is 1.

    >>> from pixfeed.plan.primitives import Measure
    >>> class Moments(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Measure()]
    >>> pf.Loader(pf.Arrays([np.uint8([[0, 255]])]), Moments()).peek()["image"].ravel().tolist()
    [2.0, 0.5, 0.5]
    """

    operations = (MEASURE_OPERATION,)
