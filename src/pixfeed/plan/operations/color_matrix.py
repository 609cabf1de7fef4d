"""ColorMatrix: mix each pixel's channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Choice, GpuLowering, OperationType
from pixfeed.plan.operations.values import Binding, ValuePrimitive, clipping_range, finite_floats, with_row_axis

# For each output channel in turn, its data has a weight for each input channel and then the offset.
COLOR_MATRIX_OPERATION = OperationType(
    name="color_matrix",
    parameters=("low", "high"),
    cpu_kernel="pixfeed.backends.cpu.color_matrix.apply_color_matrix",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.color_matrix.apply_color_matrix"),
)


@dataclass(frozen=True)
class ColorMatrix(ValuePrimitive):
    """Replace each pixel by `matrix @ pixel + offset`.

    As with the other colour changes, the result is clipped to black and white, floats included, and integers are
    rounded. So it must come before `Normalize`.

    Args:
        matrix: An array of (C, C) for an image with C channels, or (rows, C, C) for one per row.
        offset: What is added, in the image's own units: a number, an array of (C,), or (rows, C) for one per row.
        where: Whether it applies, per row.
        clip: Whether floats are clipped. Without that they may be on any scale, and it may follow `Normalize`.

    >>> from pixfeed.plan.primitives import ColorMatrix
    >>> class SwapRedAndGreen(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [ColorMatrix([[0, 1, 0], [1, 0, 0], [0, 0, 1]], offset=5)]
    >>> pf.Pipeline(SwapRedAndGreen())(np.uint8([[[10, 20, 255]]])).ravel().tolist()
    [25, 15, 255]
    """

    matrix: ArrayLike
    offset: ArrayLike = 0
    where: Choice = True
    clip: bool = True

    operations = (COLOR_MATRIX_OPERATION,)

    def bind(self, images: Images) -> Binding:
        matrices = self._checked_matrices(images)
        channels = matrices.shape[-1]
        offsets = self._checked_offsets(images, channels)
        if channels != images.channels:
            raise images.error(f"its ColorMatrix is for {channels} channels, and the image has {images.channels}")
        data = np.empty((max(len(matrices), len(offsets)), channels, channels + 1), np.float32)
        data[:, :, :channels] = matrices
        data[:, :, channels] = offsets
        parameters = clipping_range(images, self.clip)
        return Binding(COLOR_MATRIX_OPERATION, parameters, self.where, data=data, needs_unit_range=self.clip)

    def _checked_matrices(self, images: Images) -> NDArray[np.float32]:
        name = "a ColorMatrix's matrix"
        matrix = finite_floats(name, self.matrix)
        if matrix.ndim not in (2, 3) or matrix.shape[-1] != matrix.shape[-2]:
            shapes = "(channels, channels) or (rows, channels, channels)"
            raise ValueError(f"{name} must have the shape {shapes}, not {matrix.shape}")
        return with_row_axis(name, matrix, 2, images)

    def _checked_offsets(self, images: Images, channels: int) -> NDArray[np.float32]:
        name = "a ColorMatrix's offset"
        offset = finite_floats(name, self.offset)
        if offset.ndim > 2 or offset.shape[-1:] not in ((), (1,), (channels,)):
            shapes = f"({channels},) or (rows, {channels})"
            raise ValueError(f"{name} must be a number or have the shape {shapes}, not {offset.shape}")
        return with_row_axis(name, offset, 1, images)
