"""Jpeg: the loss of saving an image as a JPEG."""

from dataclasses import dataclass

import numpy as np

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType, PerRow
from pixfeed.plan.operations.values import Binding, ValuePrimitive

MCU = 16  # pixels along the side of a square that is compressed together
CONTEXT = 8  # pixels round the output that are compressed too, since a pixel's colour depends on its neighbours'

JPEG_OPERATION = OperationType(
    name="jpeg",
    parameters=("quality", "as_opencv"),
    cpu_kernel="pixfeed.backends.cpu.jpeg.compress",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.jpeg.compress"),
)


@dataclass(frozen=True)
class Jpeg(ValuePrimitive):
    """Give a grey or RGB uint8 image the pixels that it has after libjpeg has encoded and decoded it.

    The settings are libjpeg's defaults, so colour is kept at half the resolution.

    Args:
        quality: libjpeg's quality, from 1 to 100, per row.
        where: Whether it applies, per row.
        as_opencv: Whether the encoder takes the first channel for blue and the third for red, as OpenCV's does. The
            image may then have any channels: a missing third is black, and each further one is a grey image.

    >>> from pixfeed.plan.primitives import Jpeg
    >>> class Worst(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Jpeg(1)]
    >>> pf.Pipeline(Worst())(np.uint8([[100, 110, 120]])).ravel().tolist()
    [128, 128, 128]
    """

    quality: PerRow
    where: Choice = True
    as_opencv: bool = False

    operations = (JPEG_OPERATION,)

    def bind(self, images: Images) -> Binding:
        if not (np.min(self.quality) >= 1 and np.max(self.quality) <= 100):
            raise ValueError(f"a Jpeg's quality must be from 1 to 100, not {self.quality!r}")
        if images.dtype != "uint8":
            raise images.error(f"it needs uint8 pixels, and these are {images.dtype}. Put it before the conversion")
        if images.channels not in (1, 3) and not self.as_opencv:
            raise images.error(f"it needs a grey or RGB image, and this has {images.channels} channels")
        margin = CONTEXT + MCU
        parameters: dict[str, Amount] = {"quality": self.quality, "as_opencv": self.as_opencv}
        return Binding(JPEG_OPERATION, parameters, self.where, margin=(margin, margin))
