"""The primitive of the step `MaskStride`. It changes no pixel of the image."""

from dataclasses import dataclass

from pixfeed.plan.operations.base import Primitive


@dataclass(frozen=True)
class MaskGrid(Primitive):
    """Have the stage's instance masks come out with one cell for every `stride` pixels along each axis."""

    stride: int
