"""Primitives that each stand for one well-known effect, which no run of the general ones would give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, GpuLowering, OperationType
from pixfeed.plan.operations.color_matrix import COLOR_MATRIX_OPERATION
from pixfeed.plan.operations.noise import key_parameters
from pixfeed.plan.operations.values import (
    WHOLE_IMAGE,
    Binding,
    ValuePrimitive,
    clipping_range,
    finite_floats,
    with_row_axis,
)

_EVERYWHERE = (WHOLE_IMAGE, WHOLE_IMAGE)

# The scale is the sum of the three parameters, since one float32 would take other pixels than OpenCV's float64 does.
PIXELATE_OPERATION = OperationType(
    name="pixelate",
    parameters=("scale", "scale_rest", "scale_last"),
    cpu_kernel="pixfeed.backends.cpu.pixelate.pixelate",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.pixelate.pixelate"),
)

# Its data is the blur's weights, from the middle outwards.
UNSHARP_OPERATION = OperationType(
    name="unsharp",
    parameters=("amount", "threshold", "low", "high"),
    cpu_kernel="pixfeed.backends.cpu.unsharp.unsharp",
)

SENSOR_NOISE_OPERATION = OperationType(
    name="sensor_noise",
    parameters=("intensity", "hue_sigma", "white", "upper_key", "lower_key"),
    cpu_kernel="pixfeed.backends.cpu.sensor_noise.add_sensor_noise",
)

# Its data is the factors. It ends in a colour matrix, whose `high` is white.
PRINCIPAL_OPERATION = OperationType(
    name="principal_colours",
    parameters=COLOR_MATRIX_OPERATION.parameters,
    cpu_kernel="pixfeed.backends.cpu.principal.shift_principal_colours",
)


@dataclass(frozen=True)
class Pixelate(ValuePrimitive):
    """Shrink the image and enlarge it again, both times with the pixel at the corner, as OpenCV's nearest resize does.

    Args:
        scale: The factor by which it shrinks, above 0 and at most 1, per row.

    >>> from pixfeed.plan.primitives import Pixelate
    >>> class Blocks(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Pixelate(0.5)]
    >>> pf.Pipeline(Blocks())(np.uint8([[1, 2, 3, 4]])).ravel().tolist()
    [1, 1, 3, 3]
    """

    scale: Amount

    operations = (PIXELATE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        rest = np.asarray(self.scale, np.float64)
        if not 0 < rest.min() <= rest.max() <= 1:
            raise ValueError(f"a Pixelate's scale must be above 0 and at most 1, not {self.scale!r}")
        margin = np.minimum(np.ceil(2 / rest) + 1, WHOLE_IMAGE).astype(np.int64)
        parameters: dict[str, Amount] = {}
        for name in PIXELATE_OPERATION.parameters:
            parameters[name] = rest.astype(np.float32)
            rest = rest - parameters[name]
        return Binding(PIXELATE_OPERATION, parameters, margin=(margin, margin))


@dataclass(frozen=True)
class Unsharp(ValuePrimitive):
    """Add some of the image's difference from a blur, where that is large. It runs only on the CPU.

    The map of the places where it is large is blurred too, and says how much of the sharpened value to take.

    Args:
        weights: The blur's weights along each axis, from the middle outwards: an array of (N,), or (rows, N).
        amount: The factor on the difference, per row.
        threshold: How far a large difference is from 0, as a share of white, per row.

    >>> from pixfeed.plan.primitives import Unsharp
    >>> class Crisp(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Unsharp([0.5, 0.25], amount=1, threshold=0.05)]
    >>> pf.Pipeline(Crisp())(np.uint8([[100, 102, 100, 100, 100, 180, 180]])).ravel().tolist()
    [100, 102, 100, 100, 85, 195, 180]
    """

    weights: ArrayLike
    amount: Amount
    threshold: Amount

    operations = (UNSHARP_OPERATION,)

    def bind(self, images: Images) -> Binding:
        name = "an Unsharp's weights"
        weights = with_row_axis(name, finite_floats(name, self.weights), 1, images)
        if weights.ndim != 2 or not weights.size:
            raise ValueError(f"{name} must have the shape (N,) or (rows, N), not {weights.shape}")
        threshold = self.threshold * images.full_brightness()
        parameters = {"amount": self.amount, "threshold": threshold, **clipping_range(images, clips_floats=True)}
        return Binding(UNSHARP_OPERATION, parameters, margin=_EVERYWHERE, data=weights, needs_unit_range=True)


@dataclass(frozen=True)
class SensorNoise(ValuePrimitive):
    """Lighten random pixels of an RGB image, and shake the hue, as a camera does in poor light. It runs on the CPU.

    A pixel's lightness in HLS goes `count * intensity` of the way to white. Its count has a Poisson distribution, whose
    mean is `intensity` times the standard deviation of the image's lightness.

    Args:
        intensity: The strength, 0 or more, per row.
        hue_sigma: The standard deviation of each pixel's turn of the hue, in whole turns, per row.
        key: A number from 0 to 1 that decides the noise, per row.

    >>> from pixfeed.plan.primitives import SensorNoise
    >>> class PoorLight(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [SensorNoise(0.4, 0, key=rng.between(0, 1))]
    >>> stripes = np.tile(np.uint8([[[0], [255]]]), (50, 50, 3))
    >>> np.unique(pf.Pipeline(PoorLight())(stripes)).tolist()
    [0, 102, 204, 255]
    """

    intensity: Amount
    hue_sigma: Amount
    key: Amount

    operations = (SENSOR_NOISE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        if images.channels != 3:
            raise images.error(f"it needs an RGB image, and this has {images.channels} channels")
        parameters = {
            "intensity": self.intensity,
            "hue_sigma": self.hue_sigma,
            "white": images.full_brightness(),
            **key_parameters(self.key),
        }
        return Binding(SENSOR_NOISE_OPERATION, parameters, margin=_EVERYWHERE, needs_unit_range=True)


@dataclass(frozen=True)
class PrincipalColours(ValuePrimitive):
    """Move each pixel along the principal axes of the image's own colours. It runs only on the CPU.

    On a scale where white is 1, it moves along axis i by `factors[i]`, times the variance along that axis, times the
    distance of its channel i from that channel's mean. The axes are in order of falling variance, and each may point
    either way. For a grey image, the standard deviation stands in for the variance.

    Args:
        factors: An array of (channels,), or (rows, channels).

    >>> from pixfeed.plan.primitives import PrincipalColours
    >>> class Spread(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [PrincipalColours([2.0])]
    >>> pf.Pipeline(Spread())(np.uint8([[51, 153]])).ravel().tolist()
    [31, 173]
    """

    factors: ArrayLike

    operations = (PRINCIPAL_OPERATION,)

    def bind(self, images: Images) -> Binding:
        name = "the factors of PrincipalColours"
        factors = with_row_axis(name, finite_floats(name, self.factors), 1, images)
        if factors.shape[1:] != (images.channels,):
            raise images.error(f"it has {factors.shape[-1]} factors, and the image has {images.channels} channels")
        parameters = clipping_range(images, clips_floats=True)
        return Binding(PRINCIPAL_OPERATION, parameters, margin=_EVERYWHERE, data=factors, needs_unit_range=True)
