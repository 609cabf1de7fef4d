"""Speckle: change each value, or each pixel, by a random number of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, GpuLowering, OperationType
from pixfeed.plan.operations.noise import key_parameters
from pixfeed.plan.operations.values import Binding, ValuePrimitive, clipping_range, finite_floats, with_row_axis
from pixfeed.support.arguments import one_of

SPECKLES = ("add normal", "add uniform", "multiply", "drop")
ADD_NORMAL, ADD_UNIFORM, MULTIPLY, DROP = range(len(SPECKLES))

# Its data is the fill of each channel.
SPECKLE_OPERATION = OperationType(
    name="speckle",
    parameters=("offset", "scale", "per_channel", "low", "high", "upper_key", "lower_key"),
    modes=SPECKLES,
    cpu_kernel="pixfeed.backends.cpu.speckle.speckle",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.speckle.speckle"),
)


@dataclass(frozen=True)
class Speckle(ValuePrimitive):
    """Change each value by a number of its own, `offset + scale * noise`, where the noise is uniform from 0 to 1.

    For integers, what is added loses its fraction, and so does a product. The result is clipped to black and white,
    unless the kind is "drop".

    Args:
        kind: "add uniform" adds the number, as a share of white. "add normal" does that with standard normal noise.
            "multiply" multiplies by it. "drop" replaces the value by the fill where the number is below 0.
        offset: The number's offset, per row.
        scale: The factor on its noise, per row.
        key: A number from 0 to 1 that decides the noise, per row.
        per_channel: Whether each of a pixel's channels has its own noise.
        fill: For "drop", in the image's own units: a number, an array of (channels,), or (rows, channels).

    >>> from pixfeed.plan.primitives import Speckle
    >>> class DropATenth(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Speckle("drop", offset=-0.1, scale=1, key=rng.between(0, 1))]
    >>> round(pf.Pipeline(DropATenth())(np.ones((200, 200), np.uint8)).mean().item(), 1)
    0.9
    """

    kind: str
    offset: Amount
    scale: Amount
    key: Amount
    per_channel: bool = True
    fill: ArrayLike = 0

    operations = (SPECKLE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        mode = SPECKLES.index(one_of("a Speckle's kind", self.kind, SPECKLES))
        fill = with_row_axis("a Speckle's fill", finite_floats("a Speckle's fill", self.fill), 1, images)
        if fill.ndim != 2 or fill.shape[1] not in (1, images.channels):
            raise images.error(f"its fill has {fill.shape[-1]} values, and the image has {images.channels} channels")
        unit = images.full_brightness() if mode in (ADD_NORMAL, ADD_UNIFORM) else 1
        parameters = {
            "offset": self.offset * unit,
            "scale": self.scale * unit,
            "per_channel": self.per_channel,
            **clipping_range(images, clips_floats=mode != DROP),
            **key_parameters(self.key),
        }
        fills = np.broadcast_to(fill, (len(fill), images.channels))
        return Binding(SPECKLE_OPERATION, parameters, mode=mode, data=fills, needs_unit_range=mode != DROP)
