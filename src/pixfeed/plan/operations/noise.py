"""Noise and Erase: add noise to the image, or replace a rectangle of it by noise or a fill."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType, PerRow
from pixfeed.plan.operations.formats import LARGEST
from pixfeed.plan.operations.values import Binding, ValuePrimitive, clipping_range, finite_floats, with_row_axis

_GPU_KERNEL = "pixfeed.backends.cuda.value_kernels.noise.noise"
_KEY_HALF = 2**24  # a key is passed in two halves, since a float32 holds whole numbers only up to this

NOISE_OPERATION = OperationType(
    name="noise",
    parameters=("mean", "sigma", "low", "high", "upper_key", "lower_key"),
    cpu_kernel="pixfeed.backends.cpu.noise.add_noise",
    gpu=GpuLowering(_GPU_KERNEL),
)

# If each row has a fill of its own, that is its data.
ERASE_OPERATION = OperationType(
    name="erase",
    parameters=(*NOISE_OPERATION.parameters, "top", "left", "bottom", "right"),  # so that the two can share code
    in_place=True,
    cpu_kernel="pixfeed.backends.cpu.noise.erase",
    gpu=GpuLowering(_GPU_KERNEL, variant=1),
)


@dataclass(frozen=True)
class Noise(ValuePrimitive):
    """Add normal noise to every value. Integers are rounded and clipped.

    Args:
        mean: The noise's mean in the image's own units, per row.
        sigma: Its standard deviation in the image's own units, per row.
        key: A number from 0 to 1 that decides the noise, per row.
        clip: Whether floats too stay between black and white.

    >>> from pixfeed.plan.primitives import Noise
    >>> class Grain(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Noise(0, 5, key=rng.uniforms(1)[:, 0])]
    >>> round(pf.Pipeline(Grain())(np.full((99, 99), 128, np.uint8)).std())
    5
    """

    mean: Amount
    sigma: Amount
    key: Amount
    clip: bool = True

    operations = (NOISE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        return Binding(NOISE_OPERATION, _noise_parameters(self, images), needs_unit_range=self.clip)


def key_parameters(key: Amount) -> dict[str, Amount]:
    """The parameters `upper_key` and `lower_key`, from a number from 0 to 1 that decides some noise."""
    bits = np.floor(np.multiply(key, float(_KEY_HALF**2)))
    return {"upper_key": bits // _KEY_HALF, "lower_key": bits % _KEY_HALF}


def _noise_parameters(noise: Noise, images: Images) -> dict[str, Amount]:
    return {"mean": noise.mean, "sigma": noise.sigma, **clipping_range(images, noise.clip), **key_parameters(noise.key)}


_NO_NOISE = Noise(mean=0, sigma=0, key=0, clip=False)


@dataclass(frozen=True)
class Erase(ValuePrimitive):
    """Replace a rectangle of the image. Targets are left as they are.

    Args:
        top: The rectangle's first row, in pixels, per row.
        left: Its first column, in pixels, per row.
        height: Its height in pixels, per row.
        width: Its width in pixels, per row.
        fill: What replaces it, in the image's own units: a tuple of one number or one for each channel, an array of
            (rows, channels), or a `Noise`.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import Erase
    >>> class BlackCorner(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Erase(0, 0, 1, 2, fill=(0,))]
    >>> pf.Pipeline(BlackCorner())(np.uint8([[7, 8, 9]])).ravel().tolist()
    [0, 0, 9]
    """

    top: PerRow
    left: PerRow
    height: PerRow
    width: PerRow
    fill: tuple[float, ...] | NDArray[np.float64] | Noise
    where: Choice = True

    operations = (ERASE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        noise = self.fill if isinstance(self.fill, Noise) else _NO_NOISE
        parameters = {
            **_noise_parameters(noise, images),
            "top": self.top,
            "left": self.left,
            "bottom": self.top + self.height,
            "right": self.left + self.width,
        }
        if isinstance(self.fill, np.ndarray):
            return Binding(ERASE_OPERATION, parameters, self.where, data=_row_fills(self.fill, images))
        fill = (0,) if isinstance(self.fill, Noise) else self.fill
        return Binding(ERASE_OPERATION, parameters, self.where, fill=fill)


def _row_fills(fill: NDArray[np.float64], images: Images) -> NDArray[np.float32]:
    """Check an array of fills, and make them values that the image's type can hold."""
    name = "an Erase's fill"
    if fill.ndim not in (1, 2) or fill.shape[-1] != images.channels:
        raise ValueError(f"{name} must have the shape (rows, {images.channels}), not {fill.shape}")
    if images.dtype in LARGEST:
        fill = np.rint(fill).clip(0, LARGEST[images.dtype])
    return with_row_axis(name, finite_floats(name, fill), 1, images)
