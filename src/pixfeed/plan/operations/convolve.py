"""Convolve: filter the image with any weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Choice, GpuLowering, OperationType
from pixfeed.plan.operations.geometry import BORDERS
from pixfeed.plan.operations.values import Binding, ValuePrimitive, clipping_range, finite_floats, with_row_axis
from pixfeed.support.arguments import one_of


def _describe(operations: NDArray[np.void]) -> str:
    [operation] = operations
    height = 2 * operation["y"]["margin"] + 1
    width = 2 * operation["x"]["margin"] + 1
    return f"{height} x {width} weights, {BORDERS[operation['mode']]} border"


# Its data is the weights, row by row. Each side of them is twice the margin on that axis, plus one.
CONVOLVE_OPERATION = OperationType(
    name="convolve",
    parameters=("low", "high"),
    modes=BORDERS,
    cpu_kernel="pixfeed.backends.cpu.convolve.apply_weights",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.convolve.apply_weights"),
    describe=_describe,
)


@dataclass(frozen=True)
class Convolve(ValuePrimitive):
    """Replace each value by a weighted sum of those round it, in the same channel.

    The weights are centred on the pixel and are not mirrored, so this is a correlation, as OpenCV's `filter2D` is.
    Integers are rounded and clipped. Floats are not clipped, as in a blur, so it may come after `Normalize`. Its time
    grows with the number of weights that are not zero.

    Args:
        weights: An array of (height, width), or (rows, height, width) for one per row. Both sides must be odd.
        border: What lies outside the image: "constant" (zeros), "edge", "reflect" or "symmetric", as in `np.pad`.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import Convolve
    >>> class MotionBlur(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Convolve(np.full((1, 3), 1 / 3))]
    >>> pf.Pipeline(MotionBlur())(np.uint8([[0, 0, 90, 0, 0]])).ravel().tolist()
    [0, 30, 30, 30, 0]
    """

    weights: ArrayLike
    border: str = "reflect"
    where: Choice = True

    operations = (CONVOLVE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        name = "a Convolve's weights"
        weights = finite_floats(name, self.weights)
        if weights.ndim not in (2, 3) or any(side % 2 == 0 for side in weights.shape[-2:]):
            shapes = "(height, width) or (rows, height, width), with an odd height and width"
            raise ValueError(f"{name} must have the shape {shapes}, not {weights.shape}")
        height, width = weights.shape[-2:]
        return Binding(
            CONVOLVE_OPERATION,
            clipping_range(images, clips_floats=False),
            self.where,
            mode=BORDERS.index(one_of("a Convolve's border", self.border, BORDERS)),
            margin=(height // 2, width // 2),
            data=with_row_axis(name, weights, 2, images),
        )
